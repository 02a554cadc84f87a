"""`capsule cache`: what the cache holds, and removing what is not wanted."""

import re
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from capsule.errors import InputError, listed
from capsule.files import remove_leftovers
from capsule.locations import LABEL, cache_folder
from capsule.models.training.record import UNFINISHED, TrainingRecord

# Only these are ever touched, since CAPSULE_CACHE may name a folder that holds other things too.
_KINDS = {
    "embeddings": "[0-9a-f]{32}",
    "tuned": f"[0-9a-f]{{16}}({re.escape(UNFINISHED)})?",
    "prepared": "[0-9a-f]{32}",
    "models": "Geneformer|scGPT-human",
}
_WHAT = {"prepared": "unpacked or sorted counts", "models": "downloaded weights and dictionaries"}


@dataclass(frozen=True)
class CacheEntry:
    name: str  # as KIND:KEY
    holds: str
    bytes: int
    idle_days: float
    removed: bool


def cache(*, prune: float | None = None, remove: Sequence[str] = ()) -> list[CacheEntry]:
    """Every entry. Those named in `remove`, and those idle for `prune` days, are removed.

    A name may be a whole kind. Pruning spares downloaded weights, which someone may have staged.
    """
    folders = {f"{path.parent.name}:{path.name}": path for path in _folders()}
    if unknown := set(remove) - folders.keys() - _KINDS.keys():
        raise InputError(
            f"{cache_folder()} has no entry {listed(sorted(unknown))}, so nothing was removed. "
            f"Name one that 'capsule cache' lists, or one of: {', '.join(_KINDS)}."
        )
    if prune is not None and not prune >= 0:
        raise InputError(f"The days to prune by must be 0 or more, not {prune}.")
    entries = []
    for name, path in folders.items():
        kind, idle = path.parent.name, max(0, time.time() - path.stat().st_mtime) / 86_400
        stale = prune is not None and idle >= prune and kind != "models"
        entry = CacheEntry(
            name, _holds(path), _bytes(path), idle, stale or bool({name, kind} & {*remove})
        )
        entries.append(entry)
        if entry.removed:
            shutil.rmtree(path)
        elif prune is not None:
            remove_leftovers(path)
    if prune is not None:
        remove_leftovers(cache_folder() / "prepared")
    return entries


def _folders() -> Iterator[Path]:
    for kind, pattern in _KINDS.items():
        for path in sorted((cache_folder() / kind).glob("*")):
            if re.fullmatch(pattern, path.name) and path.is_dir() and not path.is_symlink():
                yield path


def _holds(path: Path) -> str:
    if path.suffix == UNFINISHED:
        return "a training that can be resumed"
    with suppress(OSError, InputError):
        if path.parent.name == "tuned":
            return TrainingRecord.read(path).origin
        return (path / LABEL).read_text(encoding="utf-8", errors="replace")
    return _WHAT.get(path.parent.name, "")


def _bytes(folder: Path) -> int:
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):  # a run may be writing here
            total += path.lstat().st_size * path.is_file()
    return total
