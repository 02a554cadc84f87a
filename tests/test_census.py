"""The built-in transfer plan, against a local store in the Census's schema."""

import json
import sys

import anndata
import numpy as np
import pandas as pd
import pytest

import capsule
from capsule.downloads.census_choice import RUNS_A_DONOR, choose_cells, choose_donors
from capsule.plans.loading import load_plan
from tests.builders import pages_of
from tests.census import AD, ALS, PD, write_census

PLAN = load_plan("neuro-transfer")


@pytest.fixture(scope="module")
def _store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("census") / "soma"
    return folder, *write_census(folder)


@pytest.fixture
def store(_store, monkeypatch):
    monkeypatch.setenv("CAPSULE_CENSUS", str(_store[0]))
    return _store


def copy_of_plan(folder, *changes):
    text = PLAN.text.decode()
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    (folder / "plan.yaml").write_text(text)
    return folder / "plan.yaml"


def test_cohorts_are_matched_disjoint_and_hold_the_stores_counts(store, hub_replica, tmp_path):
    _, obs, counts = store
    capsule.fetch("neuro-transfer", data=tmp_path / "data")
    files = {
        p.name.split("-")[0]: anndata.read_h5ad(p) for p in (tmp_path / "data/census").iterdir()
    }
    donors = pd.concat({name: one.obs.drop_duplicates("donor_id") for name, one in files.items()})
    assert donors["donor_id"].is_unique
    keys = [donors.index.get_level_values(0), "dataset_id", "disease"]
    assert donors.groupby(keys, observed=True).size().to_dict() == {
        ("alzheimers", "mixed", AD): 12,
        ("alzheimers", "mixed", "normal"): 12,
        ("parkinsons", "mixed", PD): 11,
        ("parkinsons", "mixed", "normal"): 11,
        ("als", "motor", ALS): 4,
        ("als", "motor", "normal"): 4,
    }
    for cells in files.values():
        rows = cells.obs_names.astype(int)
        assert (counts[rows] != cells.X).nnz == 0
        assert cells.obs["cell_type"].tolist() == obs["cell_type"][rows].tolist()
        assert cells.uns["citation"].endswith("from: Made up.")


def test_the_plan_runs_from_nothing_and_then_needs_no_store(
    store, hub_replica, command, tmp_path, monkeypatch
):
    shorter = ("cells: 20000", "cells: 400"), ("[0.1, 0.25, 0.5, 1]", "[0.1]"), ("s: 3,", "s: 1,")
    plan = copy_of_plan(tmp_path, *shorter)
    assert command(f"run {plan} --out out")[0] == 0
    verdicts = json.loads((tmp_path / "out/verdicts.json").read_text())["verdicts"]
    assert [v["reason"] for v in verdicts[:2]] == [
        "Not evaluated on als.",
        "EMX2 is not in the pooled list.",
    ]
    text = " ".join(pages_of(tmp_path / "out"))
    for words in ("CELLxGENE Census 2025-11-08", "als: not testable in any stratum", "GENE"):
        assert words in text
    monkeypatch.setitem(sys.modules, "tiledbsoma", None)
    status, printed = command(f"check {plan}")
    assert (status, "als would be not testable in astrocytes" in printed) == (0, True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (("tissue_general:", "organ:"), "no column 'organ' for 'where'"),
        (
            ("case: Alzheimer disease", "case: Alzheimer's"),
            "both cases and controls for 'alzheimers'",
        ),
        (("brain,", "\"brain') or True or ('\","), "both cases and controls"),
        (("version: 2025-11-08", "version: 2024-07-01"), "is the Census of 2025-11-08"),
        (("    dataset: dataset_id\n", ""), "needs 'donor: donor_id'"),
    ],
)
def test_a_wrong_query_is_explained(store, command, tmp_path, change, words):
    status, printed = command(f"run {copy_of_plan(tmp_path, change)}")
    assert (status, words in printed) == (2, True), printed


def test_a_missing_store_or_extra_is_explained(command, monkeypatch):
    assert "The Census 2025-11-08 could not be read" in command("run neuro-transfer")[1]
    monkeypatch.setitem(sys.modules, "tiledbsoma", None)
    status, printed = command("run neuro-transfer")
    assert (status, "extra 'census'" in printed) == (2, True)


def test_a_donors_cells_come_in_a_few_runs_from_all_along_its_rows():
    cells = pd.DataFrame(
        {"soma_joinid": range(9_050), "donor_id": np.repeat([*"abc"], [4_000, 5_000, 50])}
    )
    rows = choose_cells(cells.assign(dataset_id="x").sample(frac=1, random_state=0), 600, 1)
    assert cells["donor_id"][rows].value_counts().to_dict() == {"a": 200, "b": 200, "c": 50}
    assert (np.diff(rows) > 1).sum() <= 2 * RUNS_A_DONOR
    assert len(set(rows[rows < 4_000] // 500)) == RUNS_A_DONOR


def test_an_id_that_may_be_two_people_is_left_out():
    rows = [("x", "1", AD), ("y", "1", "normal"), ("x", "p7", AD), ("x", "P007", "normal")]
    rows += [("x", "2", AD), ("y", "2", AD), ("x", "3", "normal"), ("x", "4", "normal || cataract")]
    found = pd.DataFrame(rows, columns=["dataset_id", "donor_id", "disease"])
    chosen = choose_donors(found, PLAN.plan.cohorts, 0)["alzheimers"]
    assert chosen[["dataset_id", "donor_id"]].to_numpy().tolist() == [["x", "2"], ["x", "3"]]
