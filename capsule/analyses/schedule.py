"""Which analyses a plan runs, on which cells and with which classifier."""

from collections.abc import Mapping, Sequence
from functools import cache

from capsule.analyses.classifiers import classifier_for, null_classifier
from capsule.analyses.controls import Controls
from capsule.analyses.leave_one_out import calibrated, features_of, pooled
from capsule.analyses.null import permutation_null
from capsule.analyses.transfer import transfer
from capsule.arrays import Ints
from capsule.cohorts.samples import Samples
from capsule.cohorts.selection import Selection
from capsule.evidence import scores as names
from capsule.evidence.nulls import Null
from capsule.evidence.scores import PRIMARY, REGISTERED, Scores
from capsule.features.arm import MainArm
from capsule.plans.schema import Plan
from capsule.tasks import Pool


def analyse(
    plan: Plan, arms: Sequence[MainArm], controls: Controls, samples: Samples
) -> dict[str, Scores]:
    classifier, main = classifier_for(plan, PRIMARY), samples.main

    def compared(cells: Selection) -> Scores:
        return calibrated(features_of(arms, cells), cells, classifier)

    features, again = features_of(arms, main), cache(compared)
    primary = calibrated({**features, **controls.features(main, features)}, main, classifier)
    analyses = {PRIMARY: primary}
    if plan.has_registered:
        analyses[REGISTERED] = pooled(features, main, classifier_for(plan, REGISTERED))
    for cap, cells in samples.levels.items():
        found = primary.only(features) if cells is main else again(cells)
        analyses[names.level_analysis(cap)] = found
    for cells in samples.external:
        name = names.transfer_analysis(cells.cohort.name)
        analyses[name] = transfer(arms, main, cells, classifier_for(plan, name))
    # There can be hundreds of these, so their features are not kept.
    for stratum in samples.strata:
        if stratum.cells:
            name = names.stratum_analysis(stratum.facts.kind, stratum.facts.name)
            analyses[name] = compared(stratum.cells).without_features()
    for seed, cells in samples.resampled.items():
        analyses[names.seed_analysis(seed)] = compared(cells).without_features()
    return analyses


def permute(
    plan: Plan, arms: Sequence[MainArm], analyses: Mapping[str, Scores], groups: Ints, pool: Pool
) -> Null:
    observed = analyses[plan.permutation.analysis].only(arm.name for arm in arms)
    return permutation_null(observed, groups, null_classifier(plan), plan.permutation, pool)
