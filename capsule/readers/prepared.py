"""What is made once from a file and kept in the cache: an archive's members, a matrix's rows."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from capsule.files import mark_used
from capsule.locations import cache_folder

_ENDS = 1 << 20  # a gzip file's checksum is in its last bytes
_SIZES = ".sizes.json"


def prepared(kind: str, sources: Iterable[Path], build: Callable[[Path], None]) -> Path:
    """The folder that `build` fills. It is made again if `sources` change or it loses a file."""
    name = _name(kind, sources)
    if _is_whole(folder := cache_folder() / "prepared" / name):
        mark_used(folder)
        return folder
    folder = writable_folder() / name
    with FileLock(f"{folder}.lock"):
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            try:
                build(folder)
            except BaseException:
                shutil.rmtree(folder, ignore_errors=True)
                raise
            (folder / _SIZES).write_text(_sizes(folder), encoding="utf-8")
    return folder


def writable_folder(folder: Path | None = None) -> Path:
    """In the cache, or for this process alone where the cache is read-only."""
    folder = folder or cache_folder() / "prepared"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return folder
    except OSError:
        return Path(_temporary().name)


@cache
def _temporary() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="capsule-")


def _name(kind: str, sources: Iterable[Path]) -> str:
    """Without the path, which differs inside a container, and without reading gigabytes."""
    digest = hashlib.sha256(kind.encode())
    for path in sources:
        with path.open("rb") as stream:
            state = os.fstat(stream.fileno())
            digest.update(f"{state.st_size} {state.st_mtime_ns}".encode() + stream.read(_ENDS))
            stream.seek(max(stream.tell(), state.st_size - _ENDS))
            digest.update(stream.read())
    return digest.hexdigest()[:32]


def _sizes(folder: Path) -> str:
    files = sorted(path for path in folder.rglob("*") if path.is_file() and path.name != _SIZES)
    return json.dumps({str(path.relative_to(folder)): path.stat().st_size for path in files})


def _is_whole(folder: Path) -> bool:
    record = folder / _SIZES
    return record.is_file() and record.read_text(encoding="utf-8") == _sizes(folder)
