"""Baseline, classifier, nulls and bootstrap against scanpy and scikit-learn."""

import tracemalloc
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from threadpoolctl import threadpool_limits

import capsule
from capsule.cohorts.selection import at_cap
from capsule.cohorts.simulation import simulate
from capsule.features.baseline import Baseline
from capsule.plans.analysis import BaselinePlan
from capsule.plans.schema import Simulation
from capsule.stats.bootstrap import bootstrap_difference, resampled_aucs
from capsule.stats.classifier import all_but_one
from capsule.stats.permutation import null_aucs, shuffled
from tests.builders import opened
from tests.oracles.baseline import fold_features, log_cpm, nested_scores
from tests.oracles.calibration import CLASSIFIER
from tests.oracles.statistics import resampled_donors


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


def arm(donors, features):
    """Three cases to a control. Wide features are correlated, as embeddings are."""
    random, labels = np.random.default_rng(0), np.arange(donors) % 4 > 0
    values = random.normal(size=(donors, features)) + labels[:, None] * 2 / features**0.5
    if features > 100:
        values = (
            values / np.arange(1, features + 1) ** 0.5 @ random.normal(size=(features, features))
        )
    return values, labels


def scikit_learn(values, labels, grid):
    folds = all_but_one(labels)
    with threadpool_limits(1):  # at these sizes its fits are faster on one thread
        return [nested_scores(values[f], labels[f], values[~f], grid, tol=1e-4)[1] for f in folds]


@pytest.mark.parametrize(("donors", "features"), [(23, 50), (97, 50), (97, 768), (300, 50)])
def test_nested_classifier(race, donors, features):
    values, labels = arm(donors, features)
    found, theirs = race(
        lambda: CLASSIFIER.cross_validate(values[None], labels, all_but_one(labels)),
        {"scikit-learn": lambda: scikit_learn(values, labels, CLASSIFIER.c_grid)},
    )
    assert np.median(np.abs(found.scores - theirs["scikit-learn"])) < 0.02


@pytest.mark.parametrize("features", [50, 768])
@pytest.mark.parametrize("kind", ["simplified", "matched"])
def test_null(race, kind, features):
    """1,000 permutations of 97 donors. The peer is timed on the first few."""
    values, labels = arm(97, features)
    grid, few = ([1], 20) if kind == "simplified" else (CLASSIFIER.c_grid, 2)
    labellings = shuffled(labels, np.zeros(97, int), 1_000, 0)

    def peer():
        return [roc_auc_score(y, scikit_learn(values, y, grid)) for y in labellings[:few]]

    found, theirs = race(
        lambda: null_aucs(replace(CLASSIFIER, c_grid=grid), values[None], labellings),
        {"scikit-learn": peer},
        rounds=3 if kind == "simplified" else 1,
        peer_share=few / 1_000,
    )
    assert found[:few] == pytest.approx(theirs["scikit-learn"], abs=0.005)


@pytest.mark.parametrize("donors", [23, 97, 1_000])
def test_compare_representations(race, benchmark, donors):
    """Two arms, of 50 and 768 features."""
    (narrow, labels), (wide, _) = arm(donors, 50), arm(donors, 768)
    if large := donors > 100:  # tracing would slow the small ones
        tracemalloc.start()
    found, _ = race(
        lambda: capsule.compare_representations({"a": narrow, "b": wide}, labels),
        {},
        rounds=1 if large else 3,
    )
    if large:
        benchmark.extra_info["peak MB"] = tracemalloc.get_traced_memory()[1] >> 20
        tracemalloc.stop()
    _, first = nested_scores(narrow[1:], labels[1:], narrow[:1], CLASSIFIER.c_grid)
    assert found.scores["a"][0] == pytest.approx(first[0], abs=1e-6)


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
