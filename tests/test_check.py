import numpy as np

import capsule
from tests.builders import small_atlas, write_plan


def test_a_sound_plan_is_described(command, atlas, checkpoint, tmp_path):
    atlas = atlas[5:].copy()
    atlas.layers["counts"], atlas.X = atlas.X.copy(), atlas.X.log1p()
    plan = write_plan(tmp_path, atlas, models=[{"ref": str(checkpoint)}])
    status, printed = command(f"check {plan}")
    assert status == 0
    for words in (
        "main 7 6 30 (25 to 30) 1 layers/counts 300",
        "main 250 (83.3%)",
        "520 cells to embed",
    ):
        assert words in " ".join(printed.split())
    capsule.embed(atlas, checkpoint)
    assert capsule.check(plan).estimate.cells_to_embed == 260  # the untrained control's
    assert not (tmp_path / "results").exists()


def test_every_problem_is_found_in_one_pass(command, atlas, checkpoint, tmp_path):
    atlas.obs.iloc[0, atlas.obs.columns.get_loc("disease")] = "other"
    atlas.obs["rin"] = np.nan
    logged, foreign = small_atlas(seed=1), small_atlas(seed=2)
    logged.X = logged.X.log1p()
    foreign.var_names = [f"{n}_at" for n in range(300)]
    foreign.obs["rin"] = 7
    plan = write_plan(
        tmp_path,
        atlas,
        {"logged": logged, "foreign": foreign, "lost": None},
        columns={"covariates": ["rin"], "keep": {"sex": ["female", "male"]}},
        models=[{"ref": str(checkpoint)}, {"ref": "geneformer-v1-10m"}, {"ref": "genefromer"}],
    )
    capsule.lock(plan)
    plan.write_text(plan.read_text() + "seed: 1\n")
    status, printed = command(f"check {plan}")
    assert status == 2
    expected = [
        "has changed since it was locked",
        "'sim0-0001' has more than one label",
        "0.h5ad: the column 'rin' has no value",
        "1.h5ad has no column 'rin'",
        "1.h5ad has no raw counts",
        "share only 0 genes",
        "only 0 of 300 genes",
        "'genefromer' is neither",
        "lost would be left out",
        "geneformer-v1-10m would not be run",
    ]
    assert [words for words in expected if words not in printed] == []
    assert f"{len(expected)} problems" in printed


def test_the_trial_reads_enough_cells_for_a_donors_minimum(atlas, tmp_path, monkeypatch):
    monkeypatch.setattr("capsule.checking.CELLS_READ", 5)
    plan = write_plan(tmp_path, atlas, columns={"quality": {"min_cells": 15}})
    assert capsule.check(plan).problems == []
