import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from capsule.stats.external import external_auc, mann_whitney_p


@settings(max_examples=30)
@given(*[st.lists(st.integers(0, 4), min_size=2, max_size=5)] * 2)
def test_the_exact_p_counts_every_labelling_even_with_ties(cases, controls):
    def rank_sum(first, second, axis):
        ranks = stats.rankdata(np.concatenate([first, second], axis), axis=axis)
        return ranks[..., : first.shape[axis]].sum(axis)

    expected = stats.permutation_test(
        (cases, controls), rank_sum, alternative="greater", n_resamples=np.inf, vectorized=True
    )
    scores = np.array(cases + controls, float)
    found = mann_whitney_p(scores, np.arange(len(scores)) < len(cases))
    assert found == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("cases", "controls", "method"),
    [(1, 1, "exact"), (4, 9, "exact"), (70, 40, "exact"), (300, 200, "asymptotic")],
)
def test_p_matches_scipy(cases, controls, method):
    labels = np.arange(cases + controls) < cases
    scores = np.random.default_rng(0).normal(size=len(labels)) + 0.3 * labels
    scores = scores if method == "exact" else scores.round(1)
    expected = stats.mannwhitneyu(
        scores[labels], scores[~labels], alternative="greater", method=method
    )
    assert mann_whitney_p(scores, labels) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize(
    ("cases", "controls", "clears"), [(1, 1, False), (2, 2, False), (4, 9, True)]
)
def test_perfect_separation_clears_chance_only_with_enough_donors(cases, controls, clears):
    labels = np.arange(cases + controls) < cases
    found = external_auc(labels.astype(float), labels)
    assert (found.estimate, found.ci95[1]) == (1, 1)
    assert found.ci95[0] < 0.7
    assert (found.ci95[0] > 0.5) == clears


@pytest.mark.parametrize(
    ("cases", "controls", "auc", "spread"),
    [(4, 9, 0.5, 1), (4, 9, 0.9, 1), (12, 12, 0.97, 1), (15, 100, 0.75, 3)],
)
def test_the_interval_covers(cases, controls, auc, spread):
    random, labels = np.random.default_rng(0), np.arange(cases + controls) < cases
    shift = stats.norm.ppf(auc) * np.hypot(1, spread)
    draws = random.normal(labels * shift, np.where(labels, spread, 1), (2000, len(labels)))
    bounds = np.array([external_auc(scores, labels).ci95 for scores in draws])
    assert np.mean((bounds[:, 0] <= auc) & (auc <= bounds[:, 1])) >= 0.93
