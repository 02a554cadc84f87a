"""`capsule power`: the chance of passing H1, from a plan or from a finished run."""

from pathlib import Path

from capsule.choices import ASSUMED_BASELINE_AUC, ASSUMED_CORRELATION
from capsule.errors import InputError, UnavailableError
from capsule.places import OwnFiles, Places
from capsule.plans.loading import PlanFile, load_plan
from capsule.plans.schema import FEWEST_IN_A_CLASS
from capsule.results.outlook import outlook, thresholds_of
from capsule.results.records import Outlook, Results
from capsule.stats.power import MOST_DONORS, Power, assumed_noise

ANY_MODEL = "any model"


def power(
    source: str | Path,
    *,
    data: str | Path | None = None,
    cohorts: OwnFiles | None = None,
    cases: int | None = None,
    controls: int | None = None,
    baseline_auc: float | None = None,
    correlation: float | None = None,
) -> dict[str, Outlook | None]:
    """For a run folder, each model's outlook. For a plan, one outlook under the key "any model"."""
    if (folder := Path(source)).is_dir() and (folder / Results.FILE).exists():
        if cohorts or (data, cases, controls, baseline_auc, correlation) != (None,) * 5:
            raise InputError(
                f"{folder} is a run folder, whose own donors and noise are used. To assume others, "
                f"name its plan: {folder / 'plan.yaml'}."
            )
        _refuse_transfer(load_plan(folder / "plan.yaml"))
        if (results := Results.read(folder)).power:
            return results.power
        raise InputError(
            f"No model ran in {folder}, so no gain was observed. For the power under assumed "
            f"noise: capsule power {folder / 'plan.yaml'} --cases {results.primary.cases} "
            f"--controls {results.primary.controls}"
        )
    baseline_auc = ASSUMED_BASELINE_AUC if baseline_auc is None else baseline_auc
    correlation = ASSUMED_CORRELATION if correlation is None else correlation
    if not 0.5 <= baseline_auc < 1:
        raise InputError(f"The baseline's AUC must be from 0.5 to under 1, not {baseline_auc}.")
    if not 0 <= correlation < 1:
        raise InputError(f"The correlation must be from 0 to under 1, not {correlation}.")
    _refuse_transfer(loaded := load_plan(source))
    if cases is None and controls is None:
        cases, controls = _class_sizes(Places(loaded, data, cohorts))
    if not (
        cases
        and controls
        and FEWEST_IN_A_CLASS <= min(cases, controls) <= max(cases, controls) <= MOST_DONORS
    ):
        raise InputError(
            f"Give both --cases and --controls, each from {FEWEST_IN_A_CLASS} to {MOST_DONORS:,}."
        )
    noise = assumed_noise(baseline_auc, correlation, loaded.plan.baseline.components)
    chances = Power(cases, controls, baseline_auc, noise, thresholds_of(loaded.plan))
    return {ANY_MODEL: outlook(chances, "assumed")}


def _refuse_transfer(source: PlanFile) -> None:
    if source.plan.transfer:
        raise InputError(
            f"Power is that of H1, and {source.name} is a transfer study. 'capsule check' names "
            "its strata that have too few donors."
        )


def _class_sizes(places: Places) -> tuple[int, int]:
    """From the plan or the labels: no count is read."""
    cohort = places.plan.cohorts[places.plan.primary]
    if cohort.expect:
        return cohort.expect.cases, cohort.expect.controls
    changed = cohort.exclude_donors or cohort.keep or cohort.drop or cohort.bounds or cohort.merge
    if cohort.simulate and not (changed or cohort.sheet or cohort.dataset):
        return cohort.simulate.cases, cohort.simulate.controls
    # Imported here, since anndata takes longer to load than all the rest takes to run.
    from capsule.cohorts.labels import class_sizes, label_cells
    from capsule.cohorts.opening import open_named

    try:
        return class_sizes(label_cells(open_named(places.plan.primary, places), cohort).cells)
    except UnavailableError as error:
        raise InputError(f"{error} Or give --cases and --controls.") from error
