"""Figure 5: the gain by cells a donor, calibration, other studies' gains, and the verdicts."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.results.records import Results

_SIGNS = {"supported": "●", "not supported": "○", "inconclusive": "◐"}


def draw(found: Findings) -> Figure:
    results = found.results
    lower = max(0.7, style.rows_inches([*found.models, *_quoted_names(results)]))
    figure = style.new_figure(results, 1.5 + lower + 1.3, legend=True)
    (a, b), (c, d) = style.two_by_two(figure, 1.5, lower)
    _levels(a, results)
    _calibration(b, results)
    _elsewhere(c, found)
    _verdicts(d, found)
    return figure


def _levels(axes: Axes, results: Results) -> None:
    axes.set_title("a  Gain by cells a donor")
    models, levels = list(results.primary.gains), results.levels
    if not (models and levels):
        style.explain_absence(axes, "No model was run." if levels else "The plan does not test H4.")
        return
    offsets = np.linspace(-0.3, 0.3, len(models) + 2)[1:-1]
    for arm, offset in zip(models, offsets, strict=True):
        gains = [level.gains[arm] for level in levels]
        positions = np.arange(len(levels)) + offset
        colour = style.look(results, arm)["color"]
        axes.plot(positions, [gain.delta for gain in gains], color=colour, linewidth=0.6)
        for position, gain in zip(positions, gains, strict=True):
            row = style.ForestRow(arm, gain.delta, gain.ci95)
            style.mark(axes, results, row, position, upright=True)
    axes.axhline(0, **style.GUIDE)
    axes.set_xticks(range(len(levels)), [level.cap for level in levels])
    axes.set(
        xlabel="Cells a donor, at most",
        ylabel="Gain",
        xlim=(-0.5, len(levels) - 0.5),
    )


def _calibration(axes: Axes, results: Results) -> None:
    style.unit_square(axes, "b  Calibration", "Mean predicted probability", "Share of cases")
    for arm, curves in results.curves.items():
        points = [(found.predicted, found.observed) for found in curves.calibration]
        axes.plot(*zip(*points, strict=True), **style.look(results, arm))


def _quoted_names(results: Results) -> list[str]:
    return [f"{study.disease} (quoted)" for study in results.quoted]


def _elsewhere(axes: Axes, found: Findings) -> None:
    results = found.results
    gains = results.primary.gains
    style.forest(axes, results, [style.ForestRow(m, g.delta, g.ci95) for m, g in gains.items()])
    for row, study in enumerate(results.quoted, len(gains)):
        if study.ci95:
            axes.plot(study.ci95, [row, row], color="black", linewidth=0.7)
        axes.plot(study.delta, row, "x", color="black")
    style.label_rows(axes, [*gains, *_quoted_names(results)])
    style.gain_axis(axes, found.plan)
    axes.set_title("c  Beside other studies")


def _verdicts(axes: Axes, found: Findings) -> None:
    rules, models = list(found.plan.hypotheses.rules), [model.arm for model in found.plan.models]
    axes.set_title("d  Verdicts")
    if not models:
        style.explain_absence(axes, "The plan names no model.")
        return
    for verdict in found.judged.verdicts:
        if verdict.id in rules and verdict.arm:
            place = rules.index(verdict.id), models.index(verdict.arm)
            axes.text(
                *place, _SIGNS.get(verdict.outcome, "–"), ha="center", va="center", fontsize=9
            )
    style.label_rows(axes, models)
    axes.set_xticks(range(len(rules)), rules)
    axes.set(xlim=(-0.5, len(rules) - 0.5))
    axes.set_xlabel("● supported, ○ not supported,\n◐ inconclusive, – not tested", fontsize=6.5)
