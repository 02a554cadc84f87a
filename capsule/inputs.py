"""Opening all that a study needs, so that a fault in any of it shows before the slow work."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from capsule.analyses.controls import Controls, choose_controls
from capsule.analyses.null import shuffling_groups
from capsule.arrays import Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.covariates import Covariate, read_covariate
from capsule.cohorts.description import describe
from capsule.cohorts.opening import open_cohorts
from capsule.cohorts.samples import Samples, draw_samples
from capsule.cohorts.selection import at_cap
from capsule.evidence.facts import Facts
from capsule.evidence.manifest import InputRecord, record_input
from capsule.features.baseline import shared_columns
from capsule.features.foundation import ModelArm, open_model_arms
from capsule.plans.schema import Plan


@dataclass(frozen=True)
class Inputs:
    samples: Samples
    models: list[ModelArm]
    twins: list[ModelArm]  # the untrained controls that are not among the plan's own models
    controls: Controls
    shuffling_groups: Ints
    facts: Facts
    records: dict[str, InputRecord]


def open_inputs(
    plan: Plan,
    files: ExitStack,
    cohort_places: Sequence[Path],
    plan_folder: Path,
    *,
    device: str,
    workers: int | None,
) -> Inputs:
    cohorts, absent_cohorts = open_cohorts(plan, cohort_places, files)
    primary, *external = cohorts.values()
    for cohort in external:
        shared_columns(primary, cohort)
    search = [*cohort_places, plan_folder]
    models, absent_models = open_model_arms(
        plan.models, [primary, *external], plan.seed, search, device, workers
    )
    wanted = [twin for arm in models if (twin := plan.twin_of(arm.plan))]
    twins, _ = open_model_arms(
        [twin for twin in wanted if twin not in plan.models],
        [primary],
        plan.seed,
        search,
        device,
        workers,
    )

    def screen(cohort: Cohort) -> str:
        return cohort.screen({arm.name: arm.embedders[cohort.name].known for arm in models})

    records = {
        name: record_input(screen(cohort), cohort.counts.source.path)
        for name, cohort in cohorts.items()
    }
    seeds = plan.sampling_seeds
    resampled = {
        seed: Cohort(
            primary.name,
            primary.counts.source,
            primary.plan,
            [plan.cells],
            seed,
            sharing=len(seeds),
        )
        for seed in seeds
    }
    for cohort in resampled.values():
        screen(cohort)
    samples = draw_samples(plan, primary, resampled, external)
    covariates = {name: _covariates(cohort) for name, cohort in cohorts.items()}
    controls = choose_controls(plan, covariates[primary.name], models, twins)
    facts = Facts(
        cohorts={name: describe(cohort, covariates[name]) for name, cohort in cohorts.items()},
        models={arm.name: arm.facts() for arm in models},
        controls=controls.facts,
        strata=[stratum.facts for stratum in samples.strata],
        resampled_cells={
            seed: dict(zip(cells.donors, cells.cells_a_donor.tolist(), strict=True))
            for seed, cells in samples.resampled.items()
        },
        absent_cohorts=absent_cohorts,
        absent_models=absent_models,
    )
    groups = shuffling_groups(samples.main, plan.permutation)
    return Inputs(samples, models, twins, controls, groups, facts, records)


def _covariates(cohort: Cohort) -> list[Covariate]:
    cells = at_cap(cohort, cohort.main_cap).cells
    return [read_covariate(cohort.counts.source, name, cells) for name in cohort.plan.covariates]
