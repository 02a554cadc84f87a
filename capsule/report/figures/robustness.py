"""Figure 5: the gain at each number of cells a donor, and calibration."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.results.records import Results


def draw(results: Results, plan: Plan) -> Figure:
    figure = style.new_figure(results, 2.8, legend=True)
    left, right = figure.subplots(1, 2, width_ratios=[1.3, 1])
    _levels(left, results)
    _calibration(right, results)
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
        ylabel="AUC minus the baseline's",
        xlim=(-0.5, len(levels) - 0.5),
    )


def _calibration(axes: Axes, results: Results) -> None:
    style.unit_square(axes, "b  Calibration", "Mean predicted probability", "Share of cases")
    for arm, curves in results.curves.items():
        points = [(found.predicted, found.observed) for found in curves.calibration]
        axes.plot(*zip(*points, strict=True), **style.look(results, arm))
