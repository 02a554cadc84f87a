"""The transfer study's Figure 3: the same training, with donors held out and with cells."""

from matplotlib.figure import Figure

from capsule.evidence.cell_scores import FEW_SHOT
from capsule.report.figures import cell_arms, style
from capsule.report.findings import TransferFindings

_LOOKS = {
    "Split by donor": cell_arms.LOOKS[FEW_SHOT],
    "Split by cell, which leaks": {"color": style.WARNING_COLOUR, "marker": "X"},
}


def draw(found: TransferFindings) -> Figure:
    if not (pairs := found.results.both_splits[: cell_arms.MOST_BANDS]):
        figure = style.marked_figure(found.results, 0.5, {})
        style.explain_absence(figure.subplots(), "The plan has no split by cell.")
        return figure
    honest = [pair[0] for pair in pairs]
    inches = 0.7 + max(0.24 * len(pairs), style.rows_inches([*map(cell_arms.label, honest)]))
    figure = style.marked_figure(found.results, inches, _LOOKS)
    panels = figure.subplots(1, 2, sharey=True)
    for letter, metric, axes in zip("ab", ("f1", "auc"), panels, strict=True):
        estimates = [
            {name: getattr(one.lead, metric) for name, one in zip(_LOOKS, pair, strict=True)}
            for pair in pairs
        ]
        cell_arms.bands(axes, metric, honest, estimates, _LOOKS)
        axes.set_title(letter)
    return figure
