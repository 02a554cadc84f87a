"""The nested classifier: scaling, the penalty and the fit all come from the training donors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.designs import Design, FoldFeatures, design_of, some_folds
from capsule.stats.logistic import fit_logistic, log_loss
from capsule.stats.threads import side_by_side

_Result = TypeVar("_Result")

VALUES_A_PASS = 120_000
_DECIMALS = 10  # below this, differences are rounding, which must not rank donors or pick C
# Each rung solves, to a finer tolerance, only the penalties that could still have the lowest loss.
_RUNGS = (("float32", 0.3), ("float32", 3e-3), ("float64", 1e-7))
_FLOAT32_ERROR = 2e-5


@dataclass(frozen=True)
class Scored:
    scores: Floats  # log-odds, (folds, test donors)
    c: Floats  # (folds,)


@dataclass(frozen=True)
class NestedClassifier:
    """Methods take labels as (folds, labellings, training donors), and fit all of them at once."""

    c_grid: Sequence[float]
    inner_folds: int
    standardise: bool
    balanced: bool
    seed: int

    def cross_validate(self, features: FoldFeatures, labels: Bools, training: Bools) -> Scored:
        """Score each fold's other donors. Every row of `training` marks as many donors."""

        def work(design: Design, folds: slice) -> tuple[Floats, Floats]:
            theirs = of_training_donors(labels[None], training[folds])
            c = self.choose_c(design, theirs)
            return log_odds(design, self.fit(design, theirs, c))[:, 0], c[:, 0]

        parts = self.over_folds(work, features, training, self.inner_folds)
        return Scored(*map(np.concatenate, zip(*parts, strict=True)))

    def over_folds(
        self,
        work: Callable[[Design, slice], _Result],
        features: FoldFeatures,
        training: Bools,
        problems: int,
    ) -> Iterator[_Result]:
        """Call `work` on a few folds at a time: as many as suit `problems` fits in each."""
        values = training.shape[1] * max(problems, features.shape[2] // 4)
        step = max(1, min(VALUES_A_PASS // values, (len(training) + 1) // 2))

        def task(start: int) -> _Result:
            folds = slice(start, start + step)
            some = some_folds(features, folds, len(training[folds]))
            return work(design_of(some, training[folds], standardise=self.standardise), folds)

        return side_by_side(task, range(0, len(training), step))

    def prior_offset(self, labels: Bools) -> float:
        """What turns a score into the log-odds at this cohort's share of cases."""
        return float(np.log(labels.sum() / (~labels).sum())) if self.balanced else 0.0

    def fit(
        self,
        design: Design,
        labels: Bools,
        c: Floats,
        *,
        used: Bools | None = None,
        start: Floats | None = None,
        exact: bool = True,
    ) -> Floats:
        """Coefficients from the `used` donors. Log-odds are good to 1e-8 if `exact`, else 1e-4."""
        weights = c[..., None] * self._weights(
            labels, np.ones_like(labels) if used is None else used
        )
        signs = np.broadcast_to(1.0 - 2 * labels, weights.shape)
        shape = (*weights.shape[:2], design.train.shape[2])
        found = np.zeros(shape) if start is None else np.broadcast_to(start, shape)
        for kind, tolerance in (("float32", 1e-3), ("float64", 1e-6))[: 1 + exact]:
            arrays = (self._cast(part, kind) for part in (design.train, signs, weights, found))
            found, error = fit_logistic(*arrays, tolerance=tolerance)
        if not np.isfinite(error).all():
            raise ArithmeticError("logistic regression did not converge")
        return found

    def choose_c(self, design: Design, labels: Bools) -> Floats:
        """(folds, labellings): the C of lowest pooled inner log-loss, or the smaller in a tie."""
        grid = np.unique(np.asarray(self.c_grid, float))
        if len(grid) == 1:
            return np.full(labels.shape[:2], grid[0])
        held_out = self._inner_folds(labels)  # (folds, labellings, inner folds, donors)
        weights = self._weights(labels[:, :, None], ~held_out)
        counted = held_out * self._weights(labels, np.ones_like(labels))[:, :, None]
        signs = np.broadcast_to(1.0 - 2 * labels[:, :, None], held_out.shape)
        solved = np.zeros((len(grid), *held_out.shape[:3], design.train.shape[2]), np.float32)
        losses, errors = np.zeros((2, len(grid), *labels.shape[:2]))
        contending = np.ones(losses.shape, bool)
        for rung, (kind, tolerance) in enumerate(_RUNGS):
            train, signs, weights = (self._cast(a, kind) for a in (design.train, signs, weights))
            for index in np.flatnonzero(contending.any(axis=(1, 2))):
                folds = contending[index].any(axis=1)
                some = np.ix_(folds, contending[index].any(axis=0))
                # At first, each penalty starts from the solution for the one before.
                start = solved[index - (rung == 0)][some].astype(train.dtype)
                parts = signs[some], float(grid[index]) * weights[some], start
                flat = [part.reshape(len(part), -1, part.shape[3]) for part in parts]
                found, error = fit_logistic(train[folds], *flat, tolerance=tolerance)
                solved[index][some] = found.reshape(start.shape)
                loss = log_loss(found @ train[folds].mT * flat[0]).reshape(parts[0].shape)
                losses[index][some] = np.vecdot(loss, counted[some]).sum(axis=2) / labels.shape[2]
                # The loss moves no more than the log-odds do, and they move less with each step.
                errors[index][some] = error.reshape(start.shape[:3]).mean(axis=2) + _FLOAT32_ERROR
            losses[losses - errors > (losses + errors).min(axis=0)] = np.inf
            contending = np.isfinite(losses) & (np.isfinite(losses).sum(axis=0) > 1)
            if not contending.any():
                break
        chosen: Floats = grid[np.round(losses, _DECIMALS).argmin(axis=0)]
        return chosen

    def _cast(self, values: Floats, kind: str) -> Floats:
        """Unscaled features can span more than float32 resolves."""
        return values.astype(kind if self.standardise else float, order="C")

    def _inner_folds(self, labels: Bools) -> Bools:
        like_first = labels == labels[..., :1]
        sizes, fold_of = like_first.sum(axis=2), np.empty(labels.shape, int)
        for size in np.unique(sizes).tolist():
            dealt = _deal(size, labels.shape[2] - size, self.inner_folds, self.seed)
            rows = sizes == size
            for members, folds in zip((like_first, ~like_first), dealt, strict=True):
                fold_of[members & rows[..., None]] = np.tile(folds, rows.sum())
        held_out: Bools = fold_of[:, :, None] == np.arange(self.inner_folds)[:, None]
        return held_out

    def _weights(self, labels: Bools, used: Bools) -> Floats:
        if not self.balanced:
            return used.astype(float)
        cases, controls = used & labels, used & ~labels
        half = used.sum(axis=-1, keepdims=True) / 2
        weights: Floats = cases * (half / cases.sum(axis=-1, keepdims=True))
        weights += controls * (half / controls.sum(axis=-1, keepdims=True))
        return weights


def all_but_one(labels: Bools) -> Bools:
    """The training donors of each leave-one-out fold."""
    return ~np.eye(len(labels), dtype=bool)


def of_training_donors(values: np.ndarray, training: Bools) -> np.ndarray:
    """(rows, donors) to (folds, rows, training donors)."""
    donors = np.nonzero(training)[1].reshape(len(training), -1)
    return np.ascontiguousarray(values[:, donors].swapaxes(0, 1))


def log_odds(design: Design, coefficients: Floats) -> Floats:
    """(folds, problems, test donors)"""
    decimals = _DECIMALS if coefficients.itemsize == 8 else _DECIMALS // 2
    scores: Floats = np.round(coefficients @ design.test.mT, decimals) + 0.0
    return scores


@cache
def _deal(first: int, second: int, folds: int, seed: int) -> tuple[Ints, Ints]:
    """The inner fold of each member of the class that appears first, and of the other class.

    This is scikit-learn's shuffled `StratifiedKFold`, which depends on nothing else. Written out,
    it spares a slow import, and no new version can change an old run's folds.
    """
    folds, random = min(folds, max(first, second)), np.random.RandomState(seed)
    dealt = [np.sort(part % folds) for part in np.split(np.arange(first + second), [first])]
    for members in dealt:
        random.shuffle(members)
    return dealt[0], dealt[1]
