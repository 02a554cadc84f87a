"""A CSR or CSC matrix in an HDF5 or zarr group."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from capsule.readers.matrices import Deferred, Matrix, RowMajor, checked_offsets
from capsule.readers.row_store import Entries, stored_by_row
from capsule.readers.vectors import open_hdf5, vector_of

_ENTRIES_A_READ = 4_000_000
_PROBES, _VALUES_A_PROBE = 16, 4_096


@contextmanager
def open_store(path: Path) -> Iterator[Any]:
    """The root group of an HDF5 file, or of a zarr folder."""
    if path.is_dir():
        import zarr  # takes a quarter of a second

        yield zarr.open_group(path, mode="r", use_consolidated=False)
    else:
        with open_hdf5(path) as file:
            yield file


def compressed_matrix(
    origin: str, path: Path, key: str, shape: tuple[int, int], *, by_row: bool
) -> Matrix:
    """Nothing under `key` is read until the matrix is used."""

    def probe() -> np.ndarray:
        with open_store(path) as store:
            values = store[key]["data"]
            starts = np.unique(np.linspace(0, values.shape[0], _PROBES, False).astype(int))
            return np.concatenate([values[s : s + _VALUES_A_PROBE] for s in starts.tolist()])

    def make() -> Matrix:
        with open_store(path) as store:
            group = store[key]
            count = min(group[name].shape[0] for name in ("data", "indices"))
            offsets = checked_offsets(group["indptr"][:], shape[0 if by_row else 1], count)
            if by_row:
                vectors = vector_of(group["indices"]), vector_of(group["data"])
                return RowMajor(shape, offsets[:-1], offsets[1:], *vectors)
            files = sorted(p for p in (path / key).rglob("*") if p.is_file()) or [path]
            entries = _by_column(group, offsets)
            return stored_by_row(origin, files, key, shape, int(offsets[-1]), entries)

    return Deferred(shape, make, probe)


def _by_column(group: Any, offsets: np.ndarray) -> Callable[[], Iterator[Entries]]:
    def entries() -> Iterator[Entries]:
        for start in range(0, offsets[-1], _ENTRIES_A_READ):
            stop = min(start + _ENTRIES_A_READ, int(offsets[-1]))
            genes = np.arange(len(offsets) - 1).repeat(np.diff(offsets.clip(start, stop)))
            yield group["indices"][start:stop], genes, group["data"][start:stop]

    return entries
