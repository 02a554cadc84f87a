import json

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader
from scipy.special import expit
from scipy.stats import mannwhitneyu
from sklearn.metrics import brier_score_loss, roc_auc_score

import capsule
from capsule import InputError
from capsule.evidence.manifest import Manifest
from capsule.files import hash_files
from tests.builders import (
    opened,
    pages_of,
    predictions_of,
    small_atlas,
    write_checkpoint,
    write_plan,
)
from tests.oracles.baseline import nested_scores


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A locked plan with a model and an external cohort, its first run and its second."""
    folder = tmp_path_factory.mktemp("study")
    models = [{"ref": str(write_checkpoint(folder / "Geneformer")), "name": "model"}]
    plan = write_plan(folder, small_atlas(), {"other": small_atlas(seed=1)}, models=models)
    capsule.lock(plan)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPSULE_CACHE", str(folder / "cache"))
        return plan, *(capsule.run(plan, out=folder / name) for name in ("first", "second"))


def test_the_run_folder_is_as_documented(study):
    _, run, _ = study
    files = hash_files(run.folder)
    assert {name for name in files if not name.startswith("evidence/")} == {
        *("report.pdf", "report.html", "predictions.csv", "splits.csv", "results.json"),
        *("verdicts.json", "verdicts.xml", "plan.yaml", "plan.lock", "manifest.json"),
        *(f"figures/figure{n}.{kind}" for n in range(1, 7) for kind in ("pdf", "png")),
    }
    del files["manifest.json"]
    assert Manifest.read(run.folder).files == files
    verdict = json.loads((run.folder / "verdicts.json").read_text())["verdicts"][0]
    assert list(verdict) == ["id", "arm", "outcome", "reason", "clauses"]
    assert list(verdict["clauses"][0]) == ["rule", "observed", "threshold", "met", "interval"]


def test_results_follow_from_the_predictions(study):
    _, run, _ = study
    results, table = run.results, predictions_of(run.folder)
    assert ",".join(table.columns) == "analysis,cohort,arm,donor,label,score,probability"
    np.testing.assert_allclose(table["probability"], expit(table["score"] + np.log(7 / 6)))
    analyses = {"primary": results.primary, "transfer-other": results.transfer["other"]}
    analyses |= {f"cells-{level.cap}": level for level in results.levels}
    assert set(table["analysis"]) == set(analyses)
    for (analysis, arm), rows in table.groupby(["analysis", "arm"]):
        found = (results.controls | analyses[analysis].arms)[arm]
        assert found.pooled_auc == pytest.approx(roc_auc_score(rows["label"], rows["score"]))
        assert found.brier == pytest.approx(brier_score_loss(rows["label"], rows["probability"]))
    external = table.query("analysis == 'transfer-other' and arm == 'model'")
    groups = (external.query(f"label == {label}")["score"] for label in (1, 0))
    exact = mannwhitneyu(*groups, alternative="greater", method="exact").pvalue
    assert results.transfer["other"].arms["model"].p_greater == pytest.approx(exact)
    for found in analyses.values():
        difference = found.arms["model"].auc - found.arms["baseline"].auc
        assert found.gains["model"].delta == pytest.approx(difference)


def test_a_models_scores_follow_from_its_embeddings(study):
    plan, run, _ = study
    table = predictions_of(run.folder).query("arm == 'model'").set_index(["analysis", "donor"])

    def donor_means(file, cap):
        vectors = capsule.embed(plan.parent / file, run.plan.models[0].ref).to_df().astype(float)
        with opened(plan.parent / file, [cap]) as cohort:
            sampled = vectors.loc[cohort.cells["barcode"]]
        unit = sampled / np.linalg.norm(sampled, axis=1, keepdims=True)
        return unit.groupby(cohort.cells["donor"].to_numpy()).mean().to_numpy(), cohort.labels

    means, labels = donor_means("0.h5ad", 10)
    _, expected = nested_scores(means[1:], labels[1:], means[:1], run.plan.classifier.c_grid)
    assert table.loc["cells-10", "score"].iloc[0] == pytest.approx(expected[0], abs=0.02)
    _, expected = nested_scores(*donor_means("0.h5ad", 20), donor_means("1.h5ad", 20)[0], [1])
    np.testing.assert_allclose(table.loc["transfer-other", "score"], expected, atol=0.05)


def test_no_donor_is_tested_in_a_fold_that_trains_on_it(study):
    splits = pd.read_csv(study[1].folder / "splits.csv")
    assert ",".join(splits.columns) == "analysis,fold,role,cohort,donor"
    assert not splits.duplicated(["analysis", "fold", "cohort", "donor"]).any()
    tested = splits.query("role == 'test'")
    assert tested.query("analysis == 'primary'")["donor"].nunique() == 13
    roles = splits.query("analysis == 'transfer-other'").value_counts(["role", "cohort"])
    assert roles.to_dict() == {("train", "main"): 13, ("test", "other"): 13}


def test_a_second_run_embeds_nothing_and_repeats_all_but_its_times(study):
    first, second = (Manifest.read(run.folder) for run in study[1:])
    assert (first.models["model"].cells_embedded, second.models["model"].cells_embedded) == (520, 0)
    differing = {name for name in first.files if first.files[name] != second.files[name]}
    assert differing == {"report.pdf", "report.html", "figures/figure2.pdf", "figures/figure2.png"}


def test_absent_weights_and_cohorts_change_only_their_verdicts(atlas, checkpoint, tmp_path):
    (checkpoint / "model.safetensors").unlink()
    models = [{"ref": str(checkpoint), "name": "absent"}, {"ref": f"untrained:{checkpoint}"}]
    plan = write_plan(tmp_path, atlas, {"here": small_atlas(seed=1), "gone": None}, models=models)
    run = capsule.run(plan, out=tmp_path / "run")
    outcomes = {(v.id, v.arm == "absent"): v.outcome for v in run.verdicts}
    assert [outcomes[rule, True] for rule in ("H1", "H4", "H5")] == ["not run"] * 3
    assert outcomes["H1", False] in ("supported", "not supported")
    assert outcomes["H5", False] == "inconclusive"
    assert "absent" not in set(predictions_of(run.folder)["arm"])
    first_page = pages_of(run.folder)[0]
    for words in ("To stage it", "'gone' was not found", "Untrained weights", "Exploratory"):
        assert words in first_page


def test_levels_that_select_the_same_cells_are_inconclusive(atlas, checkpoint, tmp_path, no_report):
    hypotheses = {"H4": {"levels": [30, 60]}}
    plan = write_plan(tmp_path, atlas, models=[{"ref": str(checkpoint)}], hypotheses=hypotheses)
    (verdict,) = capsule.run(plan, out=tmp_path / "run").verdicts
    assert (verdict.id, verdict.outcome) == ("H4", "inconclusive")


def test_a_planted_effect_is_found_and_no_effect_is_not(tmp_path, no_report):
    def baseline_auc(effect):
        atlas = small_atlas(cases=25, controls=25, effect=effect)
        plan = write_plan(tmp_path, atlas, hypotheses={"H1": {}})
        return capsule.run(plan, out=tmp_path / "run").results.primary.arms["baseline"].auc

    assert baseline_auc(0) < 0.7 < 0.85 < baseline_auc(3)


def test_names_stay_text_everywhere(atlas, checkpoint, tmp_path):
    names = ["ΔAUC ≥ 0.05", "<b>Müller", "$x_1$", "=SUM(A1)", "_'{{7*7}}"]
    atlas.obs["donor"] = "=" + atlas.obs["donor"]
    models = [{"ref": str(checkpoint), "name": name} for name in names]
    plan = write_plan(
        tmp_path, atlas, {"+<i>$y$/..": small_atlas(seed=1)}, models=models, title="</style><u>T"
    )
    run = capsule.run(plan, out=tmp_path / "run")
    pages = pages_of(run.folder)
    figure = PdfReader(run.folder / "figures/figure3.pdf").pages[0].extract_text()
    assert all(name in pages[0] and name in figure for name in names)
    assert "</style><u>T" in pages[0]
    assert "<b>Müller" not in (run.folder / "report.html").read_text()
    for file in ("predictions.csv", "splits.csv"):
        table = pd.read_csv(run.folder / file).select_dtypes(exclude="number")
        assert not table.stack().str.match("[=+@-]").any()


@pytest.mark.parametrize("spelling", ["sim0-000", "SIM0-"])
def test_a_donor_in_two_cohorts_is_refused(atlas, tmp_path, spelling):
    same = atlas.copy()
    same.obs["donor"] = same.obs["donor"].str.replace("sim0-000", spelling)
    with pytest.raises(
        InputError, match=f"'{spelling}1'.*training cohort 'main'.*test cohort 'same'"
    ):
        capsule.run(write_plan(tmp_path, atlas, {"same": same}), out=tmp_path / "run")


def test_a_crash_leaves_the_last_run_whole(atlas, tmp_path, monkeypatch, no_report):
    plan, out = write_plan(tmp_path, atlas), tmp_path / "results/run"
    assert [v.outcome for v in capsule.run(plan, out=out).verdicts][1:] == [
        "not run",
        "not testable",
    ]
    before = hash_files(out.parent)
    monkeypatch.setattr("capsule.study.write_report", lambda folder: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        capsule.run(plan, out=out)
    assert hash_files(out.parent) == before


@pytest.mark.parametrize("at_risk", [None, "notes.txt", "results.json", "weights"])
def test_an_earlier_run_is_kept_if_replacing_it_would_lose_anything(
    atlas, checkpoint, tmp_path, at_risk, no_report
):
    plan = write_plan(tmp_path, atlas, models=[{"ref": str(checkpoint)}], hypotheses={"H1": {}})
    out = capsule.run(plan, out=tmp_path / "results/run").folder
    if at_risk == "weights":
        (checkpoint / "model.safetensors").unlink()
    elif at_risk:
        (out / at_risk).write_text("mine")
    before = hash_files(out)
    capsule.run(plan, out=out)
    kept = [hash_files(folder) for folder in out.parent.iterdir() if folder != out]
    assert kept == ([before] if at_risk else [])


@pytest.mark.parametrize("file", ["thesis.tex", "manifest.json"])
def test_only_a_run_folder_is_replaced(atlas, tmp_path, file):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / file).write_text("{}")
    with pytest.raises(InputError, match="not a run folder"):
        capsule.run(write_plan(tmp_path, atlas), out=tmp_path / "mine")
    assert (tmp_path / "mine" / file).read_text() == "{}"


def test_data_names_the_only_folder_that_is_searched(atlas, tmp_path, no_report):
    plan = write_plan(tmp_path, atlas)
    (tmp_path / "elsewhere").mkdir()
    with pytest.raises(InputError, match=r"0\.h5ad of the cohort 'main' was not found"):
        capsule.run(plan, out=tmp_path / "run", data=tmp_path / "elsewhere")
    (tmp_path / "0.h5ad").rename(tmp_path / "elsewhere/0.h5ad")
    assert capsule.run(plan, out=tmp_path / "run", data=tmp_path / "elsewhere").verdicts
