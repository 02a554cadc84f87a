"""From counts to verdicts, on cohorts with something planted in them."""

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy.sparse import csr_matrix, hstack
from sklearn.metrics import roc_auc_score
from statsmodels.stats.multitest import multipletests

import capsule
from capsule import InputError
from capsule.evidence.scores import read_scores
from capsule.report.rendering import write_report
from tests.builders import pages_of, predictions_of, small_atlas, write_plan
from tests.oracles.baseline import nested_scores

DESCRIBED = {"cell_type": "cell_type", "covariates": ["age", "sex", "batch"]}


@pytest.fixture
def run(tmp_path, checkpoint, no_report):
    def start(atlas, columns=None, out="run", **changes):
        usual = {"models": [{"ref": str(checkpoint), "name": "model"}], "hypotheses": {"H1": {}}}
        plan = write_plan(tmp_path, atlas, columns=columns, **usual | changes)
        return capsule.run(plan, out=tmp_path / out)

    return start


def report_of(run):
    write_report(run.folder)
    return pages_of(run.folder)


def with_a_gain():
    """Genes that the model does not know vary so much that the baseline selects only them."""
    atlas = small_atlas(cases=20, controls=20, cells=20, genes=250, depth=2_000, effect=8)
    random, donor_of = np.random.default_rng(0), pd.factorize(atlas.obs["donor"])[0]
    rates = random.lognormal(1, 1.5, 150) * random.lognormal(0, 1, (40, 150))[donor_of]
    bursts = random.poisson(rates * random.gamma(0.1, 10, rates.shape))
    var = pd.DataFrame(index=[*atlas.var_names, *(f"NOISE{n}" for n in range(150))])
    counts = hstack([atlas.X, csr_matrix(bursts)], "csr")
    return AnnData(counts, obs=atlas.obs, var=var, uns=atlas.uns)


def test_a_planted_gain_is_supported_and_shuffled_labels_are_not(run):
    atlas, settings = with_a_gain(), {"baseline": {"genes": 40, "components": 8}}
    planted = run(atlas, **settings)
    assert planted.verdicts[0].outcome == "supported"
    assert planted.results.permutation.arms["model"].p == 1 / 21

    labels = atlas.obs.groupby("donor", observed=True)["disease"].first()
    labels[:] = np.random.default_rng(0).permutation(labels.to_numpy())
    atlas.obs["disease"] = atlas.obs["donor"].map(labels)
    shuffled = run(atlas, **settings)
    assert shuffled.verdicts[0].outcome == "not supported"
    assert shuffled.results.permutation.arms["model"].p > 0.05


@pytest.mark.parametrize("confounding", [0.8, 0])
def test_a_batch_effect_is_flagged_when_it_carries_the_label(run, confounding):
    effects = {"effect": 0 if confounding else 8, "batch_spread": 0.6, "confounding": confounding}
    atlas = small_atlas(cases=20, controls=20, cells=20, **effects)
    found = run(atlas, DESCRIBED, strata={"by": []}, permutation={"draws": 39, "within": "batch"})
    results, flagged = found.results, bool(confounding)
    assert results.primary.arms["model"].ci95[0] > 0.5
    warnings = [text for text in results.warnings if "confounding: the column" in text]
    assert ["the column 'batch' alone" in text for text in warnings] == [True] * flagged
    assert all(text in report_of(found)[0] for text in warnings)
    assert (results.controls["adjusted-model"].ci95[0] < 0.5) == flagged
    assert (results.permutation.arms["model"].p > 0.05) == flagged


def fitted_in_the_first_fold(folder):
    found, arms = {}, read_scores(folder)["primary"].arms
    for path in (folder / "evidence").glob("features-0-*.npz"):
        with np.load(path) as stored:
            arm = str(stored["arm"])
            found[arm] = stored["features"][0, 1:], arms[arm].c[0]
    return found


def test_a_held_out_donor_changes_nothing_that_is_fitted_in_its_fold(run, atlas):
    settings = {"strata": {"by": []}, "permutation": {"draws": 0}}
    first = (atlas.obs["donor"] == "sim0-0001").to_numpy()
    atlas.obs.loc[atlas.obs["donor"] == "sim0-0002", "age"] = np.nan
    before = run(atlas, DESCRIBED, "before", **settings).folder

    atlas.obs.loc[first, "disease"] = atlas.obs["disease"][first].map(
        {"case": "control", "control": "case"}
    )
    relabelled = run(atlas, DESCRIBED, "relabelled", **settings).folder
    ours, theirs = (
        predictions_of(f).set_index(["donor", "arm"])["score"] for f in (before, relabelled)
    )
    assert set(ours["sim0-0001"].index) >= {"covariates", "untrained-model", "adjusted-baseline"}
    np.testing.assert_allclose(ours["sim0-0001"], theirs["sim0-0001"], atol=1e-7)
    assert (abs(ours["sim0-0003"] - theirs["sim0-0003"]) > 1e-6).all()

    counts = atlas.X.toarray()
    counts[first] = 3 * counts[first][:, ::-1]
    atlas.X, atlas.obs.loc[first, "age"] = csr_matrix(counts), 5
    recounted = fitted_in_the_first_fold(run(atlas, DESCRIBED, "recounted", **settings).folder)
    for arm, (features, c) in fitted_in_the_first_fold(before).items():
        np.testing.assert_allclose(recounted[arm][0], features, atol=2e-3, err_msg=arm)
        assert recounted[arm][1] == c


def test_a_stratum_is_the_study_of_its_cells_and_lists_the_donors_that_lack_it(run):
    atlas = small_atlas(cell_types=2, cells=40)
    obs = atlas.obs
    obs["area"] = np.where(np.arange(len(obs)) % 40 < 20, "<north>", "=south")
    obs.loc[(obs["donor"] == "sim0-0001") & (obs["area"] == "=south"), "area"] = "rare"
    columns = {"cell_type": "cell_type", "region": "area"}
    found = run(atlas, columns, cells="all", controls=[])
    strata = {stratum.name: stratum for stratum in found.results.strata}
    assert (strata["=south"].lacking, strata["rare"].comparison) == ({"sim0-0001": 0}, None)
    text = " ".join(report_of(found))
    assert "=south lacks sim0-0001." in text
    assert "area: <north> (7/6)" in text

    alone = run(atlas[obs["area"] == "=south"].copy(), out="alone", cells="all", controls=[])
    ours = predictions_of(found.folder).query("analysis == 'region-=south'")
    theirs = predictions_of(alone.folder)
    assert list(ours["donor"]) == list(theirs["donor"])
    np.testing.assert_allclose(ours["score"], theirs["score"], atol=1e-4)

    compared = [stratum for stratum in strata.values() if stratum.comparison]
    raw = [arm.p_greater for stratum in compared for arm in stratum.comparison.arms.values()]
    adjusted = [p for stratum in compared for p in stratum.p_holm.values()]
    assert (len(raw), adjusted) == (8, pytest.approx(multipletests(raw, method="holm")[1]))
    gains = [stratum.comparison.gains["model"] for stratum in compared]
    expected = multipletests([gain.p_two_sided or 1 for gain in gains], method="holm")[1]
    assert [gain.p_holm or 1 for gain in gains] == pytest.approx(expected)


def test_another_sampling_seed_takes_the_cells_that_a_plan_with_that_seed_would(run, atlas):
    classifier = {"c_grid": [1]}  # so that the seed draws nothing but cells
    found = run(atlas, sampling_seeds=[7], classifier=classifier, controls=[])
    other = run(atlas, out="other", seed=7, classifier=classifier, controls=[])
    table = predictions_of(found.folder)
    ours, main = (table.query("analysis == @name")["score"] for name in ("seed-7", "primary"))
    np.testing.assert_allclose(ours, predictions_of(other.folder)["score"], atol=1e-4)
    assert not np.allclose(ours, main, atol=0.01)
    assert (
        found.results.resampled[7].gains["model"].delta
        == other.results.primary.gains["model"].delta
    )
    assert sorted(one.donors[0] for one in found.results.removals["model"]) == sorted(
        set(table["donor"])
    )


def test_the_registered_analysis_and_its_simplified_null(run, atlas):
    found = run(
        atlas,
        hypotheses={"H1": {"analysis": "registered"}, "H1c": {}},
        permutation={"draws": 20, "c": 1, "analysis": "registered"},
    )
    assert [verdict.id for verdict in found.verdicts] == ["H1", "H1c"]
    rows = predictions_of(found.folder).query("analysis == 'registered' and arm == 'model'")
    labels, (values,) = (
        rows["label"].to_numpy(),
        np.load(found.folder / "evidence/features-0-1.npz")["features"],
    )

    def scores(grid):
        folds = ~np.eye(13, dtype=bool)
        return [
            nested_scores(values[f], labels[f], values[~f], grid, balanced=False)[1][0]
            for f in folds
        ]

    np.testing.assert_allclose(rows["score"], scores(found.plan.classifier.c_grid), atol=1e-5)
    assert found.verdicts[0].clauses[0].observed == pytest.approx(
        roc_auc_score(labels, rows["score"])
    )
    assert found.results.permutation.arms["model"].observed == pytest.approx(
        roc_auc_score(labels, scores([1]))
    )


def test_a_twin_that_the_plan_lists_is_run_once(run, atlas, checkpoint):
    models = [{"ref": str(checkpoint), "name": "model"}, {"ref": f"untrained:{checkpoint}"}]
    listed, implied = run(atlas, models=models), run(atlas, out="implied")
    twins = [
        {name: arm.auc for name, arm in one.results.controls.items() if arm.kind == "untrained"}
        for one in (listed, implied)
    ]
    auc = listed.results.primary.arms["untrained-geneformer-v2-104m"].auc
    assert twins == [{"untrained-geneformer-v2-104m": auc}, {"untrained-model": auc}]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"permutation": {"within": "bank"}}, "no column 'bank'.*permutation.within"),
        ({"hypotheses": {"H1": {"analysis": "registered"}}}, "needs both.*H1c"),
        ({"models": [{"ref": "x", "name": "depth"}]}, "two arms the name 'depth'"),
        ({"sampling_seeds": [42]}, "must differ"),
        ({"controls": ["covariate"]}, "should be 'covariates'"),
    ],
)
def test_bad_settings_are_refused(run, atlas, changes, message):
    with pytest.raises(InputError, match=message):
        run(atlas, **changes)
