"""Could something plainer than the model explain the label?"""

from collections.abc import Sequence
from dataclasses import dataclass

from capsule.analyses.leave_one_out import features_of
from capsule.arrays import Floats
from capsule.choices import BASELINE
from capsule.cohorts.covariates import Covariate
from capsule.cohorts.selection import Selection
from capsule.evidence.facts import ControlFacts
from capsule.features.adjusted import Adjusted
from capsule.features.arm import Arm
from capsule.features.controls import Composition, Covariates, Depth, Pseudobulk
from capsule.plans.schema import Plan, adjusted_arm, covariate_arm
from capsule.stats.classifier import all_but_one
from capsule.stats.designs import FoldFeatures


@dataclass(frozen=True)
class Controls:
    arms: list[Arm]
    covariates: Covariates
    facts: dict[str, ControlFacts]  # also of the adjusted arms, and of twins that are main arms

    def features(self, cells: Selection, main: dict[str, Floats]) -> dict[str, FoldFeatures]:
        found: dict[str, FoldFeatures] = dict(features_of(self.arms, cells))
        if adjusted := [arm for arm in main if adjusted_arm(arm) in self.facts]:
            training = all_but_one(cells.labels)
            covariates = self.covariates.fold_features(cells, training)
            found |= {adjusted_arm(a): Adjusted(main[a], covariates, training) for a in adjusted}
        return found


def choose_controls(
    plan: Plan, covariates: Sequence[Covariate], models: Sequence[Arm], twins: Sequence[Arm]
) -> Controls:
    """Those that the plan allows and has the columns for."""
    together, columns = Covariates("covariates", covariates), tuple(one.name for one in covariates)
    offered: list[tuple[Arm, ControlFacts]] = []
    if covariates:
        offered.append((together, ControlFacts(kind="covariates", columns=columns)))
    for one in covariates if len(covariates) > 1 else ():  # so that a warning can name the column
        alone = Covariates(covariate_arm(one.name), [one])
        offered.append((alone, ControlFacts(kind="covariates", columns=(one.name,))))
    offered.append((Depth(), ControlFacts(kind="depth")))
    if column := plan.cohorts[plan.primary].cell_type:
        offered.append((Composition(), ControlFacts(kind="composition", columns=(column,))))
    offered.append((Pseudobulk(plan.baseline), ControlFacts(kind="pseudobulk")))
    chosen = [(arm, about) for arm, about in offered if about.kind in plan.controls]

    facts = {arm.name: about for arm, about in chosen}
    ran = [arm.name for arm in (*models, *twins)]
    for model in plan.models:
        if (twin := plan.twin_of(model)) and model.arm in ran and twin.arm in ran:
            facts[twin.arm] = ControlFacts(kind="untrained", of=model.arm)
    if covariates and "adjusted" in plan.controls:
        for name in (BASELINE, *(model.name for model in models)):
            facts[adjusted_arm(name)] = ControlFacts(kind="adjusted", columns=columns, of=name)
    return Controls([*(arm for arm, _ in chosen), *twins], together, facts)
