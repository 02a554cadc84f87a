"""A sample's counts, kept between the many passes that arms make over them."""

import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from capsule.arrays import Ints
from capsule.cohorts.counts import BLOCK_CELLS, Counts
from capsule.files import free_bytes, remove_leftovers, scratch_beside
from capsule.progress import note, progress
from capsule.readers.matrices import Matrix, RowMajor
from capsule.readers.prepared import writable_folder
from capsule.readers.row_store import column_type
from capsule.readers.vectors import FileVector
from capsule.tasks import Lasting
from capsule.wording import in_bytes

KEPT_BYTES = 1 << 30
_PROBED_CELLS = 256
_SPARE_ROOM = 1.25  # times the estimate
_VALUE = np.dtype("<u2")


class SampledCounts(Lasting):
    """In memory if they fit `kept_bytes`, else in a scratch file, else read again for each pass."""

    def __init__(self, name: str, counts: Counts, rows: Ints, kept_bytes: int) -> None:
        self._counts, self._rows, self._blocks = counts, rows, dict[int, csr_array]()
        self.genes = counts.genes
        self._copy: Matrix | None = None
        self._copied_whole = np.zeros(len(rows), bool)  # false for a cell with a count over 65,535
        self._fits = 8 * len(rows) * len(counts.genes.names) <= kept_bytes
        if self._fits:
            return
        probed = counts.read(rows[:: max(1, len(rows) // _PROBED_CELLS)])
        entries = probed.nnz / probed.shape[0] * len(rows)
        self._fits = 8 * entries <= kept_bytes
        size = entries * (_VALUE.itemsize + column_type(probed.shape[1]).itemsize)
        if self._fits:
            return
        remove_leftovers(writable_folder())
        if _SPARE_ROOM * size < free_bytes(writable_folder()):
            self._copy = self._copied(name)
        else:
            note(
                f"{name} is read again for every pass, which is slow. With CAPSULE_CACHE on a disk "
                f"that has {in_bytes(_SPARE_ROOM * size)} free, it would be read once."
            )

    def __getstate__(self) -> dict[str, Any]:
        """A worker reads for itself: the atlas, or the scratch file."""
        return vars(self) | {"_blocks": {}}

    def read(self, positions: Ints) -> Iterator[tuple[Ints, csr_array]]:
        """Yield the rising `positions` in runs, each with its counts, which must not be changed."""
        numbers, starts = np.unique(positions // BLOCK_CELLS, return_index=True)
        for number, run in zip(numbers.tolist(), np.split(positions, starts[1:]), strict=False):
            if not self._fits:
                copy = self._copy if self._copied_whole[run].all() else None
                yield run, copy.read(run) if copy else self._counts.read(self._rows[run])
                continue
            if number not in self._blocks:
                rows = self._rows[number * BLOCK_CELLS :][:BLOCK_CELLS]
                self._blocks[number] = self._counts.read(rows)
            block = self._blocks[number]
            yield run, block if len(run) == block.shape[0] else block[run % BLOCK_CELLS]

    def _copied(self, name: str) -> Matrix:
        """One pass in the file's own order inflates and sorts everything once."""
        shape = len(self._rows), len(self._counts.genes.names)
        kind, (starts, stops), written = column_type(shape[1]), np.zeros((2, shape[0]), int), 0
        paths = [scratch_beside(writable_folder() / part) for part in ("columns", "values")]
        for path in paths:
            weakref.finalize(self, path.unlink, missing_ok=True)
        with (
            progress(f"Copying the sample of {name}", shape[0]) as advance,
            paths[0].open("wb") as columns,
            paths[1].open("wb") as values,
        ):
            for places, piece in self._counts.pieces(self._rows):
                offsets = piece.indptr.astype(int) + written
                starts[places], stops[places], written = offsets[:-1], offsets[1:], offsets[-1]
                columns.write(piece.indices.astype(kind).data)
                values.write(piece.data.astype(_VALUE).data)
                too_large = np.flatnonzero(piece.data > np.iinfo(_VALUE).max)
                self._copied_whole[places] = True
                self._copied_whole[
                    places[np.searchsorted(piece.indptr, too_large, "right") - 1]
                ] = False
                advance(len(places))
        vectors = map(FileVector.flat, paths, (kind, _VALUE), (written, written))
        return RowMajor(shape, starts, stops, *vectors)
