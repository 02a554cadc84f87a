"""Baseline, classifier and bootstrap against scanpy and scikit-learn."""

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from capsule.cohorts.selection import at_cap
from capsule.cohorts.simulation import simulate
from capsule.features.baseline import Baseline
from capsule.plans.schema import BaselinePlan, ClassifierPlan, Simulation
from capsule.stats.bootstrap import bootstrap_difference, resampled_aucs
from capsule.stats.classifier import NestedClassifier
from tests.builders import opened
from tests.oracles.baseline import fold_features, log_cpm, nested_scores
from tests.oracles.statistics import resampled_donors

CLASSIFIER = NestedClassifier(**dict(ClassifierPlan()), seed=42)


@pytest.mark.parametrize(
    ("cases", "controls", "cells", "genes"), [(73, 24, 100, 17_000), (8, 8, 1500, 30_000)]
)
def test_baseline(race, tmp_path, cases, controls, cells, genes):
    """From the file to every fold's features."""
    shape = {"cases": cases, "controls": controls, "cells": cells, "genes": genes}
    path = tmp_path / "atlas.h5ad"
    simulate(Simulation(**shape, depth=5_000, cell_types=8, effect=1)).write_h5ad(path)
    training = ~np.eye(cases + controls, dtype=bool)

    def ours():
        with opened(path) as cohort:
            return Baseline(BaselinePlan()).fold_features(at_cap(cohort, "all"), training)

    def peer():
        logged = log_cpm(anndata.read_h5ad(path), np.float32)
        donor_of = pd.factorize(logged.obs["donor"], sort=True)[0]
        # The fastest of scikit-learn's exact solvers at these sizes.
        return [fold_features(logged, donor_of, f, solver="covariance_eigh") for f in training]

    found, theirs = race(ours, {"scanpy": peer})
    expected = np.array(theirs["scanpy"])
    cosines = (found * expected).sum(1) / np.sqrt((found**2).sum(1) * (expected**2).sum(1))
    assert np.median(np.abs(cosines).min(axis=1)) > 0.999


@pytest.mark.parametrize(("donors", "features"), [(23, 50), (97, 50), (97, 768), (300, 50)])
def test_nested_classifier(race, donors, features):
    random = np.random.default_rng(0)
    labels = np.arange(donors) % 4 > 0
    values = random.normal(size=(donors, features)) + labels[:, None] * 2 / features**0.5
    training = ~np.eye(donors, dtype=bool)

    def peer():
        grid = CLASSIFIER.c_grid
        return [
            nested_scores(values[f], labels[f], values[~f], grid, tol=1e-4)[1] for f in training
        ]

    found, theirs = race(
        lambda: CLASSIFIER.cross_validate(values[None], labels, training), {"scikit-learn": peer}
    )
    assert np.median(np.abs(found.scores - theirs["scikit-learn"])) < 0.02


@pytest.mark.parametrize("donors", [23, 97, 1000])
def test_bootstrap(race, donors):
    labels = np.arange(donors) % 4 > 0
    first, second = np.random.default_rng(0).normal(size=(2, donors)) + labels
    drawn = list(resampled_donors(labels, 5_000, 42))

    def peer():
        gaps = [
            roc_auc_score(labels[d], first[d]) - roc_auc_score(labels[d], second[d]) for d in drawn
        ]
        return np.percentile(gaps, [2.5, 97.5])

    found, theirs = race(
        lambda: bootstrap_difference(*resampled_aucs([first, second], labels, 5_000, 42), labels),
        {"scikit-learn": peer},
    )
    assert found.ci95 == pytest.approx(theirs["scikit-learn"])
