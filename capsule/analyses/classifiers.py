"""The classifier that each of a plan's analyses uses."""

from dataclasses import replace

from capsule.evidence.scores import REGISTERED, transfer_analysis
from capsule.plans.schema import Plan
from capsule.stats.classifier import NestedClassifier


def classifier_for(plan: Plan, analysis: str) -> NestedClassifier:
    classifier = NestedClassifier(**dict(plan.classifier), seed=plan.seed)
    if analysis == REGISTERED:
        return replace(classifier, balanced=False)
    if plan.hypotheses.h5 and analysis in map(transfer_analysis, plan.external):
        return replace(classifier, c_grid=[plan.hypotheses.h5.c])
    return classifier


def null_classifier(plan: Plan) -> NestedClassifier:
    matched = classifier_for(plan, plan.permutation.analysis)
    return replace(matched, c_grid=[plan.permutation.c]) if plan.permutation.c else matched
