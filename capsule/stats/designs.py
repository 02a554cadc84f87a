"""Each fold's features, scaled on its training donors and rotated to their principal axes."""

from typing import NamedTuple, Protocol

import numpy as np

from capsule.arrays import Bools, Floats


class FoldFeatures(Protocol):
    """A (folds or 1, donors, features) array, or something that makes its folds when asked."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, folds: slice, /) -> Floats: ...


class Design(NamedTuple):
    train: Floats  # (folds, training donors, columns); the last column is the intercept
    test: Floats  # (folds, other donors, columns)


def some_folds(features: FoldFeatures, folds: slice, count: int) -> Floats:
    """(count, donors, features), whether or not the folds differ."""
    values = features[folds if features.shape[0] > 1 else slice(None)]
    return np.broadcast_to(values, (count, *values.shape[1:]))


def design_of(features: Floats, training: Bools, *, standardise: bool) -> Design:
    """The L2 penalty ignores rotation, so fits in these axes give the same log-odds."""
    shape = (len(training), -1, features.shape[2])
    train, test = (features[rows].reshape(shape).astype(float) for rows in (training, ~training))
    mean = train.mean(axis=1, keepdims=True)
    train -= mean
    spread = np.sqrt(np.einsum("fdc,fdc->fc", train, train) / train.shape[1])[:, None]
    scale = np.where(spread <= 1e-12 * np.abs(mean), np.inf, spread if standardise else 1)
    train /= scale
    test = (test - mean) / scale
    if train.shape[2] <= train.shape[1]:
        _, axes = np.linalg.eigh(train.mT @ train)
        rotated = train @ axes, test @ axes
    else:  # the training donors span fewer axes than there are features
        values, vectors = np.linalg.eigh(train @ train.mT)
        spanned = (values > 1e-13 * values[:, -1:])[:, None]
        lengths = np.sqrt(np.where(spanned, values[:, None], 1))
        rotated = vectors * spanned * lengths, test @ train.mT @ (vectors * spanned / lengths)
    return Design(*(np.pad(rows, ((0, 0), (0, 0), (0, 1)), constant_values=1) for rows in rotated))
