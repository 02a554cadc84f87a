"""Figure 6: the control arms, the strata, how fragile the gain is, and power."""

import textwrap

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.results.records import Results, StratumResult
from capsule.stats.power import WANTED_POWER

MOST_COLUMNS, MOST_STRATA = 8, 20  # drawn; the report's tables hold them all
_LONGEST_LABEL = 48


def draw(results: Results, plan: Plan) -> Figure:
    arms, strata = _shown_arms(results), _shown_strata(results)
    names = [_stratum_label(stratum) for stratum in strata]
    room = max(1, 0.3 * len(results.primary.arms))
    upper = max(1.6, 0.72 * style.rows_inches(arms), 0.72 * room * style.rows_inches(names))
    lower = max(1.5, style.rows_inches(list(results.removals))) if results.removals else 0.1
    figure = style.new_figure(results, upper + lower + 1.4, legend=True)
    rows = figure.add_gridspec(2, 1, height_ratios=[upper + 0.65, lower + 0.65])
    (a, b), (c, d) = (figure.add_subfigure(row).subplots(1, 2) for row in (rows[0], rows[1]))
    _controls(a, results, arms)
    _strata(b, results, strata)
    _fragility(c, results, plan)
    _power(d, results)
    return figure


def _shown_arms(results: Results) -> list[str]:
    controls = results.controls
    columns = [name for name in controls if controls[name].kind == "covariates"][1:]
    hidden = sorted(columns, key=lambda name: -controls[name].auc)[MOST_COLUMNS:]
    return [name for name in {**results.primary.arms, **controls} if name not in hidden]


def _shown_strata(results: Results) -> list[StratumResult]:
    compared = [stratum for stratum in results.strata if stratum.comparison]
    largest = sorted(compared, key=lambda stratum: -len(stratum.cells))[:MOST_STRATA]
    return [stratum for stratum in compared if stratum in largest]


def _stratum_label(stratum: StratumResult) -> str:
    name = stratum.name
    name = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
    return f"{name} ({stratum.cases}/{stratum.controls})"


def _auc_axis(axes: Axes) -> None:
    axes.axvline(0.5, **style.GUIDE)
    axes.set(xlabel="AUC", xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])


def _controls(axes: Axes, results: Results, arms: list[str]) -> None:
    axes.set_title("a  Control arms")
    if not results.controls:
        style.explain_absence(axes, "The plan has no control arm.")
        return
    found = {**results.controls, **results.primary.arms}
    style.forest(axes, results, [style.ForestRow(a, found[a].auc, found[a].ci95) for a in arms])
    for label, arm in zip(axes.get_yticklabels(), arms, strict=True):
        if arm in results.controls and results.controls[arm].rivals:
            label.set(color=style.WARNING_COLOUR, fontweight="bold")
    axes.axhline(len(results.primary.arms) - 0.5, **style.RULE)
    _auc_axis(axes)


def _strata(axes: Axes, results: Results, strata: list[StratumResult]) -> None:
    axes.set_title("b  Within strata")
    if not strata:
        why = (
            "No stratum has enough donors"
            if results.strata
            else "No cell type or region is compared"
        )
        style.explain_absence(axes, textwrap.fill(f"{why}.", 36))
        return
    offsets = np.linspace(-0.5, 0.5, len(results.primary.arms) + 2)[1:-1]
    for position, stratum in enumerate(strata):
        assert stratum.comparison
        for (arm, found), offset in zip(stratum.comparison.arms.items(), offsets, strict=True):
            row = style.ForestRow(arm, found.auc, found.ci95)
            style.mark(axes, results, row, position + offset, upright=False)
        if position:
            new_kind = stratum.kind != strata[position - 1].kind
            axes.axhline(position - 0.5, **style.GUIDE if new_kind else style.RULE)
    style.label_rows(axes, [_stratum_label(stratum) for stratum in strata])
    _auc_axis(axes)


def _fragility(axes: Axes, results: Results, plan: Plan) -> None:
    axes.set_title("c  Without each donor")
    if not results.removals:
        style.explain_absence(axes, "No model was run.")
        return
    for row, (arm, removals) in enumerate(results.removals.items()):
        cases, controls = ([r.delta for r in removals if r.label == label] for label in (1, 0))
        style.donor_strips(axes, results, arm, row, cases, controls)
        colour = style.look(results, arm)["color"]
        axes.vlines(results.primary.gains[arm].delta, row - 0.36, row + 0.36, colour)
        seeds = [found.gains[arm].delta for found in results.resampled.values()]
        axes.plot(seeds, [row] * len(seeds), "x", color="black")
    style.label_rows(axes, list(results.removals))
    style.gain_axis(axes, plan)


def _power(axes: Axes, results: Results) -> None:
    axes.set_title("d  Power")
    outlooks = {arm: found for arm, found in results.power.items() if found}
    if not outlooks:
        why = "The gain has no variance." if results.power else "No model was run."
        style.explain_absence(axes, why)
        return
    for arm, found in outlooks.items():
        colour = style.look(results, arm)["color"]
        axes.plot(found.gains, found.own.chances, color=colour)
        larger = next(other for other in found.others if other.donors == 4 * found.own.donors)
        axes.plot(found.gains, larger.chances, color=colour, linestyle=":")
    axes.axhline(WANTED_POWER, **style.GUIDE)
    axes.locator_params(axis="x", nbins=5)
    axes.set(xlabel="True gain", ylabel="Chance of passing H1", ylim=(-0.03, 1.03))
