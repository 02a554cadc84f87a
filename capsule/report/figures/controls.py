"""Figure 6: the control arms, the strata, how fragile the gain is, and power."""

import textwrap

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from capsule.plans.schema import Plan
from capsule.report.figures import style
from capsule.report.findings import Findings
from capsule.results.records import Results, StratumResult
from capsule.stats.power import WANTED_POWER

MOST_COLUMNS = 8  # drawn; the report's tables hold them all
_LONGEST_LABEL, _ARM_CHARACTERS = 48, 38


def draw(found: Findings) -> Figure:
    results = found.results
    arms, strata = _shown_arms(results), _shown_strata(results)
    names = [_stratum_label(stratum) for stratum in strata]
    upper = max(0.8, style.rows_inches(arms, _ARM_CHARACTERS), style.grouped_inches(results, names))
    lower = max(1.1, 1.2 * style.rows_inches(found.models)) if found.models else -0.15
    figure = style.new_figure(results, upper + lower + 1.3, legend=True)
    (a, b), (c, d) = style.two_by_two(figure, upper, lower)
    _controls(a, results, arms)
    _strata(b, results, strata)
    _fragility(c, results, found.plan)
    _power(d, results)
    return figure


def _shown_arms(results: Results) -> list[str]:
    controls = results.controls
    columns = [name for name in controls if controls[name].kind == "covariates"][1:]
    hidden = sorted(columns, key=lambda name: -controls[name].auc)[MOST_COLUMNS:]
    return [name for name in {**results.primary.arms, **controls} if name not in hidden]


def most_strata(results: Results) -> int:
    """As many as fit on a page, with a line for each arm."""
    return min(16, max(3, 50 // len(results.primary.arms)))


def _shown_strata(results: Results) -> list[StratumResult]:
    compared = [stratum for stratum in results.strata if stratum.comparison]
    largest = sorted(compared, key=lambda stratum: -len(stratum.cells))[: most_strata(results)]
    return [stratum for stratum in compared if stratum in largest]


def _stratum_label(stratum: StratumResult) -> str:
    name = stratum.name
    name = name if len(name) <= _LONGEST_LABEL else f"{name[: _LONGEST_LABEL - 1]}…"
    return f"{name} ({stratum.cases}/{stratum.controls})"


def _controls(axes: Axes, results: Results, arms: list[str]) -> None:
    axes.set_title("a  Control arms")
    if not results.controls:
        style.explain_absence(axes, "The plan has no control arm.")
        return
    found = {**results.controls, **results.primary.arms}
    style.forest(
        axes,
        results,
        [style.ForestRow(a, found[a].auc, found[a].ci95) for a in arms],
        _ARM_CHARACTERS,
    )
    for label, arm in zip(axes.get_yticklabels(), arms, strict=True):
        if arm in results.controls and results.controls[arm].rivals:
            label.set(color=style.WARNING_COLOUR, fontweight="bold")
    axes.axhline(len(results.primary.arms) - 0.5, **style.RULE)
    style.auc_axis(axes)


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
    comparisons = [stratum.comparison for stratum in strata if stratum.comparison]
    style.grouped_forest(axes, results, list(map(_stratum_label, strata)), comparisons)
    style.auc_axis(axes)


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
    outlooks = {arm: found for arm, found in results.power.items() if found and found.gains[1:]}
    if not outlooks:
        why = "No variance, or no room for a gain." if results.power else "No model was run."
        style.explain_absence(axes, why)
        return
    for arm, found in outlooks.items():
        colour = style.look(results, arm)["color"]
        axes.plot(found.gains, found.own.chances, color=colour)
        larger = next(other for other in found.others if other.donors == 4 * found.own.donors)
        axes.plot(found.gains, larger.chances, color=colour, linestyle=":")
    axes.axhline(WANTED_POWER, **style.GUIDE)
    axes.locator_params(axis="x", nbins=5)
    axes.set(xlabel="True gain", ylabel="Chance of H1", ylim=(-0.03, 1.03))
