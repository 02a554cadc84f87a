"""Intervals and paired tests for AUCs (DeLong, DeLong and Clarke-Pearson, Biometrics 1988).

Unlike pROC, a zero variance gives no interval and no p, so that nothing passes on a point.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.roc import by_class, half_points

Interval = tuple[float, float]

Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Estimate:
    estimate: float
    variance: float | None  # None with a single donor in a class
    ci95: Interval | None


@dataclass(frozen=True)
class Difference(Estimate):
    p_greater: float | None
    p_two_sided: float | None


def auc_with_interval(scores: Floats, labels: Bools) -> Estimate:
    """The AUC with its Wald interval, clipped to [0, 1]."""
    return _estimate(*_placements(scores, labels), lowest=0.0)


def paired_difference(first: Floats, second: Floats, labels: Bools) -> Difference:
    """The first AUC minus the second, on the same donors."""
    (cases, controls), (other_cases, other_controls) = (
        _placements(scores, labels) for scores in (first, second)
    )
    found = _estimate(cases - other_cases, controls - other_controls, lowest=-1.0)
    if not found.variance:
        return Difference(found.estimate, found.variance, None, None, None)
    z = found.estimate / math.sqrt(2 * found.variance)
    return Difference(
        found.estimate, found.variance, found.ci95, math.erfc(z) / 2, math.erfc(abs(z))
    )


def _placements(scores: Floats, labels: Bools) -> tuple[Ints, Ints]:
    """Each donor's rightly ordered pairs, doubled: whole numbers keep a zero variance exact."""
    cases, controls = by_class(scores, labels)
    return half_points(cases, controls), half_points(-controls, -cases)


def _estimate(cases: Ints, controls: Ints, lowest: float) -> Estimate:
    pairs = 2 * len(cases) * len(controls)
    estimate = float(cases.sum() / pairs)
    if min(len(cases), len(controls)) < 2:
        return Estimate(estimate, None, None)
    variance = sum(float(group.var(ddof=1)) * len(group) for group in (cases, controls)) / pairs**2
    reach = Z95 * math.sqrt(variance)
    interval = (max(lowest, estimate - reach), min(1.0, estimate + reach))
    return Estimate(estimate, variance, interval if variance else None)
