"""An arm's features with the covariates regressed out, by each fold's training donors."""

from dataclasses import dataclass

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.stats.designs import design_of, some_folds

_NOTHING_LEFT = 1e-6  # of a feature's spread; standardising would blow such rounding up


@dataclass(frozen=True)
class Adjusted:
    """Made a few folds at a time, since all of a wide arm's would not fit in memory."""

    features: Floats
    covariates: Floats
    training: Bools

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.training.shape, self.features.shape[2])

    def __getitem__(self, folds: slice) -> Floats:
        training = self.training[folds]
        features, covariates = (
            some_folds(values, folds, len(training)) for values in (self.features, self.covariates)
        )
        design = design_of(covariates, training, standardise=True)
        fitted = features[training].reshape(len(training), -1, features.shape[2]).astype(float)
        mean = fitted.mean(axis=1, keepdims=True)
        slopes = np.linalg.pinv(design.train, rtol=1e-7) @ (fitted - mean)
        left = fitted - mean - design.train @ slopes
        residuals = features - mean
        residuals[training] = left.reshape(-1, left.shape[2])
        residuals[~training] -= (design.test @ slopes).reshape(-1, left.shape[2])
        floor = _NOTHING_LEFT * fitted.std(axis=1) + 1e-12 * np.abs(mean[:, 0])
        varying: Floats = residuals * (left.std(axis=1) > floor)[:, None]
        return varying
