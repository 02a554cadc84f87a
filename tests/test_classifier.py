import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedKFold

import capsule
from capsule.stats.classifier import NestedClassifier
from tests.builders import donors
from tests.oracles.baseline import nested_scores

GRID = [0.01, 0.1, 1, 10, 100]


def held_out(values, labels, standardise=True, balanced=True):
    classifier = NestedClassifier(GRID, 5, standardise, balanced, seed=42)
    return classifier.cross_validate(values[None], labels, ~np.eye(len(labels), dtype=bool))


@pytest.mark.parametrize("features", [3, 60])
@pytest.mark.parametrize(("standardise", "balanced"), [(True, True), (True, False), (False, True)])
def test_matches_scikit_learn(features, standardise, balanced):
    values, labels = donors(14, 8, features)
    found = held_out(values, labels, standardise, balanced)
    for donor in range(0, 22, 4):
        rest = np.arange(22) != donor
        c, score = nested_scores(
            values[rest],
            labels[rest],
            values[~rest],
            GRID,
            balanced=balanced,
            standardise=standardise,
        )
        assert found.c[donor] == c
        assert found.scores[donor] == pytest.approx(score, abs=1e-6)


@settings(max_examples=25)
@given(
    st.integers(3, 9), st.integers(3, 9), st.integers(1, 30), st.integers(0, 99), st.floats(0, 30)
)
def test_scores_ignore_the_scale_and_order_of_features(cases, controls, features, seed, effect):
    values, labels = donors(cases, controls, features, seed, effect)
    rescaled = values[:, ::-1] * np.geomspace(1e-4, 1e4, features) - 3
    expected = held_out(values, labels).scores
    assert held_out(rescaled, labels).scores == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_large_unscaled_features_that_separate_the_classes_converge(seed):
    values, labels = donors(3, 20, 20, seed, effect=30)
    scores = held_out(values * 100, labels, standardise=False).scores[:, 0]
    assert list(scores > 0) == list(labels)


def test_a_donors_own_label_does_not_reach_its_score():
    values, labels = donors(8, 8, 5)
    flipped = labels ^ (np.arange(16) == 3)
    before, after = held_out(values, labels).scores, held_out(values, flipped).scores
    assert after[3] == pytest.approx(before[3], abs=1e-8)
    assert after[4] != pytest.approx(before[4], abs=1e-3)


def test_constant_features_give_an_auc_of_one_half():
    _, labels = donors(13, 6, 1)
    compared = capsule.compare_representations({"flat": np.full((19, 4), 0.1)}, labels)
    assert compared.auc["flat"].estimate == 0.5


def test_compare_representations_finds_the_informative_arm():
    signal, labels = donors(25, 20, 4, effect=1.2)
    noise = np.random.default_rng(1).normal(size=(45, 4))
    compared = capsule.compare_representations({"a": signal, "b": noise}, labels.astype(int))
    gain = compared.delta["a", "b"]
    assert gain.estimate == pytest.approx(compared.auc["a"].estimate - compared.auc["b"].estimate)
    assert gain.ci95[0] > 0
    assert gain.p_greater < 0.01 < compared.delta["b", "a"].p_greater


@pytest.mark.parametrize(
    ("values", "labels", "message"),
    [
        (np.ones((6, 2)), ["a"] * 3 + ["b"] * 3, "1 for a case"),
        (np.ones((6, 2)), [1] * 6, "6 cases and 0 controls"),
        (np.ones((5, 2)), [0, 1] * 3, r"'arm' has the shape \(5, 2\)"),
        (np.full((6, 2), np.nan), [0, 1] * 3, "'arm' has a missing or infinite value"),
    ],
)
def test_compare_representations_refuses_bad_input(values, labels, message):
    with pytest.raises(capsule.InputError, match=message):
        capsule.compare_representations({"arm": values}, labels)


@pytest.mark.filterwarnings("ignore:The least populated class")
@given(
    st.lists(st.booleans(), min_size=2, max_size=40), st.integers(2, 7), st.integers(0, 2**32 - 1)
)
def test_inner_folds_are_scikit_learns(some, folds, seed):
    labels = np.array([*some, True, True, False, False])
    found = NestedClassifier(GRID, folds, True, True, seed)._inner_folds(labels[None, None])[0, 0]
    splitter = StratifiedKFold(
        min(folds, np.bincount(labels).max()), shuffle=True, random_state=seed
    )
    expected = [list(rows) for _, rows in splitter.split(labels, labels)]
    assert [list(np.flatnonzero(rows)) for rows in found if rows.any()] == expected
