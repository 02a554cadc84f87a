"""The baseline: log counts a million, variable genes, principal components, the mean a donor.

Genes and components are fitted afresh in every fold, but not from the cells. Gene moments add up
over donors, and so does the scatter matrix over the genes that any fold selects, so a fold costs
one subtraction and one eigenproblem.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.linalg.blas import dgemm, ssyr, ssyrk
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.choices import BASELINE
from capsule.cohorts.selection import Selection
from capsule.errors import InputError
from capsule.features.components import leading_axes
from capsule.features.variable_genes import variable_genes
from capsule.genes import Genes, common_genes
from capsule.plans.schema import BaselinePlan
from capsule.progress import progress

_CELLS_A_SUM = 32
_FEWEST_COMMON = 0.1  # of the shorter gene list


class _Expression:
    """Selected cells as counts a million over the genes in `columns`, with their donor sums."""

    def __init__(self, selection: Selection, columns: Ints | None = None) -> None:
        self.selection, self.columns, cohort = selection, columns, selection.cohort
        self.positions, self.cells = selection.positions, selection.cells_a_donor
        genes = len(cohort.genes.names if columns is None else columns)
        self.sums, self.squares, self.log_sums = np.zeros((3, len(self.cells), genes))
        self._scale = np.zeros(len(cohort.cells))  # from counts to counts a million
        for run, counts in cohort.read(self.positions):
            counts = counts if columns is None else counts[:, columns]
            self._scale[run] = 1e6 / np.maximum(counts.sum(axis=1), 1, dtype=float)
            self._add_moments(run, counts)
        self.log_means = self.log_sums / self.cells[:, None]

    def _add_moments(self, run: Ints, counts: csr_array) -> None:
        """A few cells of one donor at a time, which keeps the temporaries in the CPU's cache."""
        donors, lengths = self.selection.donor_of(run), np.diff(counts.indptr)
        cuts = {
            0,
            len(run),
            *np.flatnonzero(np.diff(donors)) + 1,
            *range(0, len(run), _CELLS_A_SUM),
        }
        for start, stop in pairwise(sorted(cuts)):
            entries = slice(counts.indptr[start], counts.indptr[stop])
            genes = counts.indices[entries].astype(np.intp)
            cpm = counts.data[entries] * self._scale[run[start:stop]].repeat(lengths[start:stop])
            moments = (self.sums, cpm), (self.squares, cpm * cpm), (self.log_sums, np.log(cpm + 1))
            for totals, values in moments:
                totals[donors[start]] += np.bincount(genes, values, counts.shape[1])

    def project(self, genes: Ints, centre: Floats, axes: Floats) -> Floats:
        # SciPy's BLAS, as in the eigensolver: NumPy has its own, whose threads would spin on.
        return np.asarray(dgemm(1, self.log_means[:, genes] - centre, axes))

    def log_cells(self, donors: Bools, genes: Ints) -> Iterator[Floats]:
        """Dense blocks of these donors' cells."""
        columns = genes if self.columns is None else self.columns[genes]
        positions = self.positions[np.repeat(donors, self.cells)]
        for run, counts in self.selection.cohort.read(positions):
            chosen = counts[:, columns]
            chosen.data = np.log1p(chosen.data * self._scale[run].repeat(np.diff(chosen.indptr)))
            yield chosen.toarray()


class Baseline:
    name = BASELINE

    def __init__(self, plan: BaselinePlan) -> None:
        self.plan = plan

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        expression = _Expression(cells)
        features = np.empty((*training.shape, self.plan.components), np.float32)
        with progress(f"Fitting the baseline ({cells.name})", len(training)) as advance:
            for fold, (genes, centre, axes) in enumerate(self._fit(expression, training)):
                features[fold] = expression.project(genes, centre, axes)
                advance(1)
        return features

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        first, second = source.cohort, target.cohort
        ours, theirs = shared_columns(first.name, first.genes, second.name, second.genes)
        fitted, applied = _Expression(source, ours), _Expression(target, theirs)
        fit = next(self._fit(fitted, np.ones((1, len(source.donors)), bool)))
        return fitted.project(*fit), applied.project(*fit)

    def cell_vectors(self, cells: Selection) -> Floats:
        expression, everyone = _Expression(cells), np.ones(len(cells.donors), bool)
        genes, centre, axes = next(self._fit(expression, everyone[None]))
        return np.vstack(
            [(block - centre) @ axes for block in expression.log_cells(everyone, genes)]
        )

    def _fit(self, data: _Expression, training: Bools) -> Iterator[tuple[Ints, Floats, Floats]]:
        """Yield each fold's genes, their means over its training cells, and its axes."""
        cells = training @ data.cells
        chosen = np.array(
            [
                variable_genes(fold @ data.sums, fold @ data.squares, count, self.plan.genes)
                for fold, count in zip(training, cells, strict=True)
            ]
        )
        union = np.flatnonzero(chosen.any(axis=0))
        # Any origin gives the same result; one near every fold's mean lets float32 hold it.
        origin = data.log_sums.sum(axis=0) / data.cells.sum()
        total = np.zeros((len(union), len(union)))
        for block in data.log_cells(np.ones(len(data.cells), bool), union):
            block -= origin[union]
            total += block.T @ block
        total = total.astype(np.float32)

        for fold, count, selected in zip(training, cells, chosen, strict=True):
            genes, inside = np.flatnonzero(selected), np.flatnonzero(selected[union])
            centre = data.log_sums[:, genes].sum(axis=0, where=fold[:, None]) / count
            scatter = total.take(inside, axis=0).take(inside, axis=1).T
            if len(genes):
                for block in data.log_cells(~fold, genes):
                    scatter = ssyrk(-1, (block - origin[genes]).T, 1, scatter, overwrite_c=True)
                scatter = ssyr(-count, centre - origin[genes], a=scatter, overwrite_a=True)
            yield genes, centre, leading_axes(scatter, self.plan.components, count)


def shared_columns(name: str, genes: Genes, other_name: str, other: Genes) -> tuple[Ints, Ints]:
    ours, theirs = common_genes(genes, other)
    if len(ours) < _FEWEST_COMMON * min(len(genes.names), len(other.names)):
        raise InputError(
            f"The cohorts '{name}' and '{other_name}' share only {len(ours):,} genes: one "
            f"has names like '{genes.names[0]}', the other like '{other.names[0]}'. "
            "Set each cohort's 'genes' to a column of var with the same kind of name."
        )
    return ours, theirs
