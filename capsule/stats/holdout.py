"""L2 logistic regression whose penalty is chosen on a validation set."""

from collections.abc import Sequence

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.stats.classifier import NestedClassifier, log_odds
from capsule.stats.designs import design_of
from capsule.stats.logistic import log_loss


def holdout_log_odds(
    train: tuple[Floats, Bools],
    validation: tuple[Floats, Bools],
    test: Floats,
    c_grid: Sequence[float],
) -> Floats:
    """Features are standardised on the training rows. C has the lowest validation log-loss."""
    rows, grid = np.concatenate([train[0], validation[0], test]), np.unique(c_grid)
    design = design_of(rows[None], (np.arange(len(rows)) < len(train[0]))[None], standardise=True)
    plain = NestedClassifier(c_grid, inner_folds=0, standardise=True, balanced=False, seed=0)
    labels = np.broadcast_to(train[1], (1, len(grid), len(train[1])))
    checked, tested = np.hsplit(
        log_odds(design, plain.fit(design, labels, grid[None]))[0], [len(validation[1])]
    )
    losses = log_loss(checked * (1.0 - 2 * validation[1])).mean(axis=1)
    return np.asarray(tested[np.round(losses, 10).argmin()])
