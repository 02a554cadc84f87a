"""Opening a plan's cohorts, and gathering all that is wrong with them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from capsule.cohorts.cohort import Cohort
from capsule.cohorts.counts import Counts
from capsule.cohorts.covariates import read_covariate
from capsule.cohorts.labels import Labelled, label_cells
from capsule.cohorts.repeats import check_no_repeats, check_no_shared_cells
from capsule.cohorts.sample_sheet import with_sheet
from capsule.cohorts.simulation import simulate
from capsule.cohorts.sources import Source, open_source
from capsule.cohorts.text import donor_key
from capsule.downloads.receipts import check_present
from capsule.errors import InputError, Problems, UnavailableError, listed
from capsule.places import Places
from capsule.plans.fields import Cap, cap_order
from capsule.plans.schema import Plan

_CELLS_FOR_A_GLANCE = 20


@dataclass
class OpenCohorts:
    """Each holds the cohorts that got so far, the primary first."""

    counts: dict[str, Counts] = field(default_factory=dict)
    labelled: dict[str, Labelled] = field(default_factory=dict)
    sampled: dict[str, Cohort] = field(default_factory=dict)
    hashes: dict[str, dict[str, str]] = field(default_factory=dict)  # of downloads, by address
    absent: dict[str, str] = field(default_factory=dict)  # why each missing external one is


def open_cohorts(
    places: Places, problems: Problems, failed: Mapping[str, str], most: Cap = "all"
) -> OpenCohorts:
    """`failed` are the cohorts that could not be downloaded. No cap is taken above `most`."""
    plan, found = places.plan, OpenCohorts()
    for name in (plan.primary, *plan.external):
        with problems.noted():
            try:
                if name in failed:
                    raise UnavailableError(failed[name])
                places.files(name)
            except UnavailableError as error:
                if name == plan.primary:
                    raise
                found.absent[name] = str(error)
                continue
            found.hashes[name] = checked_hashes(name, places)
            _open(name, open_named(name, places), plan, most, found, problems)
    for names in plan.trained_and_tested:
        if found.labelled.keys() >= set(names):
            with problems.noted():
                _check_apart(names, plan, found)
    for name, donor in (pair for overlap in plan.overlaps for pair in overlap.items()):
        if name in found.labelled and donor not in found.labelled[name].everyone:
            problems.append(f"'overlaps' names '{donor}', who is no donor of '{name}'. Correct it.")
    return found


def checked_hashes(name: str, places: Places, *, afresh: bool = False) -> dict[str, str]:
    problems, hashes = Problems(), {}
    for path, wanted in places.downloads(name).items():
        with problems.noted():
            if path.exists() and (sha256 := check_present(path, wanted, afresh=afresh)):
                hashes[wanted.url] = sha256
    problems.raise_any()
    return hashes


def open_named(name: str, places: Places) -> Source:
    plan = places.plan.cohorts[name]
    paths, sheet = places.files(name)
    used = places.plan.columns_of(name)
    if plan.simulate:
        source = open_source(simulate(plan.simulate), f"The cohort '{name}'")
    else:
        called = f"The cohort '{name}'" if paths[1:] else None
        source = open_source(paths, called, None if sheet else used)  # any may match a sheet's
    if not (sheet and plan.sheet):
        return source
    return with_sheet(source, sheet, plan.sheet, used, donor=plan.donor, sample=plan.sample)


def _open(
    name: str, source: Source, plan: Plan, most: Cap, found: OpenCohorts, problems: Problems
) -> None:
    own, primary = plan.cohorts[name], name == plan.primary
    with problems.noted():
        earlier = [a for a, b in plan.trained_and_tested if b == name] if plan.transfer else []
        others = earlier or [plan.primary] * (not primary)
        trained_on = [donor for other in others for donor in plan.shared_donors(name, other)]
        found.labelled[name] = label_cells(source, own, trained_on, plan.seed)
    with problems.noted():
        found.counts[name] = Counts(source, own.counts, own.genes)
    if (labelled := found.labelled.get(name)) and (counts := found.counts.get(name)):
        check_no_repeats(counts, labelled.cells)
        most = max(most, (own.quality and own.quality.min_cells) or 0, key=cap_order)
        caps = [min(cap, most, key=cap_order) for cap in (plan.cells, *plan.levels * primary)]
        found.sampled[name] = Cohort(name, own, labelled, counts, caps, plan.seed)
    elif source.has(own.donor):  # no sample can be drawn, but the covariates may be wrong too
        cells = pd.DataFrame({"donor": source.column(own.donor, "donor")})
        cells = (
            cells.assign(row=cells.index).groupby("donor", observed=True).head(_CELLS_FOR_A_GLANCE)
        )
        for covariate in own.covariates:
            with problems.noted():
                read_covariate(source, covariate, cells)


def _check_apart(names: tuple[str, str], plan: Plan, found: OpenCohorts) -> None:
    (source, name), theirs = names, found.labelled[names[1]].cells
    declared = theirs["donor"].isin(plan.shared_donors(name, source))
    cells = found.labelled[source].cells, theirs[~declared]
    trained, tested = (
        {
            part
            for one in table["donor"].unique()
            for part in (one, *plan.cohorts[which].merge.get(one, ()))
        }
        for which, table in zip(names, cells, strict=True)
    )
    keys = set(map(donor_key, trained))
    shared = sorted(donor for donor in tested if donor_key(donor) in keys)
    if shared and not plan.cohorts[name].own_donor_ids:
        raise InputError(
            f"The donor {listed(shared, 5)} is in both the training cohort '{source}' and "
            f"the test cohort '{name}'. Declare them under 'overlaps', which leaves them out of "
            f"the test, or set 'own_donor_ids: true' in '{name}' if the ids match by coincidence."
        )
    if found.counts.keys() >= set(names):
        check_no_shared_cells(names, (found.counts[source], found.counts[name]), cells)
