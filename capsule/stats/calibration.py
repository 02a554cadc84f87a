"""How well probabilities match outcomes."""

from dataclasses import dataclass

import numpy as np

from capsule.arrays import Bools, Floats


@dataclass(frozen=True)
class CalibrationBin:
    predicted: float
    observed: float
    donors: int


def brier_score(probabilities: Floats, labels: Bools) -> float:
    """The mean squared error. Lower is better.

    >>> brier_score(np.array([0.5, 1.0]), np.array([False, True]))
    0.125
    """
    return float(np.mean((probabilities - labels) ** 2))


def calibration_curve(probabilities: Floats, labels: Bools, bins: int) -> list[CalibrationBin]:
    """Bins of about equal size, in rising order. Tied donors share a bin."""
    edges = np.percentile(probabilities, np.linspace(0, 1, bins + 1)[1:-1] * 100)
    assigned = np.searchsorted(edges, probabilities)
    return [
        CalibrationBin(
            float(probabilities[inside].mean()), float(labels[inside].mean()), int(inside.sum())
        )
        for inside in (assigned == index for index in np.unique(assigned))
    ]
