"""`verify --refit`: do the stored donor features give the stored scores?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from capsule.analyses.classifiers import classifier_for, null_classifier
from capsule.arrays import Floats
from capsule.evidence.nulls import NULL_FILE, Null
from capsule.evidence.record import reading
from capsule.evidence.scores import PRIMARY, ArmScores, Scores, features_file, scores_file
from capsule.evidence.whole import Evidence
from capsule.features.adjusted import Adjusted
from capsule.plans.schema import Plan, adjusted_arm
from capsule.progress import progress
from capsule.stats.classifier import NestedClassifier
from capsule.stats.designs import FoldFeatures
from capsule.stats.permutation import null_aucs, shuffled
from capsule.stats.refits import leave_pairs_out
from capsule.verification.differences import first_few

SCORE_TOLERANCE = 1e-5
NULL_DRAWS = 20


def refit(folder: Path, evidence: Evidence) -> tuple[list[str], list[str]]:
    """The mismatches, and the analyses or arms that have no stored features."""
    mismatches, skipped = [], []
    with progress("Refitting", len(evidence.analyses)) as advance:
        for number, (name, analysis) in enumerate(evidence.analyses.items()):
            features, classifier = (
                _features(folder, number, analysis),
                classifier_for(evidence.plan, name),
            )
            lacking = [f"{arm} in {name}" for arm in analysis.arms if arm not in features]
            skipped += lacking if features else [name]
            lines = (
                f"{arm} in {name}: {line}"
                for arm, values in features.items()
                for line in _arm_differences(analysis, analysis.arms[arm], values, classifier)
            )
            mismatches += first_few(scores_file(number), lines)
            if evidence.null and name == evidence.plan.permutation.analysis:
                draws = _null_differences(evidence.plan, evidence.null, analysis, features)
                mismatches += first_few(NULL_FILE, draws)
            if name == PRIMARY and not features:
                mismatches.append(f"{features_file(number, 0)}: is missing")
            advance(1)
    return mismatches, skipped


def _features(folder: Path, number: int, analysis: Scores) -> dict[str, FoldFeatures]:
    stored: dict[str, Floats] = {}
    for arm_number, arm in enumerate(analysis.arms):
        if (path := folder / features_file(number, arm_number)).exists():
            with reading(path), np.load(path) as file:
                stored[arm] = file["features"]
    adjusted = {
        adjusted_arm(arm): Adjusted(values, stored["covariates"], analysis.training)
        for arm, values in stored.items()
        if adjusted_arm(arm) in analysis.arms and "covariates" in stored
    }
    return {**adjusted, **stored}


def _arm_differences(
    analysis: Scores, stated: ArmScores, features: FoldFeatures, classifier: NestedClassifier
) -> Iterator[str]:
    if stated.pairs:
        scored, pairs = leave_pairs_out(classifier, features, analysis.labels)
        if not np.array_equal(pairs.wins, stated.pairs.wins):
            ours, theirs = (found.wins.mean() / 2 for found in (pairs, stated.pairs))
            yield f"its pair matrix (AUC {theirs:.4f}) is not the refit's (AUC {ours:.4f})"
        if not np.allclose(pairs.replicates, stated.pairs.replicates, rtol=0, atol=1e-9):
            yield "its jackknife replicates are not the refit's"
    else:
        scored = classifier.cross_validate(features, analysis.labels, analysis.training)
    for donor, theirs, ours in zip(
        analysis.held_out, stated.scores, scored.scores.ravel(), strict=True
    ):
        if not abs(theirs - ours) <= SCORE_TOLERANCE:
            yield f"the score of {donor.id} is {theirs:.6f}; the refit gives {ours:.6f}"


def _null_differences(
    plan: Plan, null: Null, analysis: Scores, features: dict[str, FoldFeatures]
) -> Iterator[str]:
    labels = analysis.labels
    one_pair = 1 / (labels.sum() * (~labels).sum())
    for arm in (arm for arm in null.draws if arm in features):
        stated = null.draws[arm][:NULL_DRAWS]
        labellings = shuffled(labels, null.groups, len(stated), plan.permutation.seed)
        derived = null_aucs(null_classifier(plan), features[arm], labellings)
        # The null's fits are in float32, which can turn a pair or two.
        for draw in np.flatnonzero(~(np.abs(stated - derived) < 2.5 * one_pair)):
            yield f"{arm}, draw {draw + 1}: {stated[draw]:.4f}; the refit gives {derived[draw]:.4f}"
