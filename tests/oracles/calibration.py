"""Simulated cohorts whose true AUC is known, and how the estimators fare on them.

The truth is the population AUC of the classifier that the whole cohort would give.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.metrics import roc_auc_score

from capsule.plans.analysis import ClassifierPlan
from capsule.stats.bootstrap import resampled_aucs
from capsule.stats.calibrated import calibrated_auc, calibrated_difference
from capsule.stats.classifier import NestedClassifier
from capsule.stats.delong import auc_with_interval, paired_difference
from capsule.stats.refits import leave_pairs_out

CLASSIFIER = NestedClassifier(**dict(ClassifierPlan()), seed=42)
_SHARED_NOISE = 0.5  # the chance that the second arm repeats a value of the first
_POPULATION = 10_000


@dataclass(frozen=True)
class Setting:
    cases: int
    controls: int
    aucs: tuple[float, float]  # aimed at, for each of two arms
    features: tuple[int, int]
    noise: str = "normal"

    def draw(self, random):
        """Labels, and each arm's features and true AUC."""
        labels = random.permutation(np.arange(self.cases + self.controls) < self.cases)
        first, second = (self._noise(random, (len(labels), max(self.features))) for _ in "ab")
        second = np.where(random.random(first.shape) < _SHARED_NOISE, first, second)
        arms = []
        for noise, auc, width in zip((first, second), self.aucs, self.features, strict=True):
            shift = self._shift(auc, width)
            values = noise[:, :width] + labels[:, None] * shift
            arms.append(
                (values[None], self._truth(values, labels, shift, random) if shift else 0.5)
            )
        return labels, arms

    def _noise(self, random, shape):
        if self.noise == "binary":
            return random.integers(2, size=shape).astype(float)
        if self.noise == "heavy-tailed":
            return random.standard_t(3, shape) / 3**0.5
        return random.standard_normal(shape)

    def _shift(self, auc, width):
        """Of each feature, so that a difference of class means would reach about this AUC."""
        reached, noise = 2 * stats.norm.ppf(auc) ** 2, width * (1 / self.cases + 1 / self.controls)
        return np.sqrt((reached + np.sqrt(reached**2 + 4 * reached * noise)) / 2 / width)

    def _truth(self, values, labels, shift, random):
        donors, width = values.shape
        probed = np.r_[values, np.eye(width), np.zeros((1, width))]
        training = np.arange(len(probed)) < donors
        padded = np.pad(labels, (0, width + 1))
        scores = CLASSIFIER.cross_validate(probed[None], padded, training[None]).scores[0]
        slopes = scores[:-1] - scores[-1]
        if self.noise == "normal":
            return stats.norm.cdf(shift * slopes.sum() / np.linalg.norm(slopes) / 2**0.5)
        others = np.arange(_POPULATION) % 2
        population = self._noise(random, (_POPULATION, width)) + others[:, None] * shift
        return roc_auc_score(others, population @ slopes)


@dataclass(frozen=True)
class Shuffled:
    """Real features with labels that mean nothing."""

    labels: np.ndarray
    features: tuple[np.ndarray, np.ndarray]

    def draw(self, random):
        return random.permutation(self.labels), [(values, 0.5) for values in self.features]


def trial(setting, seed):
    """One cohort. A false positive is a one-sided test at 5% that finds more than the truth."""
    labels, ((first, truth), (second, other_truth)) = setting.draw(np.random.default_rng(seed))
    (scored, pairs), (other, other_pairs) = (
        leave_pairs_out(CLASSIFIER, values, labels) for values in (first, second)
    )
    scores, gain = (scored.scores.ravel(), other.scores.ravel()), truth - other_truth
    auc, difference = calibrated_auc(pairs, truth), calibrated_difference(pairs, other_pairs)
    pooled, delong = auc_with_interval(scores[0], labels), paired_difference(*scores, labels)
    draws = np.subtract(*resampled_aucs(scores, labels, 1_000, 0))
    t, z = stats.t.ppf(0.95, min(pairs.wins.shape) - 1), stats.norm.ppf(0.95)

    def covers(found, value):
        return found.ci95 is not None and found.ci95[0] <= value <= found.ci95[1]

    def exceeds(found, value, quantile):
        return bool(found.variance) and found.estimate - value > quantile * found.variance**0.5

    return {
        "truth": truth,
        "true gain": gain,
        "auc": auc.estimate,
        "gain": difference.estimate,
        "width": auc.ci95[1] - auc.ci95[0],
        "bias": auc.estimate - truth,
        "pooled bias": pooled.estimate - truth,
        "gain bias": difference.estimate - gain,
        "auc covered": covers(auc, truth),
        "gain covered": covers(difference, gain),
        "DeLong auc covered": covers(pooled, truth),
        "DeLong gain covered": covers(delong, gain),
        "auc false": auc.p_greater < 0.05,
        "gain false": exceeds(difference, gain, t),
        "DeLong auc false": exceeds(pooled, truth, z),
        "DeLong gain false": exceeds(delong, gain, z),
        "bootstrap gain false": np.mean(draws <= gain) < 0.05,
        "one-sided": (difference.p_greater or 1) < 0.05,
        "two-sided": (difference.p_two_sided or 1) < 0.05,
        "DeLong two-sided": (delong.p_two_sided or 1) < 0.05,
    }


def trials(setting, cohorts, seed, each=map):
    return pd.DataFrame(each(lambda index: trial(setting, [seed, index]), range(cohorts)))


def could_be_within(outcomes, low, high):
    """Whether the rate's exact 99% interval reaches that range."""
    bounds = stats.binomtest(int(outcomes.sum()), len(outcomes)).proportion_ci(0.99)
    return bounds.low <= high and bounds.high >= low
