"""The transfer study's Figure 1: each arm against the share of the target's labels."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.evidence.cell_scores import FEW_SHOT, ZERO_SHOT
from capsule.report.figures import cell_arms, style
from capsule.report.findings import TransferFindings
from capsule.results.transfer_records import CellAnalysis
from capsule.wording import exact_percent

MOST_TARGETS, MOST_STRATA = 3, 5


def draw(found: TransferFindings) -> Figure:
    analyses = [one for one in found.results.analyses if one.gains]
    targets = list(dict.fromkeys(one.cohort for one in analyses))[:MOST_TARGETS]
    strata = list(dict.fromkeys(one.stratum for one in analyses))[:MOST_STRATA]
    figure = style.marked_figure(
        found.results, 0.6 + 2.3 * len(targets), cell_arms.legend(analyses)
    )
    if not analyses:
        style.explain_absence(figure.subplots(), "No target was evaluated.")
        return figure
    rows = [(target, metric) for target in targets for metric in ("f1", "auc")]
    grid = figure.subplots(len(rows), len(strata), sharex=True, sharey=True, squeeze=False)
    for (target, metric), row in zip(rows, grid, strict=True):
        row[0].set_ylabel(f"{style.wrapped(target, 18)}\n{cell_arms.METRICS[metric]}")
        for stratum, axes in zip(strata, row, strict=True):
            theirs = [one for one in analyses if (one.cohort, one.stratum) == (target, stratum)]
            _curves(axes, theirs, metric)
            if metric == "f1" and theirs and (rule := found.plan.hypotheses.t1):
                axes.axhline(rule.min_f1, **style.THRESHOLD)
    for stratum, top, bottom in zip(strata, grid[0], grid[-1], strict=True):
        top.set_title(style.wrapped(stratum, 90 // len(strata) - 2))
        bottom.set_xlabel("Labels used")
    return figure


def _curves(axes: Axes, analyses: Sequence[CellAnalysis], metric: str) -> None:
    if not analyses:
        axes.text(0.5, 0.5, "not testable", ha="center", color="#555555", transform=axes.transAxes)
        return
    for order, arm in enumerate(analyses[0].arms):
        points = analyses[:1] if arm == ZERO_SHOT else analyses
        estimates = [getattr(one.arms[arm], metric) for one in points]
        places = [(arm != ZERO_SHOT) * (n + 1 + 0.07 * (order - 3)) for n in range(len(points))]
        look, layer = cell_arms.LOOKS[arm], 2 + (arm == FEW_SHOT)
        axes.plot(places, [one.value for one in estimates], markersize=3, zorder=layer, **look)
        for place, one in zip(places, estimates, strict=True):
            if one.ci95:
                axes.plot([place] * 2, one.ci95, color=look["color"], linewidth=0.5, alpha=0.6)
    axes.axhline(cell_arms.chance(analyses[0], metric), **style.GUIDE)
    names = ["0", *(exact_percent(one.fraction) for one in analyses)]
    axes.set_xticks(range(len(names)), names, fontsize=6, rotation=90 * (len(names) > 5))
    axes.set(xlim=(-0.4, len(names) - 0.6), ylim=(-0.03, 1.03), yticks=[0, 0.5, 1])
