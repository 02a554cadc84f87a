"""The AUC of a fixed classifier on a cohort that it never saw, which may have very few donors."""

import math
from statistics import NormalDist

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.stats.auc_intervals import ScoreTest
from capsule.stats.calibrated import Auc
from capsule.stats.delong import Z95, auc_with_interval
from capsule.stats.roc import half_points

MOST_EXACT_PAIRS = 5_000


def external_auc(scores: Floats, labels: Bools) -> Auc:
    found = auc_with_interval(scores, labels)
    test = ScoreTest(found.estimate, found.variance or 0, int(labels.sum()), int((~labels).sum()))
    return Auc(found.estimate, found.variance, test.interval(Z95), mann_whitney_p(scores, labels))


def mann_whitney_p(scores: Floats, labels: Bools) -> float:
    """The share of all labellings with an AUC at least as high: exact, ties included.

    Past `MOST_EXACT_PAIRS` it is the normal approximation, corrected for ties and continuity.

    >>> mann_whitney_p(np.array([1.0, 2, 3, 4]), np.array([False, False, True, True])) * 6
    1.0
    """
    if labels.sum() > (~labels).sum():
        scores, labels = -scores, ~labels
    ranks, chosen, donors = half_points(scores, scores), int(labels.sum()), len(labels)
    reached = int(ranks[labels].sum())
    if chosen * (donors - chosen) > MOST_EXACT_PAIRS:
        spread = math.sqrt(ranks.var(ddof=1) * chosen * (donors - chosen) / donors)
        return NormalDist().cdf((chosen * donors - reached + 1) / spread) if spread else 1.0
    ways = np.zeros((chosen + 1, 2 * donors * chosen + 1))  # to pick so many, with such a rank sum
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] = ways[1:, rank:] + ways[:-1, :-rank]
    return min(1.0, float(ways[-1, reached:].sum() / ways[-1].sum()))
