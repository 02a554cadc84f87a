"""Statistics over cells and genes, against scikit-learn and slow twins."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import ndtr
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler

from capsule.stats.cell_metrics import donor_weights, f1_score, resampled_metrics, widened_interval
from capsule.stats.gene_ranks import stability
from capsule.stats.holdout import holdout_log_odds
from tests.builders import donors

SEEDS = st.integers(0, 2**31)


@given(SEEDS, st.integers(1, 5), st.integers(1, 5))
def test_a_draw_gives_the_metrics_of_its_donors_cells_repeated(seed, cases, controls):
    random = np.random.default_rng(seed)
    labels = random.permutation(np.arange(cases + controls) < cases)
    donor_of = np.arange(len(labels)).repeat(random.integers(1, 9, len(labels)))
    log_odds = random.integers(-2, 3, len(donor_of)).astype(float)  # with ties, and zeros
    weights = donor_weights(labels, 2, seed)
    assert (weights[0] == 1).all()
    assert (weights[:, labels].sum(axis=1) == cases).all()
    found = resampled_metrics(log_odds, donor_of, labels, weights)
    assert f1_score(log_odds, labels[donor_of]) == pytest.approx(found.f1[0])
    for row, f1, auc in zip(weights.astype(int), found.f1, found.auc, strict=True):
        cells = np.arange(len(donor_of)).repeat(row[donor_of])
        truth, scores = labels[donor_of[cells]], log_odds[cells]
        assert f1 == pytest.approx(metrics.f1_score(truth, scores > 0, zero_division=0))
        assert auc == pytest.approx(metrics.roc_auc_score(truth, scores))


def test_a_draw_without_cells_in_a_class_is_left_out():
    labels, weights = np.array([True, True, False]), np.array([[1.0, 1, 1], [0, 2, 1]])
    found = resampled_metrics(np.array([1.0, -1]), np.array([0, 2]), labels, weights)
    np.testing.assert_equal([found.f1, found.auc], [[1, np.nan]] * 2)
    assert widened_interval(found.auc, 2) is None


@pytest.mark.parametrize("in_a_class", [4, 12])
def test_the_interval_covers_where_a_plain_one_does_not(in_a_class):
    random, labels = np.random.default_rng(0), np.arange(2 * in_a_class) < in_a_class
    donor_of, weights = np.arange(len(labels)).repeat(20), donor_weights(labels, 1_000, 0)
    truth, covered = ndtr(0.7 / 2), []
    for _ in range(400):
        scores = (random.normal(size=len(labels)) + 0.7 * labels)[donor_of]
        scores += random.normal(size=len(scores))
        draws = resampled_metrics(scores, donor_of, labels, weights).auc[1:]
        intervals = widened_interval(draws, in_a_class), np.percentile(draws, [2.5, 97.5])
        covered.append([low <= truth <= high for low, high in intervals])
    widened, plain = np.mean(covered, axis=0)
    assert plain < widened
    assert 0.93 <= widened <= 0.99


@given(SEEDS, st.integers(1, 8))
def test_stability_counts_the_draws_whose_list_holds_a_gene(seed, top):
    random = np.random.default_rng(seed)
    cells = random.integers(0, 4, (6, 7)).astype(float)
    sums, weights = cells * random.random(cells.shape), donor_weights(np.arange(6) < 3, 9, seed)
    expected = np.zeros(7)
    for row in weights:
        means = {
            g: row @ sums[:, g] / (row @ cells[:, g]) for g in range(7) if row @ cells[:, g] >= 8
        }
        expected[sorted(means, key=means.get, reverse=True)[:top]] += 1 / len(weights)
    found = stability(csr_array(sums), csr_array(cells), weights, 8, top)
    np.testing.assert_allclose(found, expected)


@pytest.mark.parametrize(("cells", "features"), [(400, 12), (30, 60)])
def test_the_probe_is_scikit_learns(cells, features):
    values, labels = donors(cells, cells // 2, features, effect=0.4)
    train, validation, test = np.array_split(np.arange(len(labels)), 3)
    scaled, grid = StandardScaler().fit(values[train]).transform(values), [0.001, 0.1, 10]
    fits = [
        LogisticRegression(C=c, tol=1e-10, max_iter=999).fit(scaled[train], labels[train])
        for c in grid
    ]
    best = min(
        fits,
        key=lambda f: metrics.log_loss(labels[validation], f.predict_proba(scaled[validation])),
    )
    sets = ((values[rows], labels[rows]) for rows in (train, validation))
    found = holdout_log_odds(*sets, values[test], grid)
    np.testing.assert_allclose(found, best.decision_function(scaled[test]), atol=1e-4)
