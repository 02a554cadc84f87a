"""Cell embeddings on disk, keyed by content: a folder a model, and a key a token sequence."""

import errno
import hashlib
import os
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from capsule.arrays import Bools, Floats, Ints
from capsule.errors import InputError
from capsule.files import mark_used, remove_leftovers, written_whole
from capsule.locations import LABEL, embeddings_folder
from capsule.progress import note

Keys = NDArray[np.bytes_]


def keys_of(cells: Sequence[Ints]) -> Keys:
    return np.array([hashlib.sha256(cell.data).hexdigest()[:32] for cell in cells], "S32")


class _Index(NamedTuple):
    keys: Keys  # sorted
    places: Ints  # each key's shard and row

    def find(self, keys: Keys) -> tuple[Bools, Ints]:
        nearest = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return self.keys[nearest] == keys, self.places[nearest]


class EmbeddingCache:
    """Shards are written whole and never changed, so runs and workers can share a folder."""

    def __init__(self, fingerprint: str, label: str) -> None:
        self.folder, self._label, self._warned = embeddings_folder() / fingerprint, label, False
        self._shards: list[str] = []
        self._checked: dict[str, tuple[int, tuple[int, int]]] = {}  # its vectors' offset and shape
        self._indexes: list[_Index] = []  # each under half the last, so a key is sorted few times
        remove_leftovers(self.folder)
        mark_used(self.folder)

    def has(self, keys: Keys) -> Bools:
        self._index_new_shards()
        return sum((one.find(keys)[0] for one in self._indexes), np.zeros(len(keys), bool))

    def fill(self, keys: Keys, vectors: Floats) -> Bools:
        """Copy what is cached into `vectors`, and mark those rows."""
        self._index_new_shards()
        found = np.zeros(len(keys), bool)
        for index in self._indexes:
            listed, places = index.find(keys)
            shards, rows = places.T
            for shard in np.unique(shards[listed & ~found]):
                if (stored := self._vectors(self._shards[shard], vectors.shape[1])) is not None:
                    wanted = listed & ~found & (shards == shard)
                    vectors[wanted], found[wanted] = stored[rows[wanted]], True
        return found

    def _vectors(self, name: str, width: int) -> Floats | None:
        """Checked whole at its first use. After that only the rows that are wanted are read."""
        with suppress(OSError, ValueError, zipfile.BadZipFile):
            if name in self._checked:
                return np.memmap(self.folder / name, np.float32, "r", *self._checked[name])
            if (stored := _read(self.folder / name, "vectors")) is not None:
                with zipfile.ZipFile(self.folder / name) as shard:  # its vectors come last
                    self._checked[name] = shard.start_dir - stored.nbytes, (len(stored), width)
            return stored
        return None

    def add(self, keys: Keys, vectors: Floats) -> None:
        name = hashlib.sha256(keys.tobytes()).hexdigest()[:32]
        try:
            with written_whole(self.folder / f"{name}.npz") as scratch, scratch.open("wb") as file:
                np.savez(file, keys=keys, vectors=vectors)
            if not (self.folder / LABEL).exists():
                with written_whole(self.folder / LABEL) as scratch:
                    scratch.write_text(self._label, encoding="utf-8")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise InputError(
                    f"The disk that holds {self.folder} is full. Make room ('capsule cache' shows "
                    "what is there) or point CAPSULE_CACHE at a larger one, and run again. What "
                    "is finished is kept."
                ) from error
            if not self._warned:
                note(
                    f"Embeddings are not being cached: {self.folder}: {error.strerror}. To keep "
                    "them, set CAPSULE_CACHE to a writable folder."
                )
            self._warned = True

    def _index_new_shards(self) -> None:
        names: set[str] = set()
        with suppress(OSError):
            names = {name for name in os.listdir(self.folder) if name.endswith(".npz")}  # noqa: PTH208
        parts: list[_Index] = []
        for name in sorted(names.difference(self._shards)):
            if (keys := _read(self.folder / name, "keys")) is not None and len(keys):
                shard = np.full(len(keys), len(self._shards))
                parts.append(_Index(keys, np.c_[shard, range(len(keys))].astype(np.int32)))
                self._shards.append(name)
        count = sum(len(part.keys) for part in parts)
        while self._indexes and len(self._indexes[-1].keys) <= 2 * count:
            parts.insert(0, self._indexes.pop())
            count += len(parts[0].keys)
        if parts:
            keys, places = map(np.concatenate, zip(*parts, strict=True))
            order = np.argsort(keys, kind="stable")
            self._indexes.append(_Index(keys[order], places[order]))


def _read(path: Path, member: str) -> np.ndarray | None:
    """None for a shard that cannot be read or fails its checksum. Its cells are embedded again."""
    try:
        with path.open("rb") as file, np.load(file) as shard:
            return np.asarray(shard[member])
    except (OSError, MemoryError):
        pass
    except Exception:  # zip, zlib and NumPy's header share no narrower base class
        note(f"{path} is damaged, so its cells are embedded again")
        with suppress(OSError):
            path.unlink()
    return None
