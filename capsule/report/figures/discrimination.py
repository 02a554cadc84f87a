"""Figure 3: ROC curves, the gain over the baseline, each donor's probability and the null."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.results.records import Results


def draw(found: Findings) -> Figure:
    results, plan = found.results, found.plan
    arms, models = list(results.primary.arms), list(results.primary.gains)
    upper, lower = (
        max(1.7, style.rows_inches(models)),
        max(0.8, 0.27 * len(arms), style.rows_inches(arms)),
    )
    figure = style.new_figure(results, upper + lower + 1.3, legend=True)
    (a, b), (c, d) = style.two_by_two(figure, upper, lower)
    _roc(a, results)
    _gains(b, results, plan)
    _probabilities(c, results)
    _null(d, results)
    return figure


def _roc(axes: Axes, results: Results) -> None:
    style.unit_square(axes, "a  ROC curves", "False positive rate", "True positive rate")
    for arm, curves in results.curves.items():
        rates = (curves.false_positive_rate, curves.true_positive_rate)
        axes.plot(*rates, **style.look(results, arm), markevery=0.25, markersize=3)


def _gains(axes: Axes, results: Results, plan: Plan) -> None:
    axes.set_title("b  Gain over the baseline")
    gains = results.primary.gains
    if not gains:
        style.explain_absence(axes, "No model was run.")
        return
    rows = [style.ForestRow(arm, gain.delta, gain.ci95) for arm, gain in gains.items()]
    style.forest(axes, results, rows)
    style.gain_axis(axes, plan)


def _probabilities(axes: Axes, results: Results) -> None:
    for row, (arm, curves) in enumerate(results.curves.items()):
        style.donor_strips(
            axes, results, arm, row, curves.case_probabilities, curves.control_probabilities
        )
    style.label_rows(axes, list(results.curves))
    axes.set(
        title="c  Held-out probabilities", xlabel="Probability of being a case", xlim=(-0.02, 1.02)
    )


def _null(axes: Axes, results: Results) -> None:
    axes.set_title("d  Shuffled labels")
    if results.permutation is None:
        style.explain_absence(axes, "The plan has no permutations.")
        return
    for row, (arm, null) in enumerate(results.permutation.arms.items()):
        look, counts = style.look(results, arm), np.array(null.histogram)
        edges, floor = np.linspace(0, 1, len(counts) + 1), row + 0.4
        heights = floor - 0.75 * counts / counts.max()
        axes.stairs(heights, edges, baseline=floor, fill=True, color=look["color"], alpha=0.4)
        axes.vlines(null.observed, row - 0.2, floor, look["color"])
        axes.plot(null.observed, row - 0.2, **look)
        axes.axhline(floor, **style.RULE)
    style.label_rows(axes, [""] * len(results.permutation.arms))
    axes.set(xlabel="Pooled AUC", xlim=(-0.03, 1.03))
