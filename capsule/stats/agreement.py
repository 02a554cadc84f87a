"""How well does the cluster with the most of a marker agree with a known subtype?"""

from dataclasses import dataclass

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.delong import Interval

_VALUES_A_PASS = 1_000_000


@dataclass(frozen=True)
class Agreement:
    chosen: int  # the cluster
    ari: float
    ci95: Interval | None  # percentile; None with one donor, or if every draw gives the same


def agreement(
    clusters: Ints, is_subtype: Bools, marker: Floats, donors: Ints, draws: int, seed: int
) -> Agreement:
    """The adjusted Rand index of that cluster against the rest. All arguments are by cell.

    Each bootstrap draw resamples donors and chooses the cluster again. The clusters stay as found.

    >>> ones = np.array([0, 0, 1, 1])
    >>> agreement(ones, ones == 1, ones * 2.0, np.zeros(4, int), 100, 0)
    Agreement(chosen=1, ari=1.0, ci95=None)
    """
    shape = int(donors.max()) + 1, int(clusters.max()) + 1
    cells, subtype, markers = (
        np.bincount(donors.astype(int) * shape[1] + clusters, by, shape[0] * shape[1]).reshape(
            shape
        )
        for by in (np.ones(len(donors)), is_subtype, marker)
    )

    def judged(times: Ints) -> tuple[Ints, Floats]:
        """`times` is (draws, donors)."""
        sizes, marked = times @ cells, times @ subtype
        means = np.where(sizes > 0, times @ markers / np.maximum(sizes, 1), -np.inf)
        at = np.arange(len(times)), np.round(means, 9).argmax(axis=1)
        return at[1], adjusted_rand(marked[at], sizes[at], marked.sum(axis=1), sizes.sum(axis=1))

    (chosen,), (ari,) = judged(np.ones((1, shape[0]), int))
    random, step = np.random.default_rng(seed), max(1, _VALUES_A_PASS // max(shape))
    even = np.full(shape[0], 1 / shape[0])
    sizes = (min(step, draws - start) for start in range(0, draws, step))
    drawn = np.concatenate([judged(random.multinomial(shape[0], even, size))[1] for size in sizes])
    low, high = np.round(np.percentile(drawn, [2.5, 97.5]), 12).tolist()
    return Agreement(int(chosen), float(ari), (low, high) if low < high else None)


def adjusted_rand(both: Floats, first: Floats, second: Floats, cells: Floats) -> Floats:
    """Of two splits of `cells` in two, from the sizes of one part of each and of their overlap.

    It is 0 where neither splits anything, which scikit-learn calls perfect agreement.
    """

    def pairs(*sizes: Floats) -> Floats:
        return np.asarray(sum(size * (size - 1) / 2 for size in sizes))

    together = pairs(both, first - both, second - both, cells - first - second + both)
    ours, theirs = pairs(first, cells - first), pairs(second, cells - second)
    expected = ours * theirs / np.maximum(pairs(cells), 1)
    room = (ours + theirs) / 2 - expected
    return np.asarray(
        np.divide(together - expected, room, out=np.zeros(room.shape), where=room > 0)
    )
