"""Newcombe's score interval for one AUC (method 5, Statistics in Medicine 2006), widened.

Its variance is a model's, at the AUC under test, so the interval stays inside [0, 1] and never
shrinks to a point. Whatever variance the data show beyond the model's is added to it.
"""

import math
from dataclasses import dataclass

from capsule.stats.delong import Interval


@dataclass(frozen=True)
class ScoreTest:
    """
    >>> [round(bound, 3) for bound in ScoreTest(1.0, 0.0, cases=4, controls=9).interval(1.96)]
    [0.672, 1.0]
    """

    estimate: float
    variance: float
    cases: int
    controls: int

    def statistic(self, true_auc: float) -> float:
        excess = max(0.0, self.variance - self._model_variance(self.estimate))
        spread = math.sqrt(self._model_variance(true_auc) + excess)
        return (self.estimate - true_auc) / max(spread, 1e-300)

    def interval(self, quantile: float) -> Interval:
        def bound(inside: float, outside: float) -> float:
            if abs(self.statistic(outside)) <= quantile:
                return outside
            for _ in range(60):
                middle = (inside + outside) / 2
                plausible = abs(self.statistic(middle)) <= quantile
                inside, outside = (middle, outside) if plausible else (inside, middle)
            return inside

        return bound(self.estimate, 0.0), bound(self.estimate, 1.0)

    def _model_variance(self, auc: float) -> float:
        """Hanley and McNeil's, made symmetric in the classes."""
        shared = (1 - auc) / (2 - auc) + auc / (1 + auc)
        size = (self.cases + self.controls) / 2 - 1
        return auc * (1 - auc) * (1 + size * shared) / (self.cases * self.controls)
