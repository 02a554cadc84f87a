import anndata
import numpy as np
import pandas as pd
import pytest

from capsule.analyses.leave_one_out import pooled
from capsule.cohorts.selection import at_cap
from capsule.errors import InputError
from capsule.features.baseline import Baseline
from capsule.plans.analysis import BaselinePlan, ClassifierPlan
from capsule.stats.classifier import NestedClassifier
from capsule.stats.roc import auc
from tests.builders import opened, small_atlas
from tests.oracles.baseline import fold_features, log_cpm

ONE_OUT = ~np.eye(13, dtype=bool)


def features_of(atlas, training=ONE_OUT, genes=100, components=6):
    with opened(atlas) as cohort:
        arm = Baseline(BaselinePlan(genes=genes, components=components))
        return arm.fold_features(at_cap(cohort, "all"), training)


def assert_same_up_to_sign(found, expected):
    np.testing.assert_allclose(found * np.sign((found * expected).sum(0)), expected, atol=2e-3)


@pytest.mark.parametrize("genes", [100, 220], ids=["dense solver", "Lanczos"])
def test_every_fold_matches_scanpy(atlas, genes, monkeypatch):
    monkeypatch.setattr("capsule.cohorts.sampled_counts.BLOCK_CELLS", 47)  # donors straddle blocks
    monkeypatch.setattr("capsule.cohorts.cohort.KEPT_BYTES", 50_000)
    donor_of = pd.factorize(atlas.obs["donor"], sort=True)[0]
    training = np.vstack([ONE_OUT, np.arange(13) % 3 > 0])
    found = features_of(atlas, training, genes)
    for fold, inside in enumerate(training):
        assert_same_up_to_sign(
            found[fold], fold_features(log_cpm(atlas), donor_of, inside, genes, 6)
        )


def test_a_held_out_donors_counts_change_nothing_fitted_in_its_fold(atlas):
    before = features_of(atlas)
    counts = atlas.X.toarray()
    counts[:30] = np.random.default_rng(0).poisson(np.arange(300) % 7 * 9, (30, 300))
    atlas.X = counts
    after = features_of(atlas)
    np.testing.assert_allclose(after[0, 1:], before[0, 1:], atol=1e-3)
    assert np.abs(after[1, 1:] - before[1, 1:]).max() > 0.5


def test_components_that_the_cells_cannot_span_are_zero():
    found = features_of(small_atlas(cells=1), components=20)
    assert (np.abs(found[:, :, :11]).max(axis=1) > 0).all()
    assert not found[:, :, 11:].any()


def transferred(source, target):
    with opened(source, name="source") as first, opened(target, name="target") as second:
        return Baseline(BaselinePlan(genes=100, components=6)).transfer_features(
            at_cap(first, "all"), at_cap(second, "all")
        )


def test_transfer_fits_on_the_source_and_the_common_genes(atlas):
    target = small_atlas(seed=5)[:, :249:-1].copy()
    target = anndata.concat([target, small_atlas(seed=5)[:, 40:250]], axis=1, merge="first")
    both = anndata.concat([atlas[:, 40:], target])
    donor_of = pd.factorize(both.obs["donor"], sort=True)[0]
    expected = fold_features(log_cpm(both), donor_of, np.arange(26) < 13, 100, 6)
    assert_same_up_to_sign(np.vstack(transferred(atlas, target)), expected)


def test_ids_meet_symbols_where_a_file_gives_both(atlas):
    target = small_atlas(seed=5)
    expected = transferred(atlas, target)[1]
    target.var_names = [f"GENE{n}" for n in range(300)]
    with pytest.raises(InputError, match="share only 0 genes"):
        transferred(atlas, target)
    atlas.var["feature_name"] = list(target.var_names)
    np.testing.assert_allclose(transferred(atlas, target)[1], expected, atol=1e-4)


def test_the_real_cohort_matches_scanpy_and_scikit_learn(reference):
    expected = pd.read_csv(reference / "reference/cortex_baseline.csv", dtype={"donor": str})
    path = reference / "data/velmeshev2019/cortex.h5ad"
    with opened(path, donor="donor_id", case="ASD", control="Control") as cohort:
        classifier = NestedClassifier(**dict(ClassifierPlan()), seed=42)
        cells = at_cap(cohort, "all")
        features = Baseline(BaselinePlan()).fold_features(cells, ~np.eye(23, dtype=bool))
        found = pooled({"baseline": features}, cells, classifier).arms["baseline"]
    assert cohort.donors == list(expected["donor"])
    assert list(found.c) == list(expected["C"])
    np.testing.assert_allclose(found.scores, expected["logit"], atol=1e-3)
    assert auc(found.scores, cohort.labels) == pytest.approx(0.6308, abs=1e-4)
