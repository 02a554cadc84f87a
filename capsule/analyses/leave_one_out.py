"""Does an arm tell cases from controls? Each donor is scored by a fit that never saw them.

H1 asks this of the main sample, H4 of each of its levels, and the exploratory analyses of each
stratum and each further sample.
"""

from collections.abc import Mapping, Sequence

from capsule.analyses.scoring import arm_scores, donors_of
from capsule.arrays import Floats
from capsule.cohorts.selection import Selection
from capsule.evidence.scores import Scores
from capsule.features.arm import Arm
from capsule.progress import progress
from capsule.stats.classifier import NestedClassifier, all_but_one
from capsule.stats.designs import FoldFeatures
from capsule.stats.refits import leave_pairs_out


def features_of(arms: Sequence[Arm], cells: Selection) -> dict[str, Floats]:
    return {arm.name: arm.fold_features(cells, all_but_one(cells.labels)) for arm in arms}


def calibrated(
    features: Mapping[str, FoldFeatures], cells: Selection, classifier: NestedClassifier
) -> Scores:
    offset, arms = classifier.prior_offset(cells.labels), {}
    with progress(f"Fitting classifiers ({cells.name})", len(features) * len(cells.donors)) as done:
        for arm, values in features.items():
            scored, pairs = leave_pairs_out(classifier, values, cells.labels, done)
            arms[arm] = arm_scores(scored, offset, values, pairs)
    return Scores(donors_of(cells), all_but_one(cells.labels), arms)


def pooled(
    features: Mapping[str, FoldFeatures], cells: Selection, classifier: NestedClassifier
) -> Scores:
    """The scores alone, without the refits that the calibrated estimator needs."""
    offset, training = classifier.prior_offset(cells.labels), all_but_one(cells.labels)
    arms = {
        arm: arm_scores(classifier.cross_validate(values, cells.labels, training), offset, values)
        for arm, values in features.items()
    }
    return Scores(donors_of(cells), training, arms)
