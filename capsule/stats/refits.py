"""Leave one donor out, then refit each fold without each other donor in turn.

The refits keep the fold's features, scaling and C. They give the leave-pair-out comparison of
every case with every control, and a jackknife that feels the classifier change.
"""

from collections.abc import Callable

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.calibrated import Pairs, groups_in_class
from capsule.stats.classifier import (
    NestedClassifier,
    Scored,
    all_but_one,
    log_odds,
    of_training_donors,
)
from capsule.stats.designs import Design, FoldFeatures

_FLAT = 1e-8  # a classifier whose log-odds vary less than this points nowhere
_TIE = 1e-6  # of the typical distance; the solver's error is a hundred times smaller


def leave_pairs_out(
    classifier: NestedClassifier,
    features: FoldFeatures,
    labels: Bools,
    advance: Callable[[float], None] = lambda folds: None,
) -> tuple[Scored, Pairs]:
    training, groups = all_but_one(labels), _jackknife_groups(labels, classifier.seed)
    kept = groups != np.arange(groups.max() + 1)[:, None]

    def work(design: Design, folds: slice) -> tuple[Floats, Floats, Floats]:
        theirs = of_training_donors(labels[None], training[folds])
        c = classifier.choose_c(design, theirs)
        whole = classifier.fit(design, theirs, c)
        used = of_training_donors(kept, training[folds])
        refits = classifier.fit(design, theirs, c, used=used, start=whole)
        advance(len(c))
        return log_odds(design, whole)[:, 0], c[:, 0], _distances(design, refits, theirs, used)

    parts = classifier.over_folds(work, features, training, len(kept))
    scores, c, distances = map(np.concatenate, zip(*parts, strict=True))
    cases, controls, tie = distances[labels], distances[~labels], _TIE * np.abs(distances).mean()
    # Each donor is scored in its own fold: one fold for both would favour the one it was fitted on.
    gaps = cases[:, groups[~labels]] - controls[:, groups[labels]].T
    replicates = [
        _wins(cases[rest[labels], group, None] - controls[rest[~labels], group], tie).mean() / 2
        for group, rest in enumerate(kept)
    ]
    return Scored(scores, c), Pairs(_wins(gaps, tie), np.array(replicates), groups)


def _distances(design: Design, coefficients: Floats, labels: Bools, used: Bools) -> Floats:
    """How far along the slope the held-out donor lies, from midway between the class means.

    Log-odds would differ between two folds in scale and intercept wherever their C does, and that
    alone can order cases and controls that have the very same features.
    """
    slopes, train = coefficients[..., :-1], design.train[..., :-1]
    flat = np.linalg.norm(slopes * train.std(axis=1, keepdims=True), axis=2) < _FLAT
    norms = np.where(flat, np.inf, np.linalg.norm(slopes, axis=2))
    classes = used & labels, used & ~labels
    midway = sum(members / members.sum(axis=2, keepdims=True) for members in classes) @ train / 2
    distances: Floats = np.vecdot(slopes, design.test[..., :-1] - midway) / norms
    return distances


def _wins(gaps: Floats, tie: float) -> Ints:
    return np.add(gaps > tie, gaps >= -tie, dtype=np.int8)


def _jackknife_groups(labels: Bools, seed: int) -> Ints:
    """The group that each donor is left out with: cases' groups first, and none of both classes."""
    groups, taken = np.empty(len(labels), int), 0
    for members in (labels, ~labels):
        size = int(members.sum())
        order = np.random.default_rng(seed).permutation(size) % groups_in_class(size)
        groups[members] = taken + order
        taken += groups_in_class(size)
    return groups
