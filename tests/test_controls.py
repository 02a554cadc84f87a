"""The control arms' features, and how covariates are read."""

import numpy as np
import pandas as pd
import pytest
import scanpy
from anndata import AnnData
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression

from capsule import InputError
from capsule.cohorts.covariates import Covariate, read_covariate
from capsule.cohorts.selection import at_cap
from capsule.cohorts.sources import Source
from capsule.features.adjusted import Adjusted
from capsule.features.controls import Composition, Covariates, Depth, Pseudobulk
from capsule.plans.analysis import BaselinePlan
from capsule.stats.calibrated import calibrated_auc
from capsule.stats.classifier import all_but_one
from capsule.stats.refits import leave_pairs_out
from tests.builders import opened
from tests.oracles.baseline import fold_features, log_cpm
from tests.oracles.calibration import CLASSIFIER

TRAINING = all_but_one(np.zeros(13, bool))


def features(arm, atlas):
    with opened(atlas, cell_type="cell_type") as cohort:
        return arm.fold_features(at_cap(cohort, "all"), TRAINING)


def test_depth_and_composition(atlas):
    table = scanpy.pp.calculate_qc_metrics(atlas, percent_top=None)[0]
    logs = np.log(table[["total_counts", "n_genes_by_counts"]].astype(float))
    np.testing.assert_allclose(features(Depth(), atlas)[0], logs.groupby(atlas.obs["donor"]).mean())
    shares = pd.get_dummies(atlas.obs["cell_type"]).groupby(atlas.obs["donor"]).mean()
    np.testing.assert_allclose(features(Composition(), atlas)[0] ** 2, shares)


def test_pseudobulk_matches_scanpy(atlas):
    found = features(Pseudobulk(BaselinePlan(genes=100)), atlas)
    sums = atlas.to_df().groupby(atlas.obs["donor"]).sum()
    logged = log_cpm(AnnData(type(atlas.X)(sums.to_numpy())))
    for fold in (0, 7):
        expected = fold_features(logged, np.arange(13), TRAINING[fold], 100, 4)
        signs = np.sign((expected * found[fold]).sum(axis=0))
        np.testing.assert_allclose(found[fold] * signs, expected, atol=1e-3)


def test_missing_numbers_are_filled_from_the_training_donors():
    ages = pd.Series([np.nan, 60, 71, np.nan, *range(80, 89)])
    found = Covariates("covariates", [Covariate("age", ages, None)]).fold_features(None, TRAINING)
    for values, inside in zip(found, TRAINING, strict=True):
        imputer = SimpleImputer(add_indicator=True).fit(ages[inside].to_frame())
        np.testing.assert_allclose(values, imputer.transform(ages.to_frame()))


def test_covariates_are_regressed_out_on_the_training_donors():
    random = np.random.default_rng(0)
    batch = np.arange(13) % 3
    covariates = np.c_[random.normal(70, 9, 13), np.eye(3)[batch]]
    values = random.normal(size=(13, 13, 5)) + batch[:, None]
    found = Adjusted(values, covariates[None], TRAINING)[3:9]
    for ours, given, inside in zip(found, values[3:9], TRAINING[3:9], strict=True):
        fit = LinearRegression().fit(covariates[inside], given[inside])
        np.testing.assert_allclose(ours, given - fit.predict(covariates), atol=1e-9)
    explained = (covariates @ random.normal(size=(4, 5)))[None]
    assert not Adjusted(explained, covariates[None], TRAINING)[:].any()


@pytest.mark.parametrize(("disease", "low", "high"), [(0, 0.42, 0.58), (1, 0.8, 1)])
def test_adjusting_removes_a_batch_effect_and_keeps_a_real_one(disease, low, high):
    random, labels, aucs = np.random.default_rng(0), np.arange(40) < 20, []
    for _ in range(20):
        batch = (labels ^ (random.random(40) < 0.2))[:, None] * 1.0
        values = random.normal(size=(40, 20)) + batch * random.normal(0, 2, 20)
        adjusted = Adjusted(
            (values + disease * labels[:, None])[None], batch[None], all_but_one(labels)
        )
        aucs.append(calibrated_auc(leave_pairs_out(CLASSIFIER, adjusted, labels)[1]).estimate)
    assert low < np.mean(aucs) < high


def covariate(values, name="age", donors=None):
    cells = pd.DataFrame({"row": range(len(values)), "donor": donors or range(len(values))})
    return read_covariate(Source("atlas", pd.DataFrame({name: values})), name, cells)


@pytest.mark.parametrize(
    "values",
    [
        [61.5, 90, np.nan],
        pd.Categorical(["61.5", "90", None]),
        [" 61,5", "90+", "Unknown"],
        ["61.5 years", ">90", "N/A"],
        ["61.5-year-old stage", "90 year-old and over stage", "unknown"],
    ],
)
def test_numbers_are_read_as_people_write_them(values):
    found = covariate(values)
    np.testing.assert_array_equal(found.numbers, [61.5, 90, np.nan])
    assert found.shares is None


def test_groups_are_shares_of_a_donors_cells_whatever_their_spelling():
    found = covariate(["Male", "male ", "F", None], "sex", donors=["a", "b", "b", "c"])
    assert found.shares.to_dict("list") == {"": [0, 0, 1], "F": [0, 0.5, 0], "Male": [1, 0.5, 0]}


def test_numbered_groups_are_not_taken_for_amounts_alone():
    assert covariate(np.arange(60) % 20, "seq_batch").shares.shape == (60, 20)
    assert covariate(np.arange(60) % 4, "plate").shares.shape == (60, 4)
    assert covariate(np.arange(60) % 20 + 60).shares is None


@pytest.mark.parametrize("odd", ["eighty", "3 months"])
def test_a_column_that_is_neither_numbers_nor_groups_is_refused(odd):
    with pytest.raises(InputError, match=f"covariate 'age'.*'{odd}'.*remove the column"):
        covariate([odd, *(f"{age} years" for age in range(60, 70))])


def test_a_name_that_only_holds_a_group_word_stays_a_number():
    for name in ("cognitive_composite", "brain_bank_pmi", "pool_size"):
        assert covariate(np.arange(20) * 1.5, name).shares is None


@pytest.mark.parametrize(
    ("values", "message"),
    [(["900", "1,005"], "'1,005' may mark thousands"), (["NA", None], "no value for any donor")],
)
def test_an_ambiguous_or_empty_column_is_refused(values, message):
    with pytest.raises(InputError, match=message):
        covariate(values)
