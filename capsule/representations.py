"""The study's classifier and tests, for donor-by-feature arrays that were made elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from numpy.typing import ArrayLike

from capsule.arrays import Floats
from capsule.choices import DEFAULT_SEED
from capsule.errors import InputError
from capsule.plans.analysis import ClassifierPlan
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS
from capsule.stats.calibrated import Auc, calibrated_auc, calibrated_difference
from capsule.stats.classifier import NestedClassifier
from capsule.stats.delong import Difference
from capsule.stats.refits import leave_pairs_out


@dataclass(frozen=True)
class Representations:
    auc: dict[str, Auc]
    delta: dict[tuple[str, str], Difference]  # the first AUC minus the second
    scores: dict[str, Floats]  # each donor's leave-one-out log-odds


def compare_representations(
    features: Mapping[str, ArrayLike], labels: ArrayLike, *, seed: int = DEFAULT_SEED
) -> Representations:
    """Calibrated AUCs of (donors, features) arrays. `labels` is 1 for a case, else 0."""
    if not isinstance(features, Mapping):
        raise InputError("Name each array, as in compare_representations({'a': Xa}, labels).")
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
    scores, pairs = {}, {}
    for name, values in arrays.items():
        scored, pairs[name] = leave_pairs_out(classifier, values[None], cases)
        scores[name] = scored.scores.ravel()
    return Representations(
        auc={name: calibrated_auc(found) for name, found in pairs.items()},
        delta={
            (a, b): calibrated_difference(pairs[a], pairs[b]) for a, b in permutations(pairs, 2)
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
