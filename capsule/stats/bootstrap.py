"""The paired bootstrap of donors, stratified by class, for a difference of AUCs.

A draw is a count for each donor, so scores are sorted once and a draw costs a running sum.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.delong import Interval
from capsule.stats.roc import by_class

_COUNTS_A_PASS = 100_000


@dataclass(frozen=True)
class Bootstrap:
    ci95: Interval | None  # percentile
    p_greater: float | None  # share of draws at or under 0, counting the observed value as one


def bootstrap_difference(first: Floats, second: Floats, labels: Bools) -> Bootstrap:
    """From two rows of `resampled_aucs`."""
    differences = np.round(first - second, 12)
    low, high = np.percentile(differences, [2.5, 97.5])
    if low == high or min(labels.sum(), (~labels).sum()) < 2:
        return Bootstrap(None, None)
    p_greater = (1 + (differences <= 0).sum()) / (1 + len(differences))
    return Bootstrap((float(low), float(high)), float(p_greater))


def resampled_aucs(arms: Sequence[Floats], labels: Bools, draws: int, seed: int) -> Floats:
    """(arms, draws). Every arm sees the same resampled donors."""
    rankings = []
    for scores in arms:
        cases, controls = by_class(scores, labels)
        order = np.argsort(controls)
        below, through = (
            np.searchsorted(controls[order], cases, side) for side in ("left", "right")
        )
        rankings.append((order, below, through))
    passes = []
    for case_counts, control_counts in draw_counts(labels, draws, seed):
        points = []
        for order, below, through in rankings:
            running = np.pad(control_counts[order].cumsum(axis=0), ((1, 0), (0, 0)))
            points.append((case_counts * (running[below] + running[through])).sum(axis=0))
        passes.append(points)
    aucs: Floats = np.concatenate(passes, axis=1) / (2 * labels.sum() * (~labels).sum())
    return aucs


def draw_counts(labels: Bools, draws: int, seed: int) -> Iterator[list[Ints]]:
    """Yield how often each case, and each control, is drawn: two (donors, some draws) arrays."""
    # A class's stream is named by its first member, so swapping the labels keeps the draws.
    streams = [
        (np.random.default_rng([seed, int(members.argmax())]), int(members.sum()))
        for members in (labels, ~labels)
    ]
    step = max(1, _COUNTS_A_PASS // len(labels))
    for start in range(0, draws, step):
        now = min(step, draws - start)
        yield [
            np.bincount(
                (random.integers(size, size=(size, now)) * now + np.arange(now)).ravel(),
                minlength=size * now,
            ).reshape(size, now)
            for random, size in streams
        ]
