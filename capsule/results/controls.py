"""The control arms, and which of them explain the label about as well as a model."""

from collections.abc import Iterator, Mapping, Sequence

from capsule.choices import BASELINE
from capsule.errors import listed
from capsule.evidence.facts import Facts
from capsule.evidence.scores import Predictions
from capsule.results.comparisons import arm_result
from capsule.results.records import ArmResult, Comparison, ControlResult, Lead
from capsule.stats.calibrated import calibrated_difference
from capsule.wording import MOST_NAMED, interval, joined, named_or_counted, number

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
    twins = [
        found.rivals[0] for found in controls.values() if found.kind == "untrained" and found.rivals
    ]
    for name, found in controls.items():
        # Where one column is enough, the warning about it says more than one about them all.
        named = {arm for single in singles.values() if single is not found for arm in single.rivals}
        if not found.rivals or (name == "covariates" and named >= set(found.rivals)):
            continue
        if found.kind != "untrained" or len(twins) <= MOST_NAMED:
            theirs = _aucs([primary.arms[arm].auc for arm in found.rivals])
            yield (
                f"{_subject(name, found, singles)} the label about as well as {_arms(found.rivals)}"
                f", or better: AUC {number(found.auc)} ({interval(found.ci95)}) against {theirs}."
            )
    if len(twins) > MOST_NAMED:
        yield f"For {_arms(twins)}, the untrained twin explains the label about as well, or better."
    yield from _adjusting_caution(controls, primary)


def _arms(names: Sequence[str]) -> str:
    return named_or_counted(names, "arm")


def _aucs(values: Sequence[float]) -> str:
    if len(values) <= MOST_NAMED:
        return joined(list(map(number, values)))
    return f"between {number(min(values))} and {number(max(values))}"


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


def _adjusting_caution(controls: Mapping[str, ControlResult], primary: Comparison) -> Iterator[str]:
    fallen = {}
    for found in controls.values():
        if found.kind == "adjusted" and found.of:
            fall = found.leads[found.of]
            large = fall.delta >= LARGE_FALL and primary.arms[found.of].auc >= TELLING
            if large or (fall.delta > CLOSE and _above(fall.ci95, 0)):
                fallen[found.of], columns = found.auc, found.columns
    if fallen:
        before = _aucs([primary.arms[arm].auc for arm in fallen])
        yield (
            f"With {listed(columns, 5)} regressed out, the AUC of {_arms(list(fallen))} falls from "
            f"{before} to {_aucs(list(fallen.values()))}."
        )
