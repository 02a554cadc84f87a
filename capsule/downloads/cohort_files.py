"""Bringing every cohort's files into the data folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from capsule.downloads import census, receipts, transfer
from capsule.errors import UnavailableError
from capsule.files import check_room
from capsule.places import Places
from capsule.plans.sections import Download
from capsule.progress import note, progress
from capsule.wording import in_bytes, some


def download_missing(
    places: Places, cohorts: Sequence[str], *, essential: str = ""
) -> dict[str, str]:
    """Why each cohort that is still incomplete is so. For the `essential` one, that is raised."""
    sizes: dict[Path, int | None] = {}
    failed: dict[str, str] = {}
    faults: dict[Path, str] = {}  # so that a file which two cohorts share is tried once

    def give_up(name: str, path: Path, why: str) -> None:
        faults[path], failed[name] = why, f"The cohort '{name}' is incomplete: {why}"
        if name == essential:
            raise UnavailableError(failed[name])

    for name in cohorts:
        for path, wanted in places.missing(name).items():
            try:
                if path not in sizes:
                    sizes[path] = wanted.bytes or transfer.size_of(wanted.url)
            except UnavailableError as error:
                give_up(name, path, str(error))
                break
    reachable = [name for name in cohorts if name not in failed]
    _announce({path: sizes[path] for name in reachable for path in places.missing(name)})
    for name in reachable:
        for path, wanted in places.missing(name).items():
            try:
                if path not in faults:
                    _bring(path, wanted, sizes[path])
            except UnavailableError as error:
                faults[path] = str(error)
            if path in faults:
                give_up(name, path, faults[path])
                break
    failed |= _extract_missing(places, cohorts)
    if essential in failed:
        raise UnavailableError(failed[essential])
    return failed


def _extract_missing(places: Places, cohorts: Sequence[str]) -> dict[str, str]:
    paths = {name: path for name in cohorts if (path := places.extract(name)) and not path.exists()}
    failed: dict[str, str] = {}
    for siblings in dict.fromkeys(tuple(places.plan.census_siblings(name)) for name in paths):
        wanted = {name: paths[name] for name in siblings if name in paths}
        try:
            census.extract(places.plan, wanted)
        except UnavailableError as error:
            lacking = (name for name, path in wanted.items() if not path.exists())
            failed |= {name: f"The cohort '{name}' is absent. {error}" for name in lacking}
    return failed


def _have(path: Path) -> int:
    partial = transfer.partial_of(path)
    return partial.stat().st_size if partial.exists() else 0


def _announce(sizes: dict[Path, int | None]) -> None:
    if not sizes:
        return
    left = sum(max(0, (size or 0) - _have(path)) for path, size in sizes.items())
    unknown = sum(size is None for size in sizes.values())
    rest = f" and {unknown:,} of unknown size" * bool(unknown)
    note(f"To download: {some(len(sizes), 'file')}, {in_bytes(left)}{rest}")
    check_room(next(iter(sizes)).parent, left, "The download", "--data")


def _bring(path: Path, wanted: Download, size: int | None) -> None:
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except OSError as error:
        raise UnavailableError(
            f"{wanted.file} cannot be saved in the data folder ({error.strerror}). Run 'capsule "
            "fetch' where that folder can be written, or give --data another."
        ) from error
    try:
        if path.exists():  # another run has just fetched it
            return
        note(f"Downloading {path}")
        with progress(wanted.file, size or float("inf")) as advance:
            advance(_have(path))
            partial = transfer.download(wanted.url, path, size, advance)
        found = receipts.measure(partial, wanted)
        fault = receipts.fault_in(found, wanted, receipts.read_receipt(path))
        if not fault:
            receipts.write_receipt(path, found)
            partial.replace(path)
        transfer.discard_partial(path)
    finally:
        if path.exists():
            with suppress(OSError):
                Path(lock.lock_file).unlink()
        lock.release()
    if fault:
        raise UnavailableError(
            f"{wanted.file} was downloaded and discarded, since {fault}. Try 'capsule fetch' "
            "again, or name a copy that you trust with --cohort NAME=PATH."
        )
