"""The leave-pair-out estimator, its intervals and its tests."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq

import capsule
from capsule.stats.auc_intervals import ScoreTest
from capsule.stats.calibrated import calibrated_auc, calibrated_difference, differences_without
from capsule.stats.refits import leave_pairs_out
from tests.builders import donors
from tests.oracles.baseline import leave_pair_out
from tests.oracles.calibration import CLASSIFIER, Setting, could_be_within, trials
from tests.oracles.statistics import delong_variance

cohorts = st.tuples(
    st.integers(3, 9), st.integers(3, 9), st.integers(1, 30), st.integers(0, 99), st.floats(0, 3)
)


def pairs_of(values, labels):
    return leave_pairs_out(CLASSIFIER, values if values.ndim == 3 else values[None], labels)[1]


def newcombe(true, cases, controls):
    n = (cases + controls) / 2 - 1
    spread = true * (1 - true) * (1 + n * (1 - true) / (2 - true) + n * true / (1 + true))
    return spread / cases / controls


def blended_variance(pairs, without, labels):
    classes = (without[labels], without[~labels])
    jackknife = sum((len(v) - 1) / len(v) * ((v - v.mean()) ** 2).sum() for v in classes)
    return (2 * delong_variance(pairs) + jackknife) / 3


def test_matches_a_twin_in_scikit_learn():
    narrow, labels = donors(9, 6, 3, effect=0.6)
    wide = donors(9, 6, 40, effect=0.25)[0]
    by_fold = narrow + np.random.default_rng(1).normal(size=(15, 15, 3))
    ours = [pairs_of(values, labels) for values in (by_fold, wide)]
    twins = [leave_pair_out(values, labels, CLASSIFIER.c_grid) for values in (by_fold, wide[None])]
    for found, (pairs, without) in zip(ours, twins, strict=True):
        np.testing.assert_array_equal(found.wins / 2, pairs)
        np.testing.assert_allclose(found.replicates[found.groups], without)
        auc, variance = calibrated_auc(found), blended_variance(pairs, without, labels)
        assert (auc.estimate, auc.variance) == pytest.approx((pairs.mean(), variance))
        assert auc.ci95 == pytest.approx(ScoreTest(auc.estimate, variance, 9, 6).interval(2.570582))
        error = (16 / 12 / 54 + max(0, variance - newcombe(auc.estimate, 9, 6))) ** 0.5
        assert auc.p_greater == pytest.approx(stats.t.sf((auc.estimate - 0.5) / error, 5))

    pairs, without = (first - second for first, second in zip(*twins, strict=True))
    error, gain = blended_variance(pairs, without, labels) ** 0.5, calibrated_difference(*ours)
    assert gain.ci95 == pytest.approx(
        np.clip(stats.t.interval(0.95, 5, pairs.mean(), error), -1, 1)
    )
    assert gain.p_two_sided == pytest.approx(2 * stats.t.sf(abs(pairs.mean()) / error, 5))
    moved = differences_without(*ours)[ours[0].groups]
    np.testing.assert_allclose(moved, pairs.mean() + without - without.mean(), atol=1e-12)


@settings(max_examples=20)
@given(cohorts)
def test_swapping_arms_flips_every_result_and_swapping_labels_none(cohort):
    values, labels = donors(*cohort)
    arms = {"a": values, "b": np.random.default_rng(0).normal(size=values.shape), "same": values}
    found = capsule.compare_representations(arms, labels)
    forward, backward = found.delta["a", "b"], found.delta["b", "a"]
    assert forward.estimate == pytest.approx(found.auc["a"].estimate - found.auc["b"].estimate)
    if forward.variance:
        assert forward.ci95 == pytest.approx([-bound for bound in reversed(backward.ci95)])
        assert forward.p_greater + backward.p_greater == pytest.approx(1)
        assert (forward.p_two_sided < 0.05) == (not forward.ci95[0] <= 0 <= forward.ci95[1])
    assert (found.delta["a", "same"].ci95, found.delta["a", "same"].p_greater) == (None, None)
    auc = found.auc["a"]
    assert 0 <= auc.ci95[0] <= auc.estimate <= auc.ci95[1] <= 1
    assert auc.ci95[1] - auc.ci95[0] > 0.01
    assert (auc.p_greater < 0.025) == (auc.ci95[0] > 0.5)
    assert calibrated_auc(pairs_of(values, ~labels)).ci95 == pytest.approx(auc.ci95)


def test_perfect_separation_keeps_an_interval():
    found = calibrated_auc(pairs_of(*donors(13, 10, 5, effect=30)))
    assert (found.estimate, found.ci95[1]) == (1, 1)
    assert 0.7 < found.ci95[0] < 0.9


@pytest.mark.parametrize("excess", [0, 0.002])
@pytest.mark.parametrize(("auc", "cases", "controls"), [(1, 4, 9), (0.6, 15, 15), (0.2, 2, 40)])
def test_the_score_interval_solves_newcombes_equation(auc, cases, controls, excess):
    def gap(true):
        return auc - true - 1.96 * (newcombe(true, cases, controls) + excess) ** 0.5

    low, variance = brentq(gap, 1e-12, auc - 1e-9), newcombe(auc, cases, controls) + excess
    assert ScoreTest(auc, variance, cases, controls).interval(1.96)[0] == pytest.approx(low)
    assert ScoreTest(1 - auc, variance, controls, cases).interval(1.96)[1] == pytest.approx(1 - low)


def test_an_almost_perfect_auc_has_an_interval_near_a_perfect_ones():
    found = [calibrated_auc(pairs_of(*donors(13, 10, 8, seed, effect=1.2))) for seed in range(30)]
    almost = [auc.ci95[0] for auc in found if 0.96 < auc.estimate < 1]
    assert len(almost) > 3
    assert min(almost) > 0.6


def test_a_rare_flag_orders_no_donors_by_the_c_that_their_folds_chose():
    labels = np.arange(38) < 28
    for seed in range(12):
        order = np.random.default_rng(seed).permutation(38)
        flag = (np.arange(38) < 3)[order, None] * 1.0
        auc = calibrated_auc(pairs_of(flag, labels[order])).estimate
        assert auc == pytest.approx(0.5 + 3 / 28 / 2)


def test_donors_with_one_value_tie():
    labels = np.arange(24) < 14
    flag = np.where(labels, np.arange(24) > 1, np.arange(24) > 22).astype(float)[:, None]
    expected = 1 + np.sign(flag[labels] - flag[~labels].T)
    np.testing.assert_array_equal(pairs_of(flag, labels).wins, expected)


def test_a_large_class_is_left_out_in_groups_with_about_the_same_result(monkeypatch):
    values, labels = donors(130, 20, 4, effect=0.5)
    grouped = pairs_of(values, labels)
    assert len(grouped.replicates) == 70
    assert not set(grouped.groups[labels]) & set(grouped.groups[~labels])
    found = calibrated_auc(grouped)
    for module in ("calibrated", "refits"):
        monkeypatch.setattr(f"capsule.stats.{module}.groups_in_class", lambda donors: donors)
    assert found.ci95 == pytest.approx(calibrated_auc(pairs_of(values, labels)).ci95, abs=0.01)


def test_intervals_cover_where_delongs_do_not():
    """A small, seeded version of benchmarks/test_calibration.py."""
    found = trials(Setting(16, 12, (0.5, 0.5), (30, 30)), 200, seed=0)
    for column in ("auc", "gain"):
        assert could_be_within(found[f"{column} covered"], 0.93, 0.98)
        assert could_be_within(found[f"{column} false"], 0, 0.065)
    assert not could_be_within(found["DeLong auc covered"], 0.93, 0.98)
    assert abs(found["bias"].mean()) < 0.03
