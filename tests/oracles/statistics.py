"""Slow twins that work from every case-control pair."""

import numpy as np

from capsule.stats.bootstrap import draw_counts


def pair_matrix(scores, labels):
    return np.array(
        [[(a > b) + (a == b) / 2 for b in scores[~labels]] for a in scores[labels]], dtype=float
    )


def delong_variance(pairs):
    cases, controls = pairs.shape
    return pairs.mean(1).var(ddof=1) / cases + pairs.mean(0).var(ddof=1) / controls


def resampled_donors(labels, draws, seed):
    """The donors of each of our draws, spelled out."""
    for cases, controls in draw_counts(labels, draws, seed):
        for draw in range(cases.shape[1]):
            yield np.r_[
                np.repeat(np.flatnonzero(labels), cases[:, draw]),
                np.repeat(np.flatnonzero(~labels), controls[:, draw]),
            ]
