"""The transfer study's Figure 2: every arm in every cohort and stratum."""

from matplotlib.figure import Figure

from capsule.report.figures import cell_arms, style
from capsule.report.findings import TransferFindings


def draw(found: TransferFindings) -> Figure:
    analyses = found.results.at(found.plan.lead_fraction)[: cell_arms.MOST_BANDS]
    band = max(0.3, 0.075 * max(len(one.arms) for one in analyses))
    inches = 0.7 + max(band * len(analyses), style.rows_inches([*map(cell_arms.label, analyses)]))
    figure = style.marked_figure(found.results, inches, cell_arms.legend(analyses))
    panels = figure.subplots(1, 3, sharey=True)
    for letter, metric, axes in zip("abc", cell_arms.METRICS, panels, strict=True):
        estimates = [{n: getattr(arm, metric) for n, arm in one.arms.items()} for one in analyses]
        cell_arms.bands(axes, metric, analyses, estimates, cell_arms.LOOKS)
        axes.set_title(letter)
    if rule := found.plan.hypotheses.t1:
        panels[0].axvline(rule.min_f1, **style.THRESHOLD)
    return figure
