"""Figure 3: ROC curves, the gain over the baseline, and each donor's probability."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.results.records import Results


def draw(results: Results, plan: Plan) -> Figure:
    arms, models = list(results.primary.arms), list(results.primary.gains)
    upper, lower = max(2.1, style.rows_inches(models)), 1.5 * style.rows_inches(arms)
    figure = style.new_figure(results, upper + lower + 1.5, legend=True)
    rows = figure.add_gridspec(2, 1, height_ratios=[upper + 0.65, lower + 0.75])
    top, bottom = map(figure.add_subfigure, (rows[0], rows[1]))
    left, right = top.subplots(1, 2, width_ratios=[1, 1.05])
    _roc(left, results)
    _gains(right, results, plan)
    _probabilities(bottom.subplots(), results)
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
    rows = [style.ForestRow(arm, gain.delta, gain.bootstrap_ci95) for arm, gain in gains.items()]
    style.forest(axes, results, rows)
    axes.axvline(0, **style.GUIDE)
    if plan.hypotheses.h1:
        axes.axvline(plan.hypotheses.h1.min_gain, **style.THRESHOLD)
    axes.margins(x=0.12)
    axes.locator_params(axis="x", nbins=5)
    axes.set_xlabel("AUC minus the baseline's")


def _probabilities(axes: Axes, results: Results) -> None:
    jitter = np.random.default_rng(0)
    for row, (arm, curves) in enumerate(results.curves.items()):
        colour = style.look(results, arm)["color"]
        for values, offset, filling in (
            (curves.case_probabilities, -0.2, colour),
            (curves.control_probabilities, 0.2, "none"),
        ):
            heights = row + offset + jitter.uniform(-0.08, 0.08, len(values))
            axes.scatter(values, heights, 13, facecolors=filling, edgecolors=colour, linewidths=0.6)
        if row:
            axes.axhline(row - 0.5, color="#dddddd", linewidth=0.6)
    style.label_rows(axes, list(results.curves))
    axes.set(
        title="c  Held-out probability a donor",
        xlabel="Probability of being a case (filled: cases; hollow: controls)",
        xlim=(-0.02, 1.02),
    )
