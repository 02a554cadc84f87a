"""The cross-disease study from plan to report, on simulated cohorts with a known truth."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import capsule
from capsule.evidence.whole import Evidence
from capsule.files import hash_files
from capsule.judge.running import judge
from tests.builders import pages_of, predictions_of, small_atlas, transfer_plan

SHARED = {"effect": 8, "cell_types": 1, "cases": 20, "controls": 20, "cells": 24}
MARKER = "ENSG90000000001"
COMMONER = {
    "enriched": 3,
    "type_spread": 0,
    "cell_types": 4,
    "cases": 100,
    "controls": 100,
    "cells": 10,
}
PATIENT = {"cell_split": False, "source": {"epochs": 4, "rate": 2e-3, "batch": 32}}
UNLIKE = {"donor_spread": 1, "cell_types": 1, "cells": 50}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """A target with the source's programme, whose ids a spreadsheet would run, in a rare type."""
    folder = tmp_path_factory.mktemp("transfer")
    target = small_atlas(**SHARED, genes=150, depth=120, seed=1)
    target.obs["donor"] = "=" + target.obs["donor"]
    source = small_atlas(**SHARED, genes=150, depth=120)
    source.obs["cell_type"] = np.where(np.arange(len(source)) < 30, "<i>rare</i>", "type 1")
    for name, atlas in {"source": source, "target": target}.items():
        atlas.write_h5ad(folder / f"{name}.h5ad")
    files = {"path": "source.h5ad"}, {"target": {"path": "target.h5ad"}}
    plan = transfer_plan(folder, *files, transfer={"fractions": [0.1, 0.3]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPSULE_CACHE", str(folder / "cache"))
        return capsule.run(plan, out=folder / "out")


def outcomes(run):
    return {verdict.id: verdict.outcome for verdict in run.verdicts}


def test_a_planted_shared_programme_transfers(study):
    (pair,) = study.results.pairs(0.1)
    assert min(pair.arms[arm].auc.value for arm in ("zero-shot", "few-shot", "probe")) > 0.9
    assert pair.arms["pretrained-only"].auc.value < 0.85
    assert (outcomes(study)["T4"], outcomes(study)["T3"]) == ("supported", "not testable")


def test_no_test_donor_is_trained_on_except_in_the_split_by_cell(study):
    splits = pd.read_csv(study.folder / "splits.csv")
    roles = splits.groupby(["analysis", "cohort", "donor"])["role"].nunique()
    assert (roles.groupby("analysis").max() > 1).loc[lambda leaks: leaks].index.str[
        :10
    ].unique() == ["cell-split"]
    honest = splits[~splits["analysis"].str.contains("cell-split")]
    assert honest.groupby(["cohort", "donor"])["role"].nunique().max() == 1
    one = honest[honest["analysis"] == "donor-split/target/10%/type 1"]
    assert set(one["role"][one["cohort"] == "source"]) == {"train", "validation"}
    assert one["donor"][one["cohort"] == "target"].str.startswith("'=").all()


def test_the_results_are_scikit_learns_on_the_evidence(study):
    evidence, table = Evidence.read(study.folder), predictions_of(study.folder)
    assert len(study.results.analyses) == 2 * (2 + 3)
    for analysis in study.results.analyses:
        found = evidence.cell_scores[analysis.name]
        truth = found.labels[found.donor_of]
        for name, arm in analysis.arms.items():
            rows = table[(table["analysis"] == analysis.name) & (table["arm"] == name)]
            assert [arm.f1.value, arm.auc.value, arm.donor_auc.value] == pytest.approx(
                [
                    f1_score(truth, found.arms[name] > 0),
                    roc_auc_score(truth, found.arms[name]),
                    roc_auc_score(rows["label"], rows["score"]),
                ]
            )


def test_the_gene_tables_follow_from_the_sums(study):
    table = pd.read_csv(study.folder / "genes.csv").query(
        "stratum == 'type 1' and cohort == 'target'"
    )
    sums = Evidence.read(study.folder).attention[-1]
    genes = pd.DataFrame(sums.sums.T, columns=["cells", "after", "before"], dtype=float)
    genes = genes.groupby(np.array(sums.names)[sums.entries[1]]).sum()
    genes = genes.assign(expression=pd.Series(sums.expression, sums.names)).query("cells >= 10")
    ranks = genes[["after", "before"]].div(genes["cells"], axis=0).join(genes["expression"])
    expected = ranks.rank(ascending=False).loc[table["gene"]]
    assert table[["rank", "rank_before", "rank_by_expression"]].to_numpy().tolist() == (
        expected.to_numpy().tolist()
    )
    assert (sums.cells, 0.8 < sums.sums[1].sum() / sums.cells < 1) == (100, True)


def test_the_report_marks_every_page_and_names_what_was_not_testable(study):
    pages = pages_of(study.folder)
    assert all("Simulated data · Untrained weights" in page for page in pages)
    assert "source: not testable in <i>rare</i>" in pages[0]
    assert "Prior fine-tuning on source helps in target" in pages[0]
    assert len(list((study.folder / "figures").glob("*.png"))) == 4


def test_verify_passes_and_catches_each_kind_of_change(study, tmp_path):
    verified = capsule.verify(study.folder, refit=True)
    assert (verified.verdicts, "single cells" in verified.unchecked[0]) == (study.verdicts, True)

    def train_on_a_test_donor(stored):
        stored["donors"][0] = stored["donors"][-1]

    def edit(path, change):
        with np.load(path) as file:
            change(stored := dict(file))
        np.savez(path, **stored)

    for name, change, words in [
        ("cells-0.npz", lambda stored: stored["scores"].__imul__(-1), "results.json: analyses"),
        ("cells-0.npz", train_on_a_test_donor, "a donor has two roles"),
        ("attention-0.npz", lambda stored: stored["sums"][1].sort(), "genes.csv: line"),
    ]:
        copy = shutil.copytree(study.folder, tmp_path / words[:4])
        edit(copy / "evidence" / name, change)
        manifest = json.loads((copy / "manifest.json").read_text())
        files = {k: v for k, v in hash_files(copy).items() if k != "manifest.json"}
        (copy / "manifest.json").write_text(json.dumps(manifest | {"files": files}))
        with pytest.raises(capsule.MismatchError, match=words):
            capsule.verify(copy)


@pytest.mark.parametrize(
    ("f1", "low", "outcome"), [(0.901, 0.001, "supported"), (0.9, 0, "not supported")]
)
def test_t1_and_t4_at_their_thresholds(study, tmp_path, f1, low, outcome):
    stated = json.loads((study.folder / "results.json").read_text())
    for analysis in stated["analyses"]:  # only a split by donor at 10% in a cell type may count
        counts = analysis["name"] == "donor-split/target/10%/type 1"
        for arm in analysis["arms"].values():
            arm["f1"]["value"] = f1 if counts else float(outcome != "supported")
    stated["advantages"][0]["gains"]["auc"]["ci95"] = [low, 0.5]
    (tmp_path / "results.json").write_text(json.dumps(stated))
    shutil.copy(study.folder / "plan.yaml", tmp_path)
    verdicts = judge(tmp_path).verdicts
    assert (verdicts[0].outcome, verdicts[3].outcome) == (outcome, outcome)


def test_a_second_run_trains_nothing_and_pseudonyms_hide_every_id(
    study, no_report, monkeypatch, tmp_path
):
    monkeypatch.setenv("CAPSULE_CACHE", str(study.folder.parent / "cache"))
    monkeypatch.setattr("capsule.models.training.store.train", None)
    plan = study.folder.parent / "hidden.yaml"
    plan.write_text((study.folder / "plan.yaml").read_text() + "pseudonyms: true\n")
    again = capsule.run(plan, out=tmp_path / "out")
    assert again.results.analyses == study.results.analyses
    texts = [path.read_text() for path in again.folder.rglob("*.*") if path.suffix != ".npz"]
    texts += [str(found.members) for found in Evidence.read(again.folder).cell_scores.values()]
    assert not any("sim0-" in text or "sim1-" in text for text in texts)


def test_without_a_disease_signal_only_the_split_by_cell_scores(no_report, tmp_path):
    run = capsule.run(transfer_plan(tmp_path, UNLIKE), out=tmp_path / "out")
    honest, leaky = (one.lead.auc for one in run.results.both_splits[0])
    assert honest.ci95[0] < 0.5 < honest.ci95[1]
    assert leaky.ci95[0] > 0.8
    assert any(text.startswith("Splitting cells in place") for text in run.results.warnings)
    assert outcomes(run)["T1"] == "not testable"


def test_a_marker_of_a_commoner_cell_type_tops_the_pooled_list_alone(no_report, tmp_path):
    run = capsule.run(transfer_plan(tmp_path, COMMONER, transfer=PATIENT), out=tmp_path / "out")
    genes = run.results.genes
    assert (genes.pooled.top[0].gene, genes.pooled.top[0].stability) == (MARKER, 1)
    assert (outcomes(run)["T2"], len(genes.stratified)) == ("supported", 4)
    assert MARKER in pd.read_csv(run.folder / "genes-vanishing.csv")["gene"].tolist()


def test_calling_every_cell_a_case_does_not_meet_t1_and_a_gene_is_found_by_its_symbol(
    no_report, tmp_path
):
    lopsided = {"cases": 100, "controls": 9, "cells": 4, "cell_types": 1}
    section = {"cell_split": False, "source": {"epochs": 1}, "attention": {"top": 200}}
    rules = {"T1": {}, "T2": {"gene": "GENE34"}}
    plan = transfer_plan(tmp_path, lopsided, {"target": lopsided}, section, hypotheses=rules)
    run = capsule.run(plan, out=tmp_path / "out")
    assert run.results.pairs(0.1)[0].all_case_f1 > 0.9
    assert outcomes(run) == {"T1": "not supported", "T2": "inconclusive"}
    assert run.results.genes.pooled.find("GENE34").gene == "ENSG90000000034"


def test_absent_weights_give_a_report_and_no_outcome(tmp_path):
    plan = transfer_plan(tmp_path, {}, {"target": {}}, models=[{"ref": "absent/model"}])
    run = capsule.run(plan, out=tmp_path / "out")
    assert set(outcomes(run).values()) == {"not run"}
    assert "no verdict on transfer" in pages_of(run.folder)[0]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"targets": {"target": {"seed": 0}}}, "in both the training cohort 'source' and"),
        ({"targets": {"a": {}, "b": {"seed": 1}}}, "cohort 'a' and the test cohort 'b'"),
        ({"transfer": {"strata": ["type 9"]}}, "No cohort has the cell type 'type 9'"),
        ({"transfer": {"fractions": [0.5]}}, "'fraction' of 'T1' is not among"),
        ({"transfer": {"test": 0.9}}, "leave no donor to train on"),
        ({"hypotheses": {"H1": {}}}, "'H1' cannot be in a plan with 'transfer'"),
        ({"permutation": {"draws": 5}}, "'permutation' does nothing"),
        ({"models": []}, "needs one of 'models'"),
        ({"models": [{"ref": "untrained:scgpt-toy", "pooling": "mean"}]}, "attention from <cls>"),
    ],
)
def test_a_faulty_plan_is_refused_before_any_training(command, tmp_path, cache, changes, words):
    status, printed = command(f"run {transfer_plan(tmp_path, {}, **changes)}")
    assert (status, words in printed, (cache / "tuned").exists()) == (2, True, False), printed
