"""Does an arm tell cases from controls? Each donor is scored by a fit that never saw them.

H1 asks this at the plan's number of cells, and H4 at each of its levels.
"""

from collections.abc import Sequence

import numpy as np

from capsule.analyses.scoring import score_folds
from capsule.cohorts.cohort import Cohort
from capsule.evidence.scores import Scores
from capsule.features.arm import Arm
from capsule.plans.schema import Cap
from capsule.stats.classifier import NestedClassifier


def leave_one_out(
    arms: Sequence[Arm], cohort: Cohort, cap: Cap, classifier: NestedClassifier
) -> Scores:
    training = ~np.eye(len(cohort.donors), dtype=bool)
    features = {arm.name: arm.fold_features(cohort, cap, training) for arm in arms}
    return score_folds(features, [cohort], training, classifier)
