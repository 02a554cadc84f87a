"""Figure 2: embedding lengths, donors by component, vocabulary coverage and wall time."""

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import BoundaryNorm
from matplotlib.figure import Figure
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from capsule.evidence.facts import Landscape
from capsule.report.figures import style
from capsule.report.findings import Findings

_EDGES = np.arange(-2.25, 2.5, 0.5)
_STAGES = ("reading", "embedding", "fitting", "permuting", "clustering", "fine-tuning", "judging")


def draw(found: Findings) -> Figure:
    rows = style.rows_inches(found.models)
    upper, lower = max(1.25, rows), max(0.8, rows)
    figure = style.new_figure(found.results, upper + lower + 1.4, legend=False)
    (a, b), (c, d) = style.two_by_two(figure, upper, lower)
    _norms(a, found)
    _landscape(b, found.results.facts.landscape)
    _coverage(c, found)
    _times(d, found)
    return figure


def _norms(axes: Axes, found: Findings) -> None:
    axes.set_title("a  Embedding length")
    if not found.models:
        style.explain_absence(axes, "No model was run.")
        return
    norms = found.results.facts.norms
    for row, (model, (least, low, median, high, most)) in enumerate(norms.items()):
        look = style.look(found.results, model)
        axes.plot([least, most], [row, row], color=look["color"], linewidth=0.7)
        axes.plot([low, high], [row, row], color=look["color"], linewidth=4, solid_capstyle="butt")
        axes.plot(median, row, **look, markerfacecolor="white")
    style.label_rows(axes, list(norms))
    axes.set(xlabel="L2 norm of a cell", xlim=(0, 1.1 * max(map(max, norms.values())) or 1))


def _landscape(axes: Axes, landscape: Landscape | None) -> None:
    axes.set_title("b  Donors by component")
    assert landscape
    values = np.array(landscape.cases + landscape.controls)
    colours, scale = colormaps["PuOr_r"], BoundaryNorm(_EDGES, 256)
    levels = np.digitize(values, _EDGES[1:-1])
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) + np.array([0, 0.5])
    # One path a colour keeps a thousand donors in vectors, and light.
    for level in np.unique(levels):
        tiles = Path.make_compound_path_from_polys(np.argwhere(levels == level)[:, None] + square)
        axes.add_patch(
            PathPatch(tiles, facecolor=colours(scale(_EDGES[level] + 0.25)), linewidth=0)
        )
    cases = len(landscape.cases)
    axes.axvline(cases, color="black", linewidth=1)
    axes.set_xticks([cases / 2, (cases + len(values)) / 2], ["cases", "controls"])
    axes.tick_params(axis="x", length=0)
    axes.set_yticks(sorted({1, values.shape[1]}))
    axes.set(xlim=(0, len(values)), ylim=(values.shape[1] + 0.5, 0.5), ylabel="Component")
    axes.figure.colorbar(ScalarMappable(scale, colours), ax=axes, ticks=[-2, 0, 2], label="SD")


def _coverage(axes: Axes, found: Findings) -> None:
    axes.set_title("c  Vocabulary coverage")
    if not found.models:
        style.explain_absence(axes, "No model was run.")
        return
    facts = found.results.facts
    for row, (name, model) in enumerate(facts.models.items()):
        if model.supplied:
            axes.text(2, row, "supplied, so not known", va="center", color="#555555")
            continue
        shares = {
            cohort: 100 * n / facts.cohorts[cohort].genes for cohort, n in model.known_genes.items()
        }
        colour = style.look(found.results, name)["color"]
        axes.barh(row, shares.pop(found.cohort.name), 0.35, color=colour)
        axes.plot(list(shares.values()), [row] * len(shares), "|", color="black", markersize=9)
    style.label_rows(axes, found.models)
    axes.set(xlabel="Genes that the model knows (%)", xlim=(0, 102))


def _times(axes: Axes, found: Findings) -> None:
    seconds = {
        stage: found.manifest.seconds[stage] for stage in _STAGES if stage in found.manifest.seconds
    }
    axes.barh(range(len(seconds)), list(seconds.values()), 0.6, color="#bbbbbb")
    style.label_rows(axes, list(seconds))
    axes.locator_params(axis="x", nbins=5)
    axes.set(title="d  Wall time", xlabel="Seconds")
