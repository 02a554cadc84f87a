"""What the analyses share: scoring folds, and recording them as evidence."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from capsule.arrays import Bools, Floats
from capsule.cohorts.cohort import Cohort
from capsule.evidence.scores import ArmScores, Donor, Scores
from capsule.progress import progress
from capsule.stats.classifier import NestedClassifier


def score_folds(
    features: dict[str, Floats],
    cohorts: Sequence[Cohort],
    training: Bools,
    classifier: NestedClassifier,
) -> Scores:
    """`features` and `training` span the donors of `cohorts`; the first cohort trains."""
    donors = [
        Donor(cohort.name, donor, bool(label))
        for cohort in cohorts
        for donor, label in zip(cohort.donors, cohort.labels, strict=True)
    ]
    labels = np.array([donor.label for donor in donors])
    offset = classifier.prior_offset(cohorts[0].labels)
    arms = {}
    with progress("Fitting classifiers", len(features) * len(training)) as advance:
        for arm, values in features.items():
            scored = classifier.cross_validate(values, labels, training, advance)
            scores = scored.scores.ravel()
            arms[arm] = ArmScores(scores, expit(scores + offset), values, scored.c)
    return Scores(donors, training, arms)
