"""Opening a plan's cohorts."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from capsule.cohorts.cohort import Cohort
from capsule.cohorts.simulation import simulate
from capsule.cohorts.sources import Source, open_source
from capsule.cohorts.text import donor_key
from capsule.errors import InputError, UnavailableError, listed
from capsule.locations import expanded
from capsule.plans.schema import Plan


def open_cohorts(
    plan: Plan, search: Sequence[Path], files: ExitStack
) -> tuple[dict[str, Cohort], dict[str, str]]:
    """The cohorts, primary first, and why each missing external one is missing."""
    cohorts, absent = {}, {}
    for name in (plan.primary, *plan.external):
        try:
            source = open_named(name, plan, search, files)
        except UnavailableError as error:
            if name == plan.primary:
                raise
            absent[name] = str(error)
            continue
        caps = [plan.cells, *(plan.levels if name == plan.primary else [])]
        cohorts[name] = Cohort(name, source, plan.cohorts[name], caps, plan.seed)
        if name != plan.primary:
            _check_apart(cohorts[plan.primary], cohorts[name])
    return cohorts, absent


def open_named(name: str, plan: Plan, search: Sequence[Path], files: ExitStack) -> Source:
    settings = plan.cohorts[name].simulate
    data = simulate(settings) if settings else _find(name, plan, search)
    return files.enter_context(open_source(data, f"The cohort '{name}'"))


def _find(name: str, plan: Plan, search: Sequence[Path]) -> Path:
    written = str(plan.cohorts[name].path)
    for base in search:
        if (path := expanded(base, written)).exists():
            return path
    raise UnavailableError(
        f"The file {written} of the cohort '{name}' was not found. Correct its 'path', which is "
        "relative to the plan's folder, or to --data where that is given."
    )


def _check_apart(training: Cohort, test: Cohort) -> None:
    trained = set(map(donor_key, training.donors))
    shared = [donor for donor in test.donors if donor_key(donor) in trained]
    if shared and not test.plan.own_donor_ids:
        raise InputError(
            f"The donor {listed(shared, 5)} is in both the training cohort '{training.name}' and "
            f"the test cohort '{test.name}'. List them under 'exclude_donors' in one of the two, "
            f"or set 'own_donor_ids: true' in '{test.name}' if the ids match by coincidence."
        )
