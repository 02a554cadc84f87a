"""`verify --refit`: do the stored donor features give the stored scores?"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

from capsule.analyses.classifiers import classifier_for, null_classifier
from capsule.arrays import Floats
from capsule.evidence.facts import Facts
from capsule.evidence.nulls import NULL_FILE, Null
from capsule.evidence.record import reading
from capsule.evidence.scores import (
    ArmScores,
    Scores,
    features_file,
    scores_file,
    seed_analysis,
    stratum_analysis,
)
from capsule.evidence.whole import Evidence
from capsule.features.adjusted import Adjusted
from capsule.plans.schema import Plan
from capsule.progress import progress
from capsule.stats.classifier import NestedClassifier
from capsule.stats.designs import FoldFeatures
from capsule.stats.permutation import null_aucs, shuffled
from capsule.stats.refits import leave_pairs_out
from capsule.stats.roc import auc
from capsule.verification.differences import first_few

SCORE_TOLERANCE = 1e-5
NULL_DRAWS = 20


def refit(folder: Path, evidence: Evidence) -> tuple[list[str], list[str]]:
    """The mismatches, and the analyses or arms for which a run stores no features."""
    facts, mismatches, skipped = evidence.facts, [], []
    exploratory = {stratum_analysis(stratum.kind, stratum.name) for stratum in facts.strata}
    exploratory |= set(map(seed_analysis, facts.resampled_cells))
    with progress("Refitting", len(evidence.analyses)) as advance:
        for number, (name, analysis) in enumerate(evidence.analyses.items()):
            advance(1)
            if name in exploratory:
                skipped.append(name)
                continue
            features = _features(folder, number, analysis, facts)
            skipped += [arm for arm in analysis.arms if arm not in features]
            classifier = classifier_for(evidence.plan, name)
            lines = (
                f"{arm} in {name}: {line}"
                for arm, values in features.items()
                for line in _arm_differences(analysis, analysis.arms[arm], values, classifier)
            )
            mismatches += first_few(scores_file(number), lines)
            if evidence.null and name == evidence.plan.permutation.analysis:
                draws = _null_differences(evidence.plan, evidence.null, analysis, features)
                mismatches += first_few(NULL_FILE, draws)
    skipped += ["H2's clusters"] * bool(evidence.clusters)
    return mismatches, skipped + ["the scores of single cells"] * bool(evidence.cell_scores)


def _features(folder: Path, number: int, analysis: Scores, facts: Facts) -> dict[str, FoldFeatures]:
    stored: dict[str, Floats] = {}
    adjusted = {arm: one.of for arm, one in facts.controls.items() if one.kind == "adjusted"}
    for arm_number, arm in enumerate(analysis.arms):
        if arm in adjusted:
            continue
        with reading(path := folder / features_file(number, arm_number)), np.load(path) as file:
            stored[arm] = values = file["features"]
            folds, donors, _ = values.shape
            whole = folds in (1, len(analysis.training)) and donors == len(analysis.donors)
            if not (whole and values.size and np.isfinite(values).all()):
                raise ValueError("its features do not fit the analysis")
    derived = {
        arm: Adjusted(stored[main], stored["covariates"], analysis.training)
        for arm, main in adjusted.items()
        if arm in analysis.arms and main in stored and "covariates" in stored
    }
    return {**stored, **derived}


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
    source = np.array([d.label for d in analysis.donors if d.cohort == analysis.donors[0].cohort])
    scores = scored.scores.ravel()
    for name, stored, derived in (
        ("score", stated.scores, scores),
        ("probability", stated.probabilities, expit(scores + classifier.prior_offset(source))),
        ("C", stated.c, scored.c),
    ):
        for donor, theirs, ours in zip(analysis.held_out, stored, derived, strict=False):
            if not abs(theirs - ours) <= SCORE_TOLERANCE:
                yield f"the {name} of {donor.id} is {theirs:.6f}; the refit gives {ours:.6f}"


def _null_differences(
    plan: Plan, null: Null, analysis: Scores, features: dict[str, FoldFeatures]
) -> Iterator[str]:
    labels = analysis.labels
    one_pair = 1 / (labels.sum() * (~labels).sum())
    for arm in (arm for arm in null.draws if arm in features):
        scores = (
            null_classifier(plan).cross_validate(features[arm], labels, analysis.training).scores
        )
        if not abs(null.observed[arm] - (observed := auc(scores.ravel(), labels))) < one_pair / 4:
            yield f"{arm}: observed is {null.observed[arm]:.4f}; the refit gives {observed:.4f}"
        stated = null.draws[arm][:NULL_DRAWS]
        labellings = shuffled(labels, null.groups, len(stated), plan.permutation.seed)
        derived = null_aucs(null_classifier(plan), features[arm], labellings)
        # The null's fits are in float32, which can turn a pair or two.
        for draw in np.flatnonzero(~(np.abs(stated - derived) < 2.5 * one_pair)):
            yield f"{arm}, draw {draw + 1}: {stated[draw]:.4f}; the refit gives {derived[draw]:.4f}"
