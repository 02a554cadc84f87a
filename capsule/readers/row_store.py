"""Regrouping a matrix's entries by cell, on disk, for the formats that store no row on its own."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from capsule.arrays import Ints
from capsule.files import check_room
from capsule.progress import note, progress
from capsule.readers.matrices import Matrix, RowMajor
from capsule.readers.prepared import prepared
from capsule.readers.vectors import FileVector

Entries = tuple[Ints, Ints, np.ndarray]  # cells, genes and values

_ENTRY = np.dtype([("cell", "<i4"), ("gene", "<i4"), ("value", "<f4")])
_ENTRIES_A_BUCKET = 4_000_000
_ENTRIES_WORTH_A_NOTE = 50_000_000


def column_type(genes: int) -> np.dtype[np.integer]:
    return np.dtype("<u2" if genes <= 1 << 16 else "<i4")


def stored_by_row(
    origin: str,
    files: Iterable[Path],
    key: str,
    shape: tuple[int, int],
    count: int,
    entries: Callable[[], Iterable[Entries]],
) -> Matrix:
    """`entries` yields the `count` entries in any order. `files` and `key` identify the matrix."""

    def build(folder: Path) -> None:
        check_room(folder, count * _ENTRY.itemsize, f"Sorting {origin} by cell", "CAPSULE_CACHE")
        if count > _ENTRIES_WORTH_A_NOTE:
            note(f"Sorting the {count:,} entries of {origin} by cell, once, into {folder}")
        buckets = [folder / f"bucket-{n}" for n in range(1 + count // _ENTRIES_A_BUCKET)]
        with progress(f"Sorting {origin}", count) as advance:
            for part in entries():
                _scatter(part, buckets)
                advance(0.8 * len(part[0]))
            ranges = _gather(buckets, shape, folder, lambda done: advance(0.2 * done))
        np.save(folder / "ranges.npy", ranges)

    folder = prepared(f"rows of {key} as {shape}", files, build)
    starts, stops = np.load(folder / "ranges.npy")
    columns = FileVector.flat(folder / "columns", column_type(shape[1]), count)
    return RowMajor(shape, starts, stops, columns, FileVector.flat(folder / "values", "<f4", count))


def _scatter(part: Entries, buckets: list[Path]) -> None:
    """Cells are dealt out in turn, so the buckets fill evenly however the full cells cluster."""
    records = np.empty(len(part[0]), _ENTRY)
    records["cell"], bucket = np.divmod(part[0], len(buckets))
    records["gene"], records["value"] = part[1:]
    records = records.take(np.argsort(bucket.astype(column_type(len(buckets))), kind="stable"))
    cuts = np.bincount(bucket, minlength=len(buckets)).cumsum()[:-1]
    for path, share in zip(buckets, np.split(records, cuts), strict=True):
        with path.open("ab") as stream:
            stream.write(share.data)


def _gather(
    buckets: list[Path], shape: tuple[int, int], folder: Path, advance: Callable[[int], None]
) -> Ints:
    ranges, written = np.zeros((2, shape[0]), np.int64), 0
    with (folder / "columns").open("wb") as columns, (folder / "values").open("wb") as values:
        for first, path in enumerate(buckets):
            if not path.exists():
                continue
            records, theirs = np.fromfile(path, _ENTRY), ranges[:, first :: len(buckets)]
            path.unlink()
            entries = records["value"], (records["cell"], records["gene"])
            rows = csr_array(entries, (theirs.shape[1], shape[1]))
            offsets = rows.indptr.astype(np.int64) + written
            theirs[:], written = (offsets[:-1], offsets[1:]), written + rows.nnz
            columns.write(rows.indices.astype(column_type(shape[1])).data)
            values.write(np.ascontiguousarray(rows.data).data)
            advance(len(records))
    return ranges
