"""The control arms, and which of them explain the label about as well as a model."""

from collections.abc import Iterator, Mapping

from capsule.choices import BASELINE
from capsule.errors import listed
from capsule.evidence.facts import Facts
from capsule.evidence.scores import Predictions
from capsule.results.comparisons import arm_result
from capsule.results.records import ArmResult, Comparison, ControlResult, Lead
from capsule.stats.calibrated import calibrated_difference
from capsule.wording import interval, joined, number

CLOSE = 0.05  # a lead no larger than this is "about as well"
TELLING = 0.7  # a small cohort's intervals are wide, so an AUC this high counts without one
LARGE_FALL = 0.15  # and so does a fall this large


def control_results(arms: Mapping[str, Predictions], facts: Facts) -> dict[str, ControlResult]:
    results = {}
    for name, about in facts.controls.items():
        control = arm_result(arms[name], "calibrated")
        leads = {}
        for arm in [about.of] if about.of else list(facts.models) or [BASELINE]:
            lead = calibrated_difference(arms[arm].refitted, arms[name].refitted)
            leads[arm] = Lead(delta=lead.estimate, ci95=lead.ci95)
        # Pseudobulk is meant to resemble the baseline, so it challenges only a model.
        harmless = about.kind == "adjusted" or (about.kind == "pseudobulk" and not facts.models)
        contested = {} if harmless else leads
        rivals = [arm for arm, lead in contested.items() if _is_rival(control, lead)]
        results[name] = ControlResult(**dict(about), **dict(control), leads=leads, rivals=rivals)
    return results


def _is_rival(control: ArmResult, lead: Lead) -> bool:
    close = round(lead.delta, 12) <= CLOSE
    if _above(control.ci95, 0.5):
        return close or not _above(lead.ci95, 0)
    return close and control.auc >= TELLING


def _above(bounds: tuple[float, float] | None, value: float) -> bool:
    return bounds is not None and bounds[0] > value


def control_cautions(controls: Mapping[str, ControlResult], primary: Comparison) -> Iterator[str]:
    singles = {
        found.columns[0]: found
        for found in controls.values()
        if found.kind == "covariates" and len(found.columns) == 1
    }
    for name, found in controls.items():
        if found.kind == "adjusted":
            yield from _adjusting_caution(found, primary)
        # Where one column is enough, the warning about it says more than one about them all.
        named = {arm for single in singles.values() if single is not found for arm in single.rivals}
        if not found.rivals or (name == "covariates" and named >= set(found.rivals)):
            continue
        theirs = joined([number(primary.arms[arm].auc) for arm in found.rivals])
        yield (
            f"{_subject(name, found, singles)} the label about as well as "
            f"{joined(found.rivals)}, or better: AUC {number(found.auc)} "
            f"({interval(found.ci95)}) against {theirs}."
        )


def _subject(name: str, found: ControlResult, singles: Mapping[str, ControlResult]) -> str:
    match found.kind:
        case "covariates" if len(found.columns) == 1:
            return f"Possible confounding: the column {listed(found.columns)} alone explains"
        case "covariates":
            strongest = sorted(found.columns, key=lambda column: -singles[column].auc)
            return f"Possible confounding: the columns {listed(strongest, 5)} alone explain"
        case "composition":
            return f"The mix of cell types (the column {listed(found.columns)}) alone explains"
        case "depth":
            return "Possible confounding: sequencing depth alone explains"
        case "pseudobulk":
            return "Each donor's summed counts (pseudobulk) explain"
        case _:
            return f"With random weights, {name} explains"


def _adjusting_caution(found: ControlResult, primary: Comparison) -> Iterator[str]:
    for arm, lead in found.leads.items():
        large = lead.delta >= LARGE_FALL and primary.arms[arm].auc >= TELLING
        if large or (lead.delta > CLOSE and _above(lead.ci95, 0)):
            yield (
                f"With {listed(found.columns, 5)} regressed out, the AUC of {arm} falls from "
                f"{number(primary.arms[arm].auc)} to {number(found.auc)} ({interval(found.ci95)})."
            )
