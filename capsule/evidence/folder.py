"""Assembling a run beside its destination and moving it into place whole."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsule.errors import InputError, listed
from capsule.evidence.facts import Facts
from capsule.evidence.manifest import Manifest
from capsule.files import list_files, remove_leftovers, scratch_beside, sha256_of
from capsule.progress import note

_FILE_BROWSER_LITTER = (".DS_Store", "Thumbs.db")


def check_destination(destination: Path) -> None:
    """Refuse a destination that cannot be written, or that holds something other than a run."""
    if destination.is_mount() or Path.cwd().is_relative_to(destination):
        raise InputError(
            f"{destination} cannot be replaced, since it is a mount point or holds the current "
            "folder. Give --out a folder of its own, such as results/study."
        )
    if _is_occupied(destination):
        try:
            Manifest.read(destination)
        except InputError:
            raise InputError(
                f"{destination} exists and is not a run folder, so it was left alone. Give --out "
                "a new or empty folder."
            ) from None
    try:
        probe = scratch_beside(destination)
        probe.mkdir(parents=True)
        probe.rmdir()
        remove_leftovers(destination.parent)
    except OSError as error:
        raise InputError(
            f"Cannot write in {destination.parent}: {error.strerror}. Give --out a place that "
            "this user may write to."
        ) from error


@contextmanager
def assembled(destination: Path) -> Iterator[Path]:
    """Yield an empty folder that takes the place of `destination` only if the block succeeds."""
    scratch = scratch_beside(destination)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        check_destination(destination)  # again, since a run can take hours
        if _is_occupied(destination):
            _replace(destination, scratch)
        else:
            scratch.rename(destination)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _is_occupied(path: Path) -> bool:
    return path.exists() and (not path.is_dir() or any(path.iterdir()))


def _replace(old: Path, new: Path) -> None:
    irreplaceable = _only_in(old, new)
    aside = Path(tempfile.mkdtemp(prefix=f"{old.name}.previous-", dir=old.parent))
    try:
        old.rename(aside)
        new.rename(old)
    finally:
        if not old.exists():
            aside.rename(old)
    if irreplaceable:
        note(f"The earlier run is kept as {aside}, since only it has {listed(irreplaceable, 5)}.")
    else:
        shutil.rmtree(aside.rename(scratch_beside(old)), ignore_errors=True)


def _only_in(old: Path, new: Path) -> list[str]:
    """Files that a user added or edited, and models or cohorts that can no longer be had."""
    manifest, facts = Manifest.read(old), Facts.read(new)
    changed = [
        name
        for name in list_files(old)
        if not name.endswith((Manifest.FILE, *_FILE_BROWSER_LITTER))
        and (name not in manifest.files or sha256_of(old / name) != manifest.files[name])
    ]
    lost = (manifest.models.keys() & facts.absent_models) | (
        manifest.inputs.keys() & facts.absent_cohorts
    )
    return changed + sorted(lost)
