from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from capsule.stats.classifier import all_but_one
from capsule.stats.permutation import null_aucs, shuffled
from tests.builders import donors
from tests.oracles.baseline import nested_scores
from tests.oracles.calibration import CLASSIFIER


@pytest.mark.parametrize(("grid", "balanced"), [(CLASSIFIER.c_grid, True), ([1], False)])
def test_each_draw_is_the_whole_procedure_in_scikit_learn(grid, balanced):
    values, labels = donors(8, 6, 5)
    by_fold = values + np.random.default_rng(1).normal(size=(14, 14, 5))
    labellings = shuffled(labels, np.zeros(14, int), 3, seed=0)
    found = null_aucs(replace(CLASSIFIER, c_grid=grid, balanced=balanced), by_fold, labellings)
    for auc, drawn in zip(found, labellings, strict=True):
        scores = [
            nested_scores(x[rest], drawn[rest], x[~rest], grid, balanced=balanced)[1]
            for x, rest in zip(by_fold, all_but_one(labels), strict=True)
        ]
        assert auc == pytest.approx(roc_auc_score(drawn, scores))


@pytest.mark.parametrize("features", [2, 25, 200])
def test_a_batch_of_labellings_gives_what_each_gives_alone(features, monkeypatch):
    values, labels = donors(18, 12, features, effect=0.3)
    values *= 1 / np.arange(1, features + 1)
    values = values @ np.random.default_rng(2).normal(size=(features, features))
    labellings = shuffled(labels, np.zeros(30, int), 12, seed=1)
    found = null_aucs(CLASSIFIER, values[None], labellings)
    # Every penalty is solved in full, so none is dropped on a rough solution.
    monkeypatch.setattr("capsule.stats.classifier._RUNGS", [("float64", 1e-9)])
    for auc, drawn in zip(found, labellings, strict=True):
        scores = CLASSIFIER.cross_validate(values[None], drawn, all_but_one(drawn)).scores
        assert auc == pytest.approx(roc_auc_score(drawn, scores), abs=1 / 200)


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 3)), min_size=1, max_size=30))
def test_labels_stay_in_their_stratum(rows):
    labels, strata = map(np.array, zip(*rows, strict=True))
    drawn = shuffled(labels, strata, 20, seed=0)
    for stratum in set(strata):
        assert (drawn[:, strata == stratum].sum(axis=1) == labels[strata == stratum].sum()).all()


def test_every_labelling_is_as_likely():
    drawn = shuffled(
        np.array([True, False, False, True, False]), np.array([1, 0, 1, 0, 1]), 6000, 0
    )
    _, counts = np.unique(drawn, axis=0, return_counts=True)
    assert counts.tolist() == pytest.approx([1000] * 6, abs=100)
