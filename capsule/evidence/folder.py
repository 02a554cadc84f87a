"""Assembling a run beside its destination and moving it into place whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from capsule.errors import InputError, listed
from capsule.evidence.manifest import Manifest, list_files
from capsule.files import scratch_beside

_FILE_BROWSER_LITTER = (".DS_Store", "Thumbs.db")


def check_destination(destination: Path) -> None:
    """Refuse a destination that cannot be written, or whose replacement would lose anything."""
    if destination.is_mount() or Path.cwd().is_relative_to(destination):
        raise InputError(
            f"{destination} cannot be replaced, since it is a mount point or holds the current "
            "folder. Give --out a folder of its own, such as results/study."
        )
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        try:
            ours = {Manifest.FILE, *Manifest.read(destination).files}
        except InputError:
            raise InputError(
                f"{destination} exists and is not a run folder, so it was left alone. Give --out "
                "a new or empty folder."
            ) from None
        found = (
            name for name in list_files(destination) if not name.endswith(_FILE_BROWSER_LITTER)
        )
        if foreign := sorted(set(found) - ours):
            raise InputError(
                f"{destination} holds {listed(foreign, 5)}, which capsule did not write and a new "
                "run would delete. Move that elsewhere, or give --out another folder."
            )
    try:
        probe = scratch_beside(destination)
        probe.mkdir(parents=True)
        probe.rmdir()
    except OSError as error:
        raise InputError(
            f"Cannot write in {destination.parent}: {error.strerror}. Give --out a place that "
            "this user may write to."
        ) from error


@contextmanager
def assembled(destination: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `destination` only if the block succeeds."""
    scratch = scratch_beside(destination)
    previous = scratch.with_suffix(".previous")
    scratch.mkdir(parents=True)
    try:
        yield scratch
        check_destination(destination)  # again, since a run can take hours
        if destination.exists():
            destination.rename(previous)
        scratch.rename(destination)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        if previous.exists() and not destination.exists():
            previous.rename(destination)
        shutil.rmtree(scratch, ignore_errors=True)
