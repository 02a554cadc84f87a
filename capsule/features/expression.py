"""Cells as log counts a million, and the sums over them that the baseline is fitted from."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.selection import Cells
from capsule.progress import Advance, unseen
from capsule.tasks import Pool

_CELLS_A_SUM = 32


@dataclass(frozen=True)
class LogCells:
    cells: Cells
    columns: Ints | None  # the genes that count, if not all

    @property
    def genes(self) -> int:
        return len(self.cells.counts.genes.names if self.columns is None else self.columns)

    def of_donors(self, donors: Bools) -> "LogCells":
        return replace(self, cells=self.cells[donors[self.cells.donor_of]])

    def scaled(self) -> Iterator[tuple[csr_array, Floats]]:
        """Blocks of counts, with what takes each cell's to a million."""
        for counts in self.cells.read():
            counts = counts if self.columns is None else counts[:, self.columns]
            yield counts, 1e6 / np.maximum(counts.sum(axis=1), 1, dtype=float)

    def blocks(self, genes: Ints) -> Iterator[Floats]:
        """Dense, in float32."""
        for counts, scale in self.scaled():
            chosen = counts[:, genes]
            logs = np.log1p(chosen.data * scale.repeat(np.diff(chosen.indptr)))
            chosen.data = logs.astype(np.float32)
            yield chosen.toarray()


class Expression:
    """Each donor's sums of counts a million, of their squares and of their logs."""

    def __init__(self, cells: Cells, columns: Ints | None, pool: Pool) -> None:
        self.logs, self.cells, self._pool = (
            LogCells(cells, columns),
            np.bincount(cells.donor_of),
            pool,
        )
        self._parts = [LogCells(cells[part], columns) for part in pool.shares(len(cells))]
        moments = np.zeros((3, len(self.cells), self.logs.genes))
        for part, found in zip(self._parts, pool.map(_moments, self._parts, unseen), strict=True):
            moments[:, part.cells.donor_of[0] : part.cells.donor_of[-1] + 1] += found
        self.sums, self.squares, self.log_sums = moments
        self.log_means = self.log_sums / self.cells[:, None]

    def scatter(self, genes: Ints, origin: Floats) -> Floats:
        return np.asarray(
            sum(self._pool.map(partial(_scatter, genes, origin), self._parts, unseen))
        )


def _moments(logs: LogCells, advance: Advance) -> Floats:
    """A few cells of one donor at a time, which keeps the temporaries in the CPU's cache."""
    waiting = logs.cells.donor_of - logs.cells.donor_of[0]
    moments = np.zeros((3, waiting[-1] + 1, logs.genes))
    for counts, scale in logs.scaled():
        (donors, waiting), lengths = np.split(waiting, [len(scale)]), np.diff(counts.indptr)
        cuts = {len(donors), *np.flatnonzero(np.diff(donors)) + 1}
        for start, stop in pairwise(sorted(cuts.union(range(0, len(donors), _CELLS_A_SUM)))):
            entries = slice(counts.indptr[start], counts.indptr[stop])
            genes = counts.indices[entries].astype(np.intp)
            cpm = counts.data[entries] * scale[start:stop].repeat(lengths[start:stop])
            for totals, values in zip(moments, (cpm, cpm * cpm, np.log(cpm + 1)), strict=True):
                totals[donors[start]] += np.bincount(genes, values, logs.genes)
    return moments


def _scatter(genes: Ints, origin: Floats, logs: LogCells, advance: Advance) -> Floats:
    """Each block's product is in float32, at twice the speed; their sum is not."""
    total = np.zeros((len(genes), len(genes)))
    for block in logs.blocks(genes):
        block -= origin
        total += block.T @ block
    return total
