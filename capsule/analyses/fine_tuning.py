"""Does a model that was fine-tuned on one cohort transfer, and better than from random weights?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from capsule.analyses.scoring import cell_scores, run_all
from capsule.cohorts.selection import Selection
from capsule.cohorts.splits import Split, by_donor
from capsule.errors import InputError
from capsule.evidence.cell_scores import (
    CellScores,
    fine_tuning_analysis,
    from_random_arm,
    tuned_arm,
)
from capsule.evidence.facts import TrainingFacts
from capsule.features.handles import ModelHandle
from capsule.features.tuning import Scoring, Tuning
from capsule.plans.hypotheses import H3
from capsule.plans.schema import Plan
from capsule.tasks import Pool

_VALIDATION = 0.15  # of the source's donors, where there is an epoch to choose


@dataclass(frozen=True)
class FineTuning:
    source: Split  # with no test cells
    targets: list[Selection]
    tasks: dict[str, Scoring]  # by arm


def plan_fine_tuning(
    plan: Plan, rule: H3, cohorts: Mapping[str, Selection], models: Sequence[ModelHandle]
) -> FineTuning | None:
    """None if it has no source, no target or no model to train."""

    def capped(name: str) -> Selection:
        cohort = cohorts[name].cohort
        return Selection(name, cohort, cohort.within(rule.cells or plan.cells))

    targets = []
    for cells in (capped(name) for name in plan.deciding_h3 if name in cohorts):
        trained_on = plan.shared_donors(cells.name, rule.source)
        targets.append(cells.where(~cells.cells["donor"].isin(trained_on).to_numpy()))
        _check_classes(targets[-1], "without the donors of its 'overlaps'")
    models = [model for model in models if model.can_be_trained]
    if not (rule.source in cohorts and targets and models):
        return None
    recipe = rule.recipe
    source = by_donor(capped(rule.source), 0, _VALIDATION * (recipe.epochs > 1), plan.seed)
    _check_classes(source.train, "without those who choose among its 'epochs'")
    tasks, tests = {}, [cells.light for cells in targets]
    for model in models:
        tunings = {
            start: Scoring(Tuning.of(start, source.train, source.validation, recipe), tests)
            for start in (model, model.from_random_weights)
        }
        tasks[tuned_arm(model.plan.arm)] = tunings[model]
        tasks[from_random_arm(model.plan.arm)] = tunings[model.from_random_weights]
    return FineTuning(source, targets, tasks)


def _check_classes(cells: Selection, without: str) -> None:
    if cells.labels.all() or not cells.labels.any():
        raise InputError(
            f"H3 needs both a case and a control in '{cells.cohort.name}', {without}. Add donors, "
            "or change H3."
        )


def fine_tune(
    planned: FineTuning, pool: Pool
) -> tuple[dict[str, CellScores], dict[str, dict[str, TrainingFacts]]]:
    """The analyses, and for each the training behind each of its arms."""
    scored = run_all("Fine-tuning", planned.tasks, pool)
    analyses, trainings = {}, {}
    for place, cells in enumerate(planned.targets):
        name = fine_tuning_analysis(cells.cohort.name)
        arms = {arm: found.log_odds[place] for arm, found in scored.items()}
        analyses[name] = cell_scores(replace(planned.source, test=cells), arms)
        trainings[name] = {arm: found.facts for arm, found in scored.items()}
    return analyses, trainings
