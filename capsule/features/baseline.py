"""The baseline: log counts a million, variable genes, principal components, the mean a donor.

Genes and components are fitted afresh in every fold, but not from the cells. Gene moments add up
over donors, and so does the scatter matrix over the genes that any fold selects, so a fold costs
one subtraction and one eigenproblem.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dgemm, ssyr, ssyrk

from capsule.arrays import Bools, Floats, Ints
from capsule.choices import BASELINE
from capsule.cohorts.selection import Cells, Selection
from capsule.errors import InputError
from capsule.features.components import leading_axes
from capsule.features.expression import Expression, LogCells
from capsule.features.variable_genes import variable_genes
from capsule.genes import Genes, common_genes
from capsule.plans.analysis import BaselinePlan
from capsule.progress import Advance, progress, unseen
from capsule.stats.threads import side_by_side
from capsule.tasks import HERE, Pool

_FOLDS_A_TASK = 16
_FEWEST_COMMON = 0.1  # of the shorter gene list


class _Fit(NamedTuple):
    genes: Ints
    centre: Floats
    axes: Floats

    def of_donors(self, data: Expression) -> Floats:
        # SciPy's BLAS, as in the eigensolver: NumPy has its own, whose threads would spin on.
        return np.asarray(dgemm(1, data.log_means[:, self.genes] - self.centre, self.axes))

    def of_cells(self, logs: LogCells) -> Floats:
        return np.vstack([(block - self.centre) @ self.axes for block in logs.blocks(self.genes)])


class _Fold(NamedTuple):
    genes: Ints
    centre: Floats
    cells: int
    held_out: LogCells


@dataclass(frozen=True)
class _Scatter:
    """Over every cell, and every gene that some fold selects."""

    genes: Ints
    origin: Floats
    total: Floats
    components: int

    def fit(self, folds: Sequence[_Fold], advance: Advance) -> list[_Fit]:
        return list(side_by_side(partial(self._fit, advance), folds))

    def _fit(self, advance: Advance, fold: _Fold) -> _Fit:
        inside = np.searchsorted(self.genes, fold.genes)
        scatter, origin = self.total.take(inside, 0).take(inside, 1).T, self.origin[fold.genes]
        if len(inside):
            for block in fold.held_out.blocks(fold.genes):
                scatter = ssyrk(-1, (block - origin).T, 1, scatter, overwrite_c=True)
            scatter = ssyr(-fold.cells, fold.centre - origin, a=scatter, overwrite_a=True)
        axes = leading_axes(scatter, self.components, fold.cells)
        advance(1)
        return _Fit(fold.genes, fold.centre, axes)


class Baseline:
    name = BASELINE

    def __init__(self, plan: BaselinePlan, pool: Pool = HERE) -> None:
        self.plan, self._pool = plan, pool

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        features = np.empty((*training.shape, self.plan.components), np.float32)
        with progress(f"Fitting the baseline ({cells.name})", len(training)) as advance:
            data = Expression(cells.light, None, self._pool)
            for fold, fit in enumerate(self._fit(data, training, advance)):
                features[fold] = fit.of_donors(data)
        return features

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        first, second = source.cohort, target.cohort
        ours, theirs = shared_columns(first.name, first.genes, second.name, second.genes)
        fit = self._fit_to_all(fitted := Expression(source.light, ours, self._pool))
        return fit.of_donors(fitted), fit.of_donors(Expression(target.light, theirs, self._pool))

    def cell_vectors(self, cells: Selection) -> Floats:
        return self.fitted_cell_vectors(cells.light, [cells.light])[0]

    def fitted_cell_vectors(self, fitted_on: Cells, sets: Sequence[Cells]) -> list[Floats]:
        fit = self._fit_to_all(Expression(fitted_on, None, self._pool))
        return [fit.of_cells(LogCells(cells, None)) for cells in sets]

    def _fit_to_all(self, data: Expression) -> _Fit:
        (fit,) = self._fit(data, np.ones((1, len(data.cells)), bool), unseen)
        return fit

    def _fit(self, data: Expression, training: Bools, advance: Advance) -> Iterator[_Fit]:
        folds = []
        for fold, count in zip(training, (training @ data.cells).tolist(), strict=True):
            chosen = variable_genes(fold @ data.sums, fold @ data.squares, count, self.plan.genes)
            genes = np.flatnonzero(chosen)
            centre = data.log_sums[:, genes].sum(axis=0, where=fold[:, None]) / count
            folds.append(_Fold(genes, centre, count, data.logs.of_donors(~fold)))
        union = np.unique(np.concatenate([fold.genes for fold in folds]))
        # Any origin gives the same result; one near every fold's mean lets float32 hold it.
        origin = (data.log_sums.sum(axis=0) / data.cells.sum()).astype(np.float32)
        total = data.scatter(union, origin[union]).astype(np.float32)
        scatter = _Scatter(union, origin, total, self.plan.components)
        runs = [
            folds[start : start + _FOLDS_A_TASK] for start in range(0, len(folds), _FOLDS_A_TASK)
        ]
        return chain.from_iterable(self._pool.map(scatter.fit, runs, advance))


def shared_columns(name: str, genes: Genes, other_name: str, other: Genes) -> tuple[Ints, Ints]:
    ours, theirs = common_genes(genes, other)
    if len(ours) < _FEWEST_COMMON * min(len(genes.names), len(other.names)):
        raise InputError(
            f"The cohorts '{name}' and '{other_name}' share only {len(ours):,} genes: one "
            f"has names like '{genes.names[0]}', the other like '{other.names[0]}'. "
            "Set each cohort's 'genes' to a column of var with the same kind of name."
        )
    return ours, theirs
