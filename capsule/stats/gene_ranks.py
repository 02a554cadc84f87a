"""Ranking genes by the attention that they draw, and how far that rests on the donors seen."""

import numpy as np
from scipy.sparse import csr_array

from capsule.arrays import Floats, Ints

_VALUES_A_PASS = 2_000_000


def mean_attention(sums: Floats, cells: Floats, fewest: int) -> Floats:
    """Over the cells that hold a gene; minus infinity for one in under `fewest` of them."""
    return np.where(cells >= fewest, sums / np.maximum(cells, 1), -np.inf)


def ranks_of(scores: Floats) -> Ints:
    """From 1 for the highest, along the last axis. Ties go to the earlier gene.

    >>> ranks_of(np.array([0.2, 0.5, 0.2])).tolist()
    [2, 1, 3]
    """
    ranks = np.empty(scores.shape, int)
    order = np.argsort(-scores, axis=-1, kind="stable")
    np.put_along_axis(ranks, order, np.arange(1, scores.shape[-1] + 1), axis=-1)
    return ranks


def stability(sums: csr_array, cells: csr_array, weights: Floats, fewest: int, top: int) -> Floats:
    """For each gene, the share of draws of donors in which it is among the `top`.

    `sums` and `cells` are (donors, genes), and `weights` (draws, donors).
    """
    times, top = np.zeros(sums.shape[1]), min(top, sums.shape[1])
    for some in np.array_split(weights, 1 + len(weights) * sums.shape[1] // _VALUES_A_PASS):
        scores = mean_attention(some @ sums, some @ cells, fewest)
        least = np.partition(scores, -top, axis=1)[:, [-top]]
        times += ((scores >= least) & np.isfinite(scores)).sum(axis=0)
    return times / len(weights)
