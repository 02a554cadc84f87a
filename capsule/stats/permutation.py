"""The permutation null: the whole classifier again, inner folds and all, on shuffled labels."""

from collections.abc import Callable

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.classifier import (
    VALUES_A_PASS,
    NestedClassifier,
    all_but_one,
    log_odds,
    of_training_donors,
)
from capsule.stats.designs import Design, FoldFeatures
from capsule.stats.roc import auc


def shuffled(labels: Bools, strata: Ints, draws: int, seed: int) -> Bools:
    """(draws, donors). Labels move only between donors of one stratum."""
    lottery = np.random.default_rng(seed).random((draws, len(labels)))
    labellings = np.empty(lottery.shape, bool)
    labellings[:, np.argsort(strata, kind="stable")] = labels[np.argsort(strata + lottery, axis=1)]
    return labellings


def null_aucs(
    classifier: NestedClassifier,
    features: FoldFeatures,
    labellings: Bools,
    advance: Callable[[float], None] = lambda folds: None,
) -> Floats:
    """The pooled leave-one-out AUC under each labelling. Features never depend on labels."""
    draws, donors = labellings.shape
    training = all_but_one(labellings[0])
    fits = classifier.inner_folds if len(classifier.c_grid) > 1 else 1
    batches = np.array_split(labellings, min(draws, 1 + draws * fits * donors // VALUES_A_PASS))

    def work(design: Design, folds: slice) -> Floats:
        scores = []
        for batch in batches:
            labels = of_training_donors(batch, training[folds])
            c = classifier.choose_c(design, labels)
            scores.append(log_odds(design, classifier.fit(design, labels, c, exact=False))[..., 0])
        advance(len(design.train))
        return np.concatenate(scores, axis=1)

    scores = np.concatenate(list(classifier.over_folds(work, features, training, draws * fits)))
    return np.array([auc(*draw) for draw in zip(scores.T, labellings, strict=True)])
