import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx  # noqa: PT013
from scipy import stats
from sklearn import calibration, metrics

from capsule.stats.bootstrap import bootstrap_difference, draw_counts, resampled_aucs
from capsule.stats.calibration import brier_score, calibration_curve
from capsule.stats.delong import auc_with_interval, paired_difference
from capsule.stats.multiplicity import holm
from capsule.stats.roc import auc, roc_curve
from tests.oracles.statistics import delong_variance, pair_matrix, resampled_donors


@st.composite
def cohorts(draw):
    """Two arms' scores and the labels. A narrow range of scores forces ties."""
    labels = draw(
        st.permutations([True] * draw(st.integers(2, 12)) + [False] * draw(st.integers(2, 12)))
    )
    values = st.integers(0, draw(st.sampled_from([1, 3, 1000])))
    arm = st.lists(values, min_size=len(labels), max_size=len(labels))
    return np.array(draw(arm), float), np.array(draw(arm), float), np.array(labels)


def bootstrap(first, second, labels):
    return bootstrap_difference(*resampled_aucs([first, second], labels, 60, 1), labels)


def mirrored(interval, around=0):
    return interval and approx((around - interval[1], around - interval[0]), abs=1e-12)


@given(cohorts())
def test_auc_and_variance_match_the_pair_matrix(cohort):
    first, second, labels = cohort
    pairs = pair_matrix(first, labels)
    found = auc_with_interval(first, labels)
    assert auc(first, labels) == found.estimate == approx(metrics.roc_auc_score(labels, first))
    assert found.variance == approx(delong_variance(pairs), abs=1e-15)

    gaps = pairs - pair_matrix(second, labels)
    test = paired_difference(first, second, labels)
    assert (test.estimate, test.variance) == approx((gaps.mean(), delong_variance(gaps)), abs=1e-15)
    if test.variance:
        z = gaps.mean() / delong_variance(gaps) ** 0.5
        assert (test.p_greater, test.p_two_sided) == approx(stats.norm.sf([z, abs(z)]) * [1, 2])


@given(cohorts())
def test_roc_curve_matches_scikit_learn(cohort):
    scores, _, labels = cohort
    expected = metrics.roc_curve(labels, scores, drop_intermediate=False)[:2]
    np.testing.assert_allclose(roc_curve(scores, labels), expected, atol=1e-12)


@given(cohorts())
def test_only_ranks_matter(cohort):
    first, second, labels = cohort
    bent = (np.exp(first / 100), second**3 - 7, labels)
    assert auc_with_interval(bent[0], labels) == auc_with_interval(first, labels)
    assert paired_difference(*bent) == paired_difference(*cohort)
    assert bootstrap(*bent) == bootstrap(*cohort)


@given(cohorts(), st.sampled_from(["arms", "labels"]))
def test_a_swap_flips_every_test_and_interval(cohort, swapped):
    first, second, labels = cohort
    other = (second, first, labels) if swapped == "arms" else (first, second, ~labels)
    test, flipped = paired_difference(*cohort), paired_difference(*other)
    assert flipped.estimate == -test.estimate
    assert flipped.ci95 == mirrored(test.ci95)
    if test.ci95:
        assert flipped.p_two_sided == approx(test.p_two_sided)
        assert flipped.p_greater == approx(1 - test.p_greater)
    assert bootstrap(*other).ci95 == mirrored(bootstrap(*cohort).ci95)


@given(cohorts())
def test_swapped_labels_mirror_the_auc(cohort):
    scores, _, labels = cohort
    found, flipped = auc_with_interval(scores, labels), auc_with_interval(scores, ~labels)
    assert flipped.estimate == approx(1 - found.estimate)
    assert flipped.ci95 == mirrored(found.ci95, around=1)


@given(cohorts())
def test_bootstrap_matches_resampling_one_draw_at_a_time(cohort):
    first, second, labels = cohort
    differences = np.round(
        [
            (pair_matrix(first[d], labels[d]) - pair_matrix(second[d], labels[d])).mean()
            for d in resampled_donors(labels, 60, 1)
        ],
        12,
    )
    low, high = np.percentile(differences, [2.5, 97.5])
    found = bootstrap(*cohort)
    if low == high:
        assert (found.ci95, found.p_greater) == (None, None)
    else:
        assert found.ci95 == approx((low, high))
        assert found.p_greater == approx((1 + (differences <= 0).sum()) / 61)


def test_draws_are_multinomial_within_each_class():
    labels = np.arange(30) < 10
    for group in zip(*draw_counts(labels, 20_000, 0), strict=True):
        counts = np.hstack(group)
        assert counts.shape[1] == 20_000
        assert (counts.sum(axis=0) == len(counts)).all()
        assert counts.mean(axis=1) == approx(1, abs=0.03)
        assert counts.var(axis=1) == approx(1 - 1 / len(counts), abs=0.05)


@given(cohorts(), st.integers(2, 6))
def test_brier_and_calibration_match_scikit_learn(cohort, bins):
    scores, _, labels = cohort
    chance = scores / 1024
    assert brier_score(chance, labels) == approx(metrics.brier_score_loss(labels, chance))
    assert brier_score(1 - chance, ~labels) == approx(brier_score(chance, labels))
    curve = calibration_curve(chance, labels, bins)
    observed, predicted = calibration.calibration_curve(
        labels, chance, n_bins=bins, strategy="quantile"
    )
    assert [b.observed for b in curve] == approx(observed)
    assert [b.predicted for b in curve] == approx(predicted)
    assert sum(b.donors for b in curve) == len(labels)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=8))
def test_holm_matches_its_definition(p_values):
    def scaled(p):
        return min(1, p * sum(other >= p for other in p_values))

    assert holm(p_values) == approx([max(scaled(q) for q in p_values if q <= p) for p in p_values])


LABELS = np.array([True, True, True, False, False, False])


@pytest.mark.parametrize(
    ("scores", "expected"),
    [([1, 1, 1, 1, 1, 1], 0.5), ([1, 2, 3, 4, 5, 6], 0), ([6, 5, 4, 3, 2, 1], 1)],
    ids=["constant", "controls first", "perfect"],
)
def test_a_zero_variance_gives_no_interval(scores, expected):
    found = auc_with_interval(np.array(scores, float), LABELS)
    assert (found.estimate, found.ci95) == (expected, None)


def test_identical_arms_and_a_lone_case_are_undefined():
    scores = np.array([3.0, 1, 5, 2, 4, 0])
    lone = np.arange(6) == 0
    for second, labels in ((scores, LABELS), (-scores, lone)):
        test = paired_difference(scores, second, labels)
        assert (test.ci95, test.p_two_sided, test.p_greater) == (None, None, None)
        assert bootstrap(scores, second, labels).ci95 is None


def test_one_class_and_nan_are_refused():
    with pytest.raises(ValueError, match="both cases and controls"):
        auc(np.arange(3.0), np.ones(3, bool))
    with pytest.raises(ValueError, match="finite"):
        auc(np.array([np.nan, 1, 2, 3, 4, 5]), LABELS)


def test_delong_matches_proc(reference):
    recorded = json.loads((reference / "reference/delong_proc.json").read_text())
    checked = 0
    for case in recorded["cases"] + recorded["edge_cases"]:
        labels = np.array(case["labels"], bool)
        scores = {name: np.array(arm["scores"], float) for name, arm in case["models"].items()}
        for name, arm in case["models"].items():
            found = auc_with_interval(scores[name], labels)
            assert (found.estimate, found.variance) == approx(
                (arm["auc"], arm["variance"]), abs=1e-9
            )
            assert found.ci95 == (approx(tuple(arm["ci95"]), abs=1e-9) if arm["variance"] else None)
        for pair in case["paired"]:
            test = paired_difference(scores[pair["a"]], scores[pair["b"]], labels)
            assert test.estimate == approx(pair["auc_diff"], abs=1e-9)
            if pair["diff_ci95"][0] == pair["diff_ci95"][1]:
                assert test.p_two_sided is None
                continue
            expected = (pair["p_two_sided"], pair["p_a_greater"], *pair["diff_ci95"])
            assert (test.p_two_sided, test.p_greater, *test.ci95) == approx(expected, abs=1e-9)
            checked += 1
    assert checked >= 10
