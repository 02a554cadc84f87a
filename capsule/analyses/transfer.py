"""Does the classifier carry over? It is fitted once on one cohort and applied to another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from capsule.analyses.scoring import score_folds
from capsule.cohorts.cohort import Cohort
from capsule.evidence.scores import Scores
from capsule.features.arm import Arm
from capsule.plans.schema import Cap
from capsule.stats.classifier import NestedClassifier


def transfer(
    arms: Sequence[Arm],
    source: Cohort,
    target: Cohort,
    cap: Cap,
    classifier: NestedClassifier,
    c: float,
) -> Scores:
    training = np.repeat([True, False], [len(source.donors), len(target.donors)])[None]
    features = {
        arm.name: np.concatenate(arm.transfer_features(source, target, cap))[None] for arm in arms
    }
    return score_folds(features, [source, target], training, replace(classifier, c_grid=[c]))
