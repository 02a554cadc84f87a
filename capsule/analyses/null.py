"""How often do shuffled labels do as well?"""

from functools import partial
from itertools import islice

import numpy as np
import pandas as pd

from capsule.arrays import Ints
from capsule.cohorts.covariates import usual_group
from capsule.cohorts.selection import Selection
from capsule.evidence.nulls import Null
from capsule.evidence.scores import Scores
from capsule.plans.analysis import PermutationPlan
from capsule.progress import progress
from capsule.stats.classifier import NestedClassifier
from capsule.stats.permutation import fold_runs, null_scores, pooled_aucs, shuffled
from capsule.stats.roc import auc
from capsule.tasks import Pool


def shuffling_groups(cells: Selection, plan: PermutationPlan) -> Ints:
    """A number for each donor. Labels move only between donors with the same one."""
    if plan.within is None:
        return np.zeros(len(cells.donors), int)
    source = cells.cohort.source
    source.column(plan.within, "permutation.within")
    return np.asarray(pd.factorize(usual_group(source, plan.within, cells.cells))[0])


def permutation_null(
    observed: Scores, groups: Ints, classifier: NestedClassifier, plan: PermutationPlan, pool: Pool
) -> Null:
    """`observed` holds the arms to test."""
    labels = observed.labels
    labellings = shuffled(labels, groups, plan.draws_for(len(labels)), plan.seed)
    actual, runs = {}, {}
    with progress("Permuting labels", len(observed.arms) * len(labels)) as advance:
        for arm, found in observed.arms.items():
            assert found.features is not None
            scores = found.scores
            if plan.c:  # the test is exact only if the real labels get the same classifier
                scores = classifier.cross_validate(found.features, labels, observed.training).scores
            actual[arm] = auc(scores.ravel(), labels)
            runs[arm] = fold_runs(found.features)
        every = [run for theirs in runs.values() for run in theirs]
        done = pool.map(partial(null_scores, classifier, labellings), every, advance)
        draws = {arm: pooled_aucs(islice(done, len(runs[arm])), labellings) for arm in runs}
    return Null(actual, draws, groups)
