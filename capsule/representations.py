"""The study's classifier and tests, for donor-by-feature arrays that were made elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from capsule.arrays import Floats
from capsule.choices import DEFAULT_SEED
from capsule.errors import InputError
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS, ClassifierPlan
from capsule.stats.classifier import NestedClassifier
from capsule.stats.delong import Difference, Estimate, auc_with_interval, paired_difference


@dataclass(frozen=True)
class Representations:
    auc: dict[str, Estimate]
    delta: dict[tuple[str, str], Difference]  # the first AUC minus the second
    scores: dict[str, Floats]  # each donor's held-out log-odds


def compare_representations(
    features: Mapping[str, ArrayLike], labels: ArrayLike, *, seed: int = DEFAULT_SEED
) -> Representations:
    """Leave-one-donor-out AUCs of (donors, features) arrays. `labels` is 1 for a case, else 0."""
    given = np.asarray(labels)
    if given.ndim != 1 or not set(given.tolist()) <= {0, 1}:
        raise InputError("labels must be one value a donor: 1 for a case and 0 for a control.")
    cases = given.astype(bool)
    if min(cases.sum(), (~cases).sum()) < FEWEST_IN_A_CLASS or len(cases) > MOST_DONORS:
        raise InputError(
            f"labels has {cases.sum():,} cases and {(~cases).sum():,} controls. Give at least "
            f"{FEWEST_IN_A_CLASS} of each and at most {MOST_DONORS:,} in all, one row a donor."
        )
    arrays = {name: _checked(name, values, len(cases)) for name, values in features.items()}
    classifier = NestedClassifier(**dict(ClassifierPlan()), seed=seed)
    training = ~np.eye(len(cases), dtype=bool)
    scores = {
        name: classifier.cross_validate(values[None], cases, training).scores.ravel()
        for name, values in arrays.items()
    }
    return Representations(
        auc={name: auc_with_interval(values, cases) for name, values in scores.items()},
        delta={
            (a, b): paired_difference(scores[a], scores[b], cases)
            for a, b in permutations(scores, 2)
        },
        scores=scores,
    )


def _checked(name: str, values: ArrayLike, donors: int) -> Floats:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"'{name}' must be a dense array of numbers ({error}).") from error
    if array.ndim != 2 or len(array) != donors or not array.size:
        raise InputError(
            f"'{name}' has the shape {array.shape}. Give it one row for each of the {donors} "
            "labels, and a column a feature."
        )
    if len(bad := np.flatnonzero(~np.isfinite(array).all(axis=1))):
        raise InputError(f"'{name}' has a missing or infinite value in row {bad[0]}. Fill it in.")
    return array
