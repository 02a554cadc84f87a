"""The chance of passing all three clauses of H1, taking the estimates to be jointly normal."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from capsule.stats.calibrated import student

WANTED_POWER = 0.8
MOST_DONORS = 100_000
_POINTS, _WEIGHTS = np.polynomial.legendre.leggauss(96)


@dataclass(frozen=True)
class Thresholds:
    min_auc: float
    min_gain: float
    alpha: float


@dataclass(frozen=True)
class Noise:
    """The spread of the model's AUC and of its gain, and their correlation."""

    auc: float
    gain: float
    correlation: float


# From cases, controls and the true gain.
NoiseModel = Callable[[float, float, float], Noise]


def noise_of(model: float, baseline: float, difference: float) -> Noise:
    """From the three variances."""
    product = 2 * math.sqrt(model * difference)
    correlation = (model + difference - baseline) / product if product else 0.0
    return Noise(math.sqrt(model), math.sqrt(difference), min(0.999, max(-0.999, correlation)))


def observed_noise(noise: Noise, donors: int) -> NoiseModel:
    """A run's own noise, with variances that fall in proportion to the donors."""

    def at(cases: float, controls: float, gain: float) -> Noise:
        scale = math.sqrt(donors / (cases + controls))
        return Noise(noise.auc * scale, noise.gain * scale, noise.correlation)

    return at


def assumed_noise(baseline_auc: float, correlation: float, features: int) -> NoiseModel:
    """Two arms of normal features, whose AUCs' errors have this correlation."""

    def at(cases: float, controls: float, gain: float) -> Noise:
        model, baseline = (
            _refitted_variance(auc, cases, controls, features)
            for auc in (baseline_auc + gain, baseline_auc)
        )
        difference = model + baseline - 2 * correlation * math.sqrt(model * baseline)
        return noise_of(model, baseline, difference)

    return at


def _refitted_variance(auc: float, cases: float, controls: float, features: int) -> float:
    """A fixed score's variance, raised by the share of noise in the direction that is fitted."""
    auc = min(auc, 1 - 1e-9)
    probit = float(ndtri(auc))
    placement = auc * (1 - auc) - 2 * float(owens_t(probit, 3**-0.5))
    fixed = (auc * (1 - auc) + (cases + controls - 2) * placement) / (cases * controls)
    reached, noise = 2 * probit**2, features * (1 / cases + 1 / controls)
    signal = (reached + math.sqrt(reached**2 + 4 * reached * noise)) / 2
    return fixed * (1 + noise / (signal + noise))


@dataclass(frozen=True)
class Power:
    cases: int
    controls: int
    baseline_auc: float
    noise: NoiseModel
    thresholds: Thresholds

    def chance(self, gain: float, donors: int | None = None) -> float:
        """At a true gain, and a number of donors in this cohort's ratio of cases to controls."""
        scale = donors / (self.cases + self.controls) if donors else 1
        cases, controls, rule = self.cases * scale, self.controls * scale, self.thresholds
        noise = self.noise(cases, controls, gain)
        _, quantile = student(cases, controls, 1 - max(rule.alpha, 1e-15) / 2)
        first = (max(rule.min_gain, quantile * noise.gain) - gain) / noise.gain
        second = (rule.min_auc - self.baseline_auc - gain) / max(noise.auc, 1e-12)
        # Over the draws in which the gain is enough, the chance that the AUC is too.
        enough = float(ndtr(-first))
        draws = -ndtri(np.maximum(enough * (_POINTS + 1) / 2, 1e-300))
        given = ndtr((noise.correlation * draws - second) / math.sqrt(1 - noise.correlation**2))
        return min(1.0, enough * float(_WEIGHTS @ given) / 2)

    def detectable_gain(self, donors: int | None = None) -> float | None:
        """The smallest true gain with the wanted power, or None if no AUC is high enough."""
        low, high = 0.0, 1 - self.baseline_auc
        if self.chance(high, donors) < WANTED_POWER:
            return None
        for _ in range(30):
            middle = (low + high) / 2
            low, high = (
                (low, middle) if self.chance(middle, donors) >= WANTED_POWER else (middle, high)
            )
        return high

    def donors_needed(self, gain: float) -> int | None:
        """The fewest donors with the wanted power at this true gain, or None if none suffice."""
        fewest = math.ceil(3 * (self.cases + self.controls) / min(self.cases, self.controls))
        low, high = fewest - 1, MOST_DONORS
        if self.baseline_auc + gain > 1 or self.chance(gain, high) < WANTED_POWER:
            return None
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (
                (low, middle) if self.chance(gain, middle) >= WANTED_POWER else (middle, high)
            )
        return high
