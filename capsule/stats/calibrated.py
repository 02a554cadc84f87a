"""Intervals and paired tests for cross-validated AUCs, which allow for the refitting.

The variance has a part that shrinks as 1/n and a part, from fits that share donors, that shrinks as
1/n². DeLong's formula counts about half of the second and a refitting jackknife about twice, so
two parts of the one to one of the other count it once. That is an empirical rule, which
benchmarks/test_calibration.py checks.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from capsule.arrays import Floats, Ints
from capsule.stats.auc_intervals import ScoreTest
from capsule.stats.delong import Difference, Interval

_NO_VARIANCE = 1e-20  # only rounding is smaller


@dataclass(frozen=True)
class Pairs:
    """What refitting one arm gave."""

    wins: Ints  # (cases, controls): 2 where the case outscores the control, 1 for a tie, else 0
    replicates: Floats  # the AUC of the other donors without each group; cases' groups come first
    groups: Ints  # of each donor. Up to 100 donors in a class, each is a group.


@dataclass(frozen=True)
class Auc:
    estimate: float
    variance: float | None
    ci95: Interval
    p_greater: float  # than chance


def calibrated_auc(pairs: Pairs, chance: float = 0.5) -> Auc:
    estimate, variance = _estimate(pairs.wins, pairs.replicates)
    cases, controls = pairs.wins.shape
    freedom, quantile = student(cases, controls)
    test = ScoreTest(estimate, variance, cases, controls)
    p_greater = float(stdtr(freedom, -test.statistic(chance)))
    return Auc(estimate, variance, test.interval(quantile), p_greater)


def calibrated_difference(first: Pairs, second: Pairs) -> Difference:
    """The first AUC minus the second, on the same donors."""
    estimate, variance = _estimate(first.wins - second.wins, first.replicates - second.replicates)
    if not variance:
        return Difference(estimate, variance, None, None, None)
    freedom, quantile = student(*first.wins.shape)
    error = math.sqrt(variance)
    interval = max(-1.0, estimate - quantile * error), min(1.0, estimate + quantile * error)
    greater, either = stdtr(freedom, [-estimate / error, -abs(estimate) / error]).tolist()
    return Difference(estimate, variance, interval, greater, 2 * either)


def differences_without(first: Pairs, second: Pairs) -> Floats:
    """The difference with each group removed: moved by as much as its jackknife replicate is."""
    replicates = first.replicates - second.replicates
    moved: Floats = (first.wins - second.wins).mean() / 2 + replicates - replicates.mean()
    return moved.clip(-1, 1)


def student(cases: float, controls: float, level: float = 0.975) -> tuple[float, float]:
    """The degrees of freedom, and that quantile of t."""
    freedom = min(cases, controls) - 1
    return freedom, float(stdtrit(freedom, level))


def groups_in_class(donors: int) -> int:
    """A large class is left out a few donors at a time, so that refits grow only as the donors."""
    return donors if donors <= 100 else 50


def _estimate(wins: Ints, replicates: Floats) -> tuple[float, float]:
    placements = wins.mean(axis=1) / 2, wins.mean(axis=0) / 2
    delong = sum(part.var(ddof=1) / len(part) for part in placements)
    classes = np.split(replicates, [groups_in_class(len(wins))])
    jackknife = sum(part.var() * (len(part) - 1) for part in classes)
    variance = float(2 * delong + jackknife) / 3
    return float(wins.mean() / 2), variance if variance > _NO_VARIANCE else 0.0
