"""F1 and AUC over cells, with intervals from resampling their donors.

Both are ratios of sums over donors, or over pairs of donors, so a draw never touches a cell.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

from capsule.arrays import Bools, Floats, Ints
from capsule.stats.bootstrap import draw_counts
from capsule.stats.delong import Interval
from capsule.stats.roc import by_class, half_points


def f1_score(log_odds: Floats, labels: Bools) -> float:
    """Of the case class, which a cell is called where its log-odds are above zero.

    >>> f1_score(np.array([2.0, -1, 3, -2]), np.array([True, True, False, False]))
    0.5
    """
    called = log_odds > 0
    return float(2 * (called & labels).sum() / max(1, called.sum() + labels.sum()))


def donor_weights(labels: Bools, draws: int, seed: int) -> Floats:
    """(1 + draws, donors): every donor once, then how often each is drawn within its class."""
    passes = [np.ones((1, len(labels)))]
    for cases, controls in draw_counts(labels, draws, seed):
        passes.append(np.empty((cases.shape[1], len(labels))))
        passes[-1][:, labels], passes[-1][:, ~labels] = cases.T, controls.T
    return np.concatenate(passes)


@dataclass(frozen=True)
class Resampled:
    """A value for each row of the weights; NaN where a row leaves a class without cells."""

    f1: Floats
    auc: Floats


def resampled_metrics(
    log_odds: Floats, donor_of: Ints, labels: Bools, weights: Floats
) -> Resampled:
    """`labels` and `weights` are by donor, and some donors may have no cell."""
    is_case = labels[donor_of]
    cases, controls = by_class(log_odds, is_case)
    cells = np.bincount(donor_of, minlength=len(labels))
    called = np.bincount(donor_of, log_odds > 0, len(labels))
    wins = np.zeros((len(labels), len(labels)))  # of a case's cells over a control's
    for donor in np.flatnonzero(~labels & (cells > 0)):
        points = half_points(cases, controls[donor_of[~is_case] == donor])
        wins[:, donor] = np.bincount(donor_of[is_case], points, len(labels)) / 2
    case_cells, control_cells = weights @ (cells * labels), weights @ (cells * ~labels)
    both = np.where(case_cells * control_cells > 0, 1, np.nan)
    return Resampled(
        f1=2 * (weights @ (called * labels)) / ((weights @ called + case_cells) * both),
        auc=np.vecdot(weights @ wins, weights) / (case_cells * control_cells * both),
    )


def widened_interval(draws: Floats, fewest: int) -> Interval | None:
    """Hesterberg's expanded 95% percentile interval, for a smaller class of `fewest` donors.

    A plain one is too narrow with few donors, as the normal interval is beside Student's.
    """
    draws = np.round(draws[~np.isnan(draws)], 12)
    if fewest < 2 or not len(draws) or draws.min() == draws.max():
        return None
    tail = NormalDist().cdf((fewest / (fewest - 1)) ** 0.5 * stdtrit(fewest - 1, 0.025))
    low, high = np.quantile(draws, [tail, 1 - tail])
    return float(low), float(high)
