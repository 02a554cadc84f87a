"""The permutation null: the whole classifier again, inner folds and all, on shuffled labels."""

from collections.abc import Callable, Iterable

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

FoldRun = tuple[Floats, Bools]  # some folds' features, and their training donors
_FOLDS_A_RUN = 16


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
    parts = [null_scores(classifier, labellings, part, advance) for part in fold_runs(features)]
    return pooled_aucs(parts, labellings)


def fold_runs(features: FoldFeatures) -> list[FoldRun]:
    """The same however many work on them, so that their number changes no rounding."""
    everyone = all_but_one(np.zeros(features.shape[1], bool))
    runs = (slice(start, start + _FOLDS_A_RUN) for start in range(0, len(everyone), _FOLDS_A_RUN))
    return [
        (features[run if features.shape[0] > 1 else slice(None)], everyone[run]) for run in runs
    ]


def pooled_aucs(runs: Iterable[Floats], labellings: Bools) -> Floats:
    scores = np.concatenate(list(runs))
    return np.array([auc(*draw) for draw in zip(scores.T, labellings, strict=True)])


def null_scores(
    classifier: NestedClassifier, labellings: Bools, run: FoldRun, advance: Callable[[float], None]
) -> Floats:
    """(folds, labellings): each fold's held-out donor's log-odds."""
    (draws, donors), (features, training) = labellings.shape, run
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

    return np.concatenate(list(classifier.over_folds(work, features, training, draws * fits)))
