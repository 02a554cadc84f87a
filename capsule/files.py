"""Hashing and checking files, finding room for them, and writing them whole or not at all."""

import hashlib
import os
import platform
import re
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from capsule.errors import InputError
from capsule.locations import PACKAGE
from capsule.wording import in_bytes

_DAY = 86_400
_SCRATCH = re.compile(r"\.(?P<host>[0-9a-f]{8})-(?P<process>\d{1,9})-[0-9a-f]{8}\.partial$")
# Containers on one machine may share its name, and each number their processes from 1.
_PROCESSES = Path("/proc/self/ns/pid")
_HOST = hashlib.sha256(
    f"{platform.node()} {_PROCESSES.exists() and _PROCESSES.stat().st_ino}".encode()
).hexdigest()[:8]
_LFS_POINTER = b"version https://git-lfs"


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def list_files(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if not path.is_dir() or path.is_symlink())
    return sorted(path.relative_to(folder).as_posix() for path in paths)


def hash_files(folder: Path) -> dict[str, str]:
    return {name: sha256_of(folder / name) for name in list_files(folder)}


def source_sha256() -> str:
    """Of capsule's own code."""
    digests = (
        sha256_of(path) for path in PACKAGE.rglob("*.py") if "verdicts" not in path.parts[-2:]
    )
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()


def free_bytes(folder: Path) -> int:
    """On the disk that holds `folder`, or will."""
    return shutil.disk_usage(next(up for up in (folder, *folder.parents) if up.exists())).free


def check_room(folder: Path, size: int, job: str, setting: str) -> None:
    if size > (free := free_bytes(folder)):
        raise InputError(
            f"{job} needs {in_bytes(size)} in {folder}, which has {in_bytes(free)} free. Make "
            f"room, or point {setting} at a larger disk."
        )


def mark_used(path: Path) -> None:
    """So that pruning the cache by age spares it."""
    with suppress(OSError):
        os.utime(path)


def scratch_beside(path: Path) -> Path:
    """An unused hidden name on the same file system, so that a rename is atomic."""
    return path.with_name(f".{path.name}.{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def remove_leftovers(folder: Path) -> None:
    """The scratch files of processes that were killed. Another machine's must be a day old."""
    for path in folder.glob(".*.partial"):
        if not (named := _SCRATCH.search(path.name)):
            continue
        with suppress(OSError):
            old = time.time() - path.lstat().st_mtime > _DAY
            if _has_ended(int(named["process"])) if named["host"] == _HOST else old:
                shutil.rmtree(path) if path.is_dir() else path.unlink()


def _has_ended(process: int) -> bool:
    try:
        os.kill(process, 0)  # which sends nothing
    except ProcessLookupError:
        return True
    return False


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_beside(path)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as stream:
        if stream.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise InputError(
                f"{path} is a Git LFS pointer, not the file itself. Run 'git lfs pull' in that "
                "clone, or download the file from the Hub."
            )
