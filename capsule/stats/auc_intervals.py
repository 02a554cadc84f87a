"""Intervals for one AUC that stay inside [0, 1] and never shrink to a point."""

import math
from statistics import NormalDist

from capsule.stats.delong import Interval

_NORMAL = NormalDist()


def probit_scale(auc: float, variance: float) -> tuple[float, float]:
    """An AUC strictly between 0 and 1, and its standard error, as normal quantiles."""
    centre = _NORMAL.inv_cdf(auc)
    return centre, math.sqrt(variance) / _NORMAL.pdf(centre)


def probit_interval(auc: float, variance: float, quantile: float) -> Interval:
    centre, error = probit_scale(auc, variance)
    return _NORMAL.cdf(centre - quantile * error), _NORMAL.cdf(centre + quantile * error)


def model_variance(auc: float, cases: int, controls: int) -> float:
    """Hanley and McNeil's variance at a true AUC, made symmetric in the classes by Newcombe."""
    shared = (1 - auc) / (2 - auc) + auc / (1 + auc)
    return auc * (1 - auc) * (1 + ((cases + controls) / 2 - 1) * shared) / (cases * controls)


def score_interval(auc: float, cases: int, controls: int, quantile: float) -> Interval:
    """Newcombe's method 5 (Statistics in Medicine 2006): the true AUCs that `auc` does not refute.

    >>> [round(bound, 3) for bound in score_interval(1.0, 4, 9, 1.96)]
    [0.672, 1.0]
    """

    def bound(inside: float, outside: float) -> float:
        for _ in range(60):
            middle = (inside + outside) / 2
            plausible = (auc - middle) ** 2 <= quantile**2 * model_variance(middle, cases, controls)
            inside, outside = (middle, outside) if plausible else (inside, middle)
        return inside

    return bound(auc, 0.0), bound(auc, 1.0)
