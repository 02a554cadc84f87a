"""The ROC curve and the area under it. Ties count a half, and scores are never flipped."""

import numpy as np

from capsule.arrays import Bools, Floats, Ints


def by_class(scores: Floats, labels: Bools) -> tuple[Floats, Floats]:
    if labels.all() or not labels.any():
        raise ValueError("an AUC needs both cases and controls")
    if not np.isfinite(scores).all():
        raise ValueError("scores must be finite")
    return scores[labels], scores[~labels]


def half_points(ours: Floats, theirs: Floats) -> Ints:
    """For each of ours, two for every one of theirs below it and one for every tie."""
    ranked = np.sort(theirs)
    return np.searchsorted(ranked, ours, "left") + np.searchsorted(ranked, ours, "right")


def auc(scores: Floats, labels: Bools) -> float:
    """The chance that a case outscores a control.

    >>> auc(np.array([0.1, 0.4, 0.4, 0.8]), np.array([False, False, True, True]))
    0.875
    """
    cases, controls = by_class(scores, labels)
    return float(half_points(cases, controls).sum() / (2 * len(cases) * len(controls)))


def roc_curve(scores: Floats, labels: Bools) -> tuple[Floats, Floats]:
    """False and true positive rates at each distinct score, from (0, 0) to (1, 1)."""
    thresholds = np.append(np.inf, np.unique(scores)[::-1])
    true, false = (
        1 - np.searchsorted(np.sort(group), thresholds) / len(group)
        for group in by_class(scores, labels)
    )
    return false, true
