"""Control arms: what a classifier reaches without any representation of single cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg.blas import dgemm, dsyrk

from capsule.arrays import Bools, Floats
from capsule.cohorts.covariates import Covariate
from capsule.cohorts.selection import Selection
from capsule.features.components import leading_axes
from capsule.features.variable_genes import variable_genes
from capsule.plans.analysis import BaselinePlan


@dataclass(frozen=True)
class Covariates:
    """A missing number takes the training donors' mean, and a column of its own marks it."""

    name: str
    covariates: Sequence[Covariate]

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        parts = [found.shares for found in self.covariates if found.shares is not None]
        for numbers in (found.numbers for found in self.covariates if found.numbers is not None):
            parts += [numbers, numbers.isna()] if numbers.hasnans else [numbers]
        values = np.column_stack([part.to_numpy(float) for part in parts])
        if (known := ~np.isnan(values)).all():
            return values[None]
        means = training @ np.nan_to_num(values) / np.maximum(training @ known.astype(float), 1)
        return np.where(known, values, means[:, None])


class Depth:
    """The mean log of a cell's counts, and of its detected genes."""

    name = "depth"

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        sums = np.zeros((len(cells.donors), 2))
        for run, counts in cells.cohort.read(cells.positions):
            sizes = np.c_[counts.sum(axis=1, dtype=float), np.diff(counts.indptr)]
            sums += cells.sum_by_donor(run, np.log(sizes))
        means: Floats = sums / cells.cells_a_donor[:, None]
        return means[None]


class Composition:
    """The square root of each cell type's share, which evens out their sampling noise."""

    name = "composition"

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        shares = pd.crosstab(cells.cells["donor"], cells.cells["cell_type"], normalize="index")
        return np.asarray(np.sqrt(shares))[None]


@dataclass(frozen=True)
class Pseudobulk:
    """The baseline's steps, with each donor's summed counts in the place of a cell."""

    plan: BaselinePlan
    name = "pseudobulk"

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        cpm = np.zeros((len(cells.donors), len(cells.cohort.genes.names)))
        for run, counts in cells.cohort.read(cells.positions):
            cpm += cells.sum_by_donor(run, counts)
        cpm *= 1e6 / cpm.sum(axis=1, keepdims=True)
        logs, sums, squares = np.log1p(cpm), training @ cpm, training @ cpm**2
        # The trailing components of so few rows fit the training donors and miss the held-out one.
        components = max(1, min(self.plan.components, (len(cpm) - 1) // 3))
        features = np.empty((*training.shape, components), np.float32)
        for fold, inside in enumerate(training):
            genes = variable_genes(sums[fold], squares[fold], inside.sum(), self.plan.genes)
            features[fold] = _components(logs[:, genes], inside, components) if genes.any() else 0
        return features


def _components(values: Floats, inside: Bools, count: int) -> Floats:
    """Principal components, from the donors' own small scatter matrix."""
    values = values - values[inside].mean(axis=0)
    # SciPy's BLAS, as in the eigensolver: NumPy has its own, whose threads would spin on.
    scatter = dsyrk(1, values[inside]).astype(np.float32, order="F")
    axes = dgemm(1, values[inside], leading_axes(scatter, count, inside.sum()), trans_a=True)
    return np.asarray(dgemm(1, values, axes / np.linalg.norm(axes, axis=0).clip(min=1e-30)))
