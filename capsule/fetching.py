"""`capsule fetch`: everything that a plan downloads, so that running it needs no network."""

from pathlib import Path

from capsule.choices import UNTRAINED
from capsule.cohorts.counts import Counts
from capsule.cohorts.opening import checked_hashes
from capsule.cohorts.sources import open_source
from capsule.downloads.cohort_files import download_missing
from capsule.errors import Problems
from capsule.models.hub import PRESETS, fetch_preset
from capsule.places import OwnFiles, Places
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.progress import note
from capsule.wording import some


def fetch(
    plan: str | Path, *, data: str | Path | None = None, cohorts: OwnFiles | None = None
) -> dict[str, str]:
    """Download, check and unpack. Returns each data file's SHA-256, by its address.

    All that can be had is fetched before an `InputError` names the rest.
    """
    source = load_plan(plan)
    checked_lock(source)
    places, problems, hashes = Places(source, data, cohorts), Problems(), dict[str, str]()
    names = [source.plan.primary, *source.plan.external]
    unsound = set(names)
    for name in names:  # what comes now is checked as it arrives
        with problems.noted():
            checked_hashes(name, places, afresh=True)
            unsound.remove(name)
    failed = download_missing(places, names)
    problems += failed.values()
    for model in source.plan.models:
        if (preset := model.ref.removeprefix(UNTRAINED)) in PRESETS:
            with problems.noted():
                fetch_preset(preset, with_weights=not model.untrained)
                note(f"{model.ref} is ready")
    for name in names:
        cohort = source.plan.cohorts[name]
        if not cohort.simulate and name not in {*failed, *unsound}:
            with problems.noted():
                hashes |= checked_hashes(name, places)
                opened = open_source(places.files(name)[0], columns=())
                Counts(opened, cohort.counts, cohort.genes).prepare()
                note(f"{name} is ready: {some(len(opened.obs), 'cell')}")
    problems.raise_any()
    return hashes
