import numpy as np
import pandas as pd
import pytest

import capsule
from capsule import InputError
from tests.builders import pages_of, predictions_of, small_atlas, write_plan


def test_no_donor_id_is_left_in_the_run_folder(atlas, checkpoint, tmp_path):
    other = small_atlas(seed=1)
    for cohort in (atlas, other):
        cohort.obs["donor"] = "Secret" + cohort.obs["donor"]
    atlas = atlas[np.arange(atlas.n_obs) >= 27].copy()  # a short donor, who also lacks strata
    atlas.obs.loc[atlas.obs["donor"] == "Secretsim0-0005", "disease"] = "other"
    atlas.obs.loc[atlas.obs["donor"] == "Secretsim0-0006", "batch"] = "Secretsim0-0006_lib"
    settings = {
        "models": [{"ref": str(checkpoint)}],
        "columns": {"cell_type": "cell_type", "covariates": ["batch"]},
        "sampling_seeds": [1],
    }
    plan = write_plan(tmp_path, atlas, {"other": other}, pseudonyms=True, **settings)
    capsule.lock(plan)

    def exclude(donor):
        line = f"    exclude_donors: [{donor}]  # {donor} is an outlier\n"
        plan.write_text(original.replace("    role: primary\n", line))

    original = plan.read_text()
    exclude("Secretsim0-0003")
    locked = capsule.lock(plan, amend="Dropped secretsim0-0003; kept Secretsim0-0004.")
    run = capsule.run(plan, out=tmp_path / "results/run")

    texts = pages_of(run.folder)
    for path in run.folder.rglob("*.*"):
        if path.suffix == ".npz":
            texts += [str(values.tolist()) for values in np.load(path).values()]
        elif path.suffix not in (".pdf", ".png"):
            texts.append(path.read_text())
    assert not any("secret" in text.lower() or locked.salt in text for text in texts)
    assert "Amended: “Dropped [id]; kept [id].”" in " ".join(texts)
    assert run.results.history[-1].plan_sha256 == locked.plan_sha256
    capsule.verify(run.folder, refit=True)

    (key,) = (tmp_path / "results").glob("run.key-*.csv")
    named = predictions_of(run.folder).merge(
        pd.read_csv(key), left_on="donor", right_on="pseudonym"
    )
    truth = pd.concat([atlas.obs, other.obs]).groupby("donor", observed=True)["disease"].first()
    assert list(named["label"] == 1) == list(truth[named["donor_y"]] == "case")

    exclude("Secretsim0-0004")
    with pytest.raises(InputError, match="has changed since it was locked"):
        capsule.run(plan, out=tmp_path / "results/run")


def test_counts_in_a_reason_are_not_taken_for_short_numeric_ids(atlas, tmp_path, no_report):
    atlas.obs["donor"] = atlas.obs["donor"].str[-2:].str.lstrip("0")
    plan = write_plan(tmp_path, atlas, pseudonyms=True, hypotheses={"H1": {}})
    capsule.lock(plan)
    plan.write_text(plan.read_text().replace("cells: 20", "cells: 10"))
    capsule.lock(plan, amend="Cut to 10 cells, since donor 12 has few")
    history = capsule.run(plan, out=tmp_path / "run").results.history
    assert history[-1].reason == "Cut to 10 cells, since donor [id] has few"
