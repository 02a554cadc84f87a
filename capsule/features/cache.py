"""Cell embeddings on disk, keyed by content: a folder a model, and a key a token sequence."""

import hashlib
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from capsule.arrays import Bools, Floats, Ints
from capsule.files import written_whole
from capsule.progress import note

Keys = NDArray[np.bytes_]


def keys_of(cells: Sequence[Ints]) -> Keys:
    return np.array([hashlib.sha256(cell.data).hexdigest()[:32] for cell in cells], "S32")


class EmbeddingCache:
    """Shards are written whole and never changed, so runs can share a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._warned = folder, False
        self._shards: list[Path] = []
        self._keys = np.empty(0, "S32")  # sorted
        self._places = np.empty((0, 2), np.intp)  # each key's shard and row

    def has(self, keys: Keys) -> Bools:
        self._index_new_shards()
        return np.isin(keys, self._keys)

    def fill(self, keys: Keys, vectors: Floats) -> Bools:
        """Copy what is cached into `vectors`, and mark those rows."""
        self._index_new_shards()
        found = np.zeros(len(keys), bool)
        if not len(self._keys):
            return found
        nearest = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        shards, rows = self._places[nearest].T
        listed = self._keys[nearest] == keys
        for shard in np.unique(shards[listed]):
            if (stored := _read(self._shards[shard], "vectors")) is not None:
                wanted = listed & (shards == shard)
                vectors[wanted], found[wanted] = stored[rows[wanted]], True
        return found

    def add(self, keys: Keys, vectors: Floats) -> None:
        name = hashlib.sha256(keys.tobytes()).hexdigest()[:32]
        try:
            with written_whole(self.folder / f"{name}.npz") as scratch, scratch.open("wb") as file:
                np.savez(file, keys=keys, vectors=vectors)
        except OSError as error:
            if not self._warned:
                note(
                    f"Embeddings are not being cached: {self.folder}: {error.strerror}. To keep "
                    "them, set CAPSULE_CACHE to a writable folder with free space."
                )
            self._warned = True

    def _index_new_shards(self) -> None:
        keys, places = [self._keys], [self._places]
        for path in sorted(set(self.folder.glob("*.npz")) - set(self._shards)):
            if (stored := _read(path, "keys")) is not None:
                keys.append(stored)
                places.append(np.c_[np.full(len(stored), len(self._shards)), range(len(stored))])
                self._shards.append(path)
        if len(keys) > 1:
            merged = np.concatenate(keys)
            order = np.argsort(merged, kind="stable")
            self._keys, self._places = merged[order], np.concatenate(places)[order]


def _read(path: Path, member: str) -> np.ndarray | None:
    """None for a shard that cannot be read or fails its checksum. Its cells are embedded again."""
    try:
        with path.open("rb") as file, np.load(file) as shard:
            return np.asarray(shard[member])
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError):
        with suppress(OSError):
            path.unlink()
    except OSError:
        pass
    return None
