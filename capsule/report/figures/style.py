"""What the figures share: sizes, one colour an arm, and the forest plot."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from capsule.plans.schema import Plan
from capsule.results.records import Comparison, Outline, Results
from capsule.stats.delong import Interval

SETTINGS: dict[Any, Any] = {
    "font.family": "DejaVu Sans",
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "lines.linewidth": 1.1,
    "lines.markersize": 4,
    "legend.frameon": False,
    "text.parse_math": False,  # a name like $x_1$ is text
    "svg.fonttype": "none",
    "svg.hashsalt": "capsule",
    "pdf.fonttype": 42,
}
GUIDE: dict[str, Any] = {"color": "#999999", "linewidth": 0.7, "zorder": 0}
RULE: dict[str, Any] = {"color": "#dddddd", "linewidth": 0.6, "zorder": 0}
WARNING_COLOUR = "#9a3b00"
THRESHOLD: dict[str, Any] = {"color": "#000000", "linewidth": 0.7, "linestyle": "--", "zorder": 0}

_WIDTH_INCHES = 6.85
_LABEL_CHARACTERS = 32
_LEGEND_CHARACTERS = 60
# Grey for the baseline, then Okabe and Ito's colours and four of Paul Tol's, which colour-blind
# readers can tell apart. Markers differ too.
_COLOURS = (
    *("#666666", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9"),
    *("#332288", "#882255", "#999933", "#117733"),
)
_MARKERS = "osD^vPX<>p"


class ForestRow(NamedTuple):
    arm: str
    estimate: float
    ci95: Interval | None


def look(results: Results, arm: str) -> dict[str, Any]:
    """A control is black, unless it belongs to a main arm and so takes that arm's colour."""
    if arm not in results.primary.arms:
        owner = results.controls[arm].of
        return {"color": look(results, owner)["color"] if owner else "#000000", "marker": "|"}
    return numbered_look(list(results.primary.arms).index(arm))


def numbered_look(index: int) -> dict[str, Any]:
    return {"color": _COLOURS[index % len(_COLOURS)], "marker": _MARKERS[index % len(_MARKERS)]}


def wrapped(text: str, width: int = _LABEL_CHARACTERS) -> str:
    return textwrap.fill(text, width)


def rows_inches(arms: Sequence[str], width: int = _LABEL_CHARACTERS) -> float:
    """The height that a row for each of these arms needs."""
    lines = [wrapped(arm, width).count("\n") + 1 for arm in arms]
    crowded = max(map(sum, pairwise([1, *lines, 1]))) / 2
    return len(arms) * (0.05 + 0.115 * crowded)


def new_figure(results: Results, inches: float, *, legend: bool) -> Figure:
    looks = {arm: look(results, arm) for arm in results.primary.arms if legend}
    return marked_figure(results, inches, looks)


def marked_figure(results: Outline, inches: float, legend: Mapping[str, dict[str, Any]]) -> Figure:
    """Marked as simulated or untrained in the image itself, which may travel alone."""
    names = [wrapped(name, _LEGEND_CHARACTERS) for name in legend]
    columns = 4 if max(map(len, names), default=0) < 25 else 2
    legend_lines = -(-len(names) // columns) + sum(name.count("\n") for name in names)
    figure = Figure((_WIDTH_INCHES, inches + 0.15 * legend_lines), layout="constrained")
    if legend:
        keys = [Line2D([], [], **key) for key in legend.values()]
        figure.legend(keys, names, loc="outside lower center", ncols=columns)
    if marks := results.marks:
        figure.suptitle(" · ".join(marks), x=0.995, ha="right", fontsize=6.5, color=WARNING_COLOUR)
    return figure


def two_by_two(figure: Figure, upper: float, lower: float) -> list[Any]:
    """Two rows of two panels, whose plots are about so many inches high."""
    rows = figure.add_gridspec(2, 1, height_ratios=[upper + 0.65, lower + 0.65])
    return [
        figure.add_subfigure(row).subplots(1, 2, gridspec_kw={"wspace": 0.07})
        for row in (rows[0], rows[1])
    ]


def grouped_inches(results: Results, names: Sequence[str]) -> float:
    return max(rows_inches(names), len(names) * (0.08 + 0.07 * len(results.primary.arms)))


def grouped_forest(
    axes: Axes, results: Results, names: Sequence[str], comparisons: Sequence[Comparison]
) -> None:
    """Each comparison's AUCs in one labelled band."""
    offsets = np.linspace(-0.5, 0.5, len(results.primary.arms) + 2)[1:-1]
    for position, comparison in enumerate(comparisons):
        for (arm, found), offset in zip(comparison.arms.items(), offsets, strict=True):
            row = ForestRow(arm, found.auc, found.ci95)
            mark(axes, results, row, position + offset, upright=False)
        if position:
            axes.axhline(position - 0.5, **RULE)
    label_rows(axes, names)


def auc_axis(axes: Axes, guide: float = 0.5) -> None:
    axes.axvline(guide, **GUIDE)
    axes.set(xlabel="AUC", xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])


def label_rows(axes: Axes, arms: Sequence[str], width: int = _LABEL_CHARACTERS) -> None:
    axes.set_yticks(range(len(arms)), [wrapped(arm, width) for arm in arms])
    axes.set_ylim(len(arms) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def forest(
    axes: Axes, results: Results, rows: Sequence[ForestRow], width: int = _LABEL_CHARACTERS
) -> None:
    for position, row in enumerate(rows):
        mark(axes, results, row, position, upright=False)
    label_rows(axes, [row.arm for row in rows], width)


def mark(axes: Axes, results: Results, row: ForestRow, position: float, *, upright: bool) -> None:
    mark_as(axes, look(results, row.arm), row, position, upright=upright)


def mark_as(
    axes: Axes, style: dict[str, Any], row: ForestRow, position: float, *, upright: bool
) -> None:
    """An estimate and its interval. A hollow marker has none."""
    order = 1 if upright else -1
    if row.ci95:
        axes.plot(*([position] * 2, row.ci95)[::order], color=style["color"])
    filling = style["color"] if row.ci95 else "white"
    axes.plot(*([position], [row.estimate])[::order], markerfacecolor=filling, **style)


def donor_strips(
    axes: Axes,
    results: Results,
    arm: str,
    row: int,
    cases: Sequence[float],
    controls: Sequence[float],
) -> None:
    """One point a donor: cases filled, and controls hollow below them."""
    jitter, colour = np.random.default_rng(row), look(results, arm)["color"]
    for values, offset, filling in ((cases, -0.2, colour), (controls, 0.2, "none")):
        heights = row + offset + jitter.uniform(-0.08, 0.08, len(values))
        axes.scatter(values, heights, 13, facecolors=filling, edgecolors=colour, linewidths=0.6)
    if row:
        axes.axhline(row - 0.5, **RULE)


def gain_axis(axes: Axes, plan: Plan) -> None:
    axes.axvline(0, **GUIDE)
    if plan.hypotheses.h1:
        axes.axvline(plan.hypotheses.h1.min_gain, **THRESHOLD)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=4)
    axes.set_xlabel("AUC minus the baseline's")


def unit_square(axes: Axes, title: str, xlabel: str, ylabel: str) -> None:
    axes.plot([0, 1], [0, 1], **GUIDE)
    axes.set(title=title, xlabel=xlabel, ylabel=ylabel, xlim=(-0.03, 1.03), ylim=(-0.03, 1.03))


def explain_absence(axes: Axes, reason: str) -> None:
    axes.set_axis_off()
    axes.annotate(
        reason, (0, 1), (0, -2), "axes fraction", "offset points", va="top", color="#555555"
    )
