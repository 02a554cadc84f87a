"""The transfer study's Figure 4: how the lists of genes overlap, and their first genes' ranks."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure, SubFigure

from capsule.arrays import Floats
from capsule.report.figures import style
from capsule.report.findings import TransferFindings
from capsule.results.transfer_records import GeneList

MOST_LISTS, MOST_STRATA, MOST_GENES = 16, 6, 24
_RANKS = {"rank": "b  After fine-tuning", "rank_before": "Before it"}
_RANKS["rank_by_expression"] = "By expression"


def draw(found: TransferFindings) -> Figure:
    genes = found.results.genes
    each, together = (
        [one for one in genes.lists if one.cohort][:MOST_LISTS],
        genes.together[:MOST_STRATA],
    )
    in_turn = chain.from_iterable(zip_longest(*(one.top for one in together)))
    shown = dict(list({gene.gene: gene.label for gene in in_turn if gene}.items())[:MOST_GENES])
    heights = [0.7 + 0.16 * len(each), 1.3 + 0.135 * len(shown)]
    figure = style.marked_figure(found.results, sum(heights), {})
    rows = figure.add_gridspec(2, 1, height_ratios=heights)
    _overlap(figure.add_subfigure(rows[0]).subplots(), each)
    _ranks(figure.add_subfigure(rows[1]), together, shown)
    return figure


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-most // 2 :]}"


def _overlap(axes: Axes, lists: Sequence[GeneList]) -> None:
    shared = np.array([[len({*a.genes} & {*b.genes}) for b in lists] for a in lists], float)
    _heat(axes, shared, Normalize(0, max(1, shared.max())), "Greys")
    names = [f"{_short(one.stratum, 24)}, {_short(one.cohort or '', 18)}" for one in lists]
    axes.set_yticks(range(len(lists)), [f"{name}  {n}" for n, name in enumerate(names, 1)])
    axes.set_xticks(range(len(lists)), map(str, range(1, len(lists) + 1)))
    axes.set_title("a  Genes that two lists share")


def _ranks(panel: SubFigure, lists: Sequence[GeneList], shown: dict[str, str]) -> None:
    grid = panel.subplots(1, len(_RANKS), sharey=True)
    if not shown:
        for axes in grid:
            style.explain_absence(axes, "No gene is in enough cells." * (axes is grid[0]))
        return
    found = [[one.find(gene) for one in lists] for gene in shown]
    scale = LogNorm(1, max(2, *(one.ranked for one in lists)))
    for axes, (key, title) in zip(grid, _RANKS.items(), strict=True):
        ranks = np.array([[getattr(gene, key, np.nan) for gene in row] for row in found], float)
        _heat(axes, ranks, scale, "Blues_r")
        names = [_short(one.stratum, 22) for one in lists]
        axes.set_xticks(range(len(lists)), names, rotation=40, ha="right", rotation_mode="anchor")
        axes.set_title(title)
    grid[0].set_yticks(range(len(shown)), [_short(name, 20) for name in shown.values()])


def _heat(axes: Axes, values: Floats, scale: Normalize, colours: str) -> None:
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    mesh = axes.pcolormesh(columns, rows, values, norm=scale, cmap=colours)
    light = np.asarray(mesh.to_rgba(values))[..., :3].mean(axis=2) > 0.5
    for row, column in np.argwhere(~np.isnan(values)):
        colour = "black" if light[row, column] else "white"
        text = f"{values[row, column]:.0f}"
        axes.text(
            column, row, text, ha="center", va="center", fontsize=5.5, color=colour, in_layout=False
        )
    axes.set_ylim(rows[-1], rows[0])
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
