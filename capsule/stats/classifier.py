"""The nested classifier: scaling, the penalty and the fit all come from the training donors."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.model_selection import StratifiedKFold

from capsule.arrays import Bools, Floats
from capsule.stats.logistic import fit_logistic, log_loss, principal_design

_VALUES_A_PASS = 1_000_000
_DECIMALS = 10  # below this, differences are rounding, which must not rank donors or pick C


@dataclass(frozen=True)
class Scored:
    scores: Floats  # log-odds, (folds, test donors)
    c: Floats  # (folds,)


@dataclass(frozen=True)
class NestedClassifier:
    c_grid: Sequence[float]
    inner_folds: int
    standardise: bool
    balanced: bool
    seed: int

    def cross_validate(
        self,
        features: Floats,
        labels: Bools,
        training: Bools,
        advance: Callable[[float], None] = lambda folds: None,
    ) -> Scored:
        """Score each fold's other donors.

        `features` is (folds or 1, donors, features); `training` is (folds, donors), with the same
        number marked in every fold.
        """
        features = np.broadcast_to(features, (*training.shape, features.shape[2]))
        step = max(1, _VALUES_A_PASS // features[0].size)
        parts = []
        for start in range(0, len(training), step):
            some, inside = features[start : start + step], training[start : start + step]
            shape = (len(inside), -1, features.shape[2])
            their_labels = np.broadcast_to(labels, inside.shape)[inside].reshape(shape[:2])
            parts.append(
                self._fit(some[inside].reshape(shape), their_labels, some[~inside].reshape(shape))
            )
            advance(len(inside))
        return Scored(*(np.concatenate(values) for values in zip(*parts, strict=True)))

    def prior_offset(self, labels: Bools) -> float:
        """What turns a score into the log-odds at this cohort's share of cases."""
        return float(np.log(labels.sum() / (~labels).sum())) if self.balanced else 0.0

    def _fit(self, train: Floats, labels: Bools, test: Floats) -> tuple[Floats, Floats]:
        design, test_design = principal_design(*self._scale(train.astype(float), test))
        held_out = np.array([self._inner_split(row) for row in labels])  # (folds, problems, rows)
        labels = labels[:, None]
        # The last problem holds no donor out: it is the final fit.
        weights = self._weights(labels, ~held_out)
        grid = np.sort(self.c_grid)
        coefficients = np.zeros((*held_out.shape[:2], design.shape[2]))
        losses, scores = [], []
        for c in grid:  # each penalty starts from the last one's solution
            coefficients = fit_logistic(design, labels, c * weights, coefficients)
            validated = held_out * log_loss(coefficients @ design.mT, labels)
            losses.append((validated.sum(axis=1) * weights[:, -1]).mean(axis=1))
            scores.append(np.vecdot(test_design, coefficients[:, -1:]))
        best = np.round(losses, _DECIMALS).argmin(axis=0)  # a tie goes to the smaller C
        chosen = np.array(scores)[best, np.arange(len(best))]
        return np.round(chosen, _DECIMALS) + 0.0, grid[best]

    def _scale(self, train: Floats, test: Floats) -> tuple[Floats, Floats]:
        mean, spread = train.mean(axis=1, keepdims=True), train.std(axis=1, keepdims=True)
        constant = spread <= 1e-12 * np.abs(mean)
        scale = np.where(constant, np.inf, spread if self.standardise else 1)
        return (train - mean) / scale, (test - mean) / scale

    def _inner_split(self, labels: Bools) -> Bools:
        held_out = np.zeros((self.inner_folds + 1, len(labels)), bool)
        folds = min(self.inner_folds, int(np.bincount(labels).max()))
        with warnings.catch_warnings():
            # A fold without the smaller class is harmless, since the loss is pooled.
            warnings.filterwarnings("ignore", "The least populated class")
            splitter = StratifiedKFold(folds, shuffle=True, random_state=self.seed)
            for fold, (_, rows) in enumerate(splitter.split(labels, labels)):
                held_out[fold, rows] = True
        return held_out

    def _weights(self, labels: Bools, used: Bools) -> Floats:
        if not self.balanced:
            return used.astype(float)
        cases, controls = ((used & side).sum(axis=2, keepdims=True) for side in (labels, ~labels))
        weights: Floats = used * (cases + controls) / (2 * np.where(labels, cases, controls))
        return weights
