"""Does the classifier carry over? It is fitted once on one cohort and applied to another."""

from collections.abc import Sequence

import numpy as np

from capsule.analyses.scoring import arm_scores, donors_of
from capsule.cohorts.selection import Selection
from capsule.evidence.scores import Scores
from capsule.features.arm import MainArm
from capsule.stats.classifier import NestedClassifier


def transfer(
    arms: Sequence[MainArm], source: Selection, target: Selection, classifier: NestedClassifier
) -> Scores:
    training = np.repeat([True, False], [len(source.donors), len(target.donors)])[None]
    labels, offset = np.r_[source.labels, target.labels], classifier.prior_offset(source.labels)
    scores = {}
    for arm in arms:
        features = np.concatenate(arm.transfer_features(source, target))[None]
        scored = classifier.cross_validate(features, labels, training)
        scores[arm.name] = arm_scores(scored, offset, features)
    return Scores(donors_of(source, target), training, scores)
