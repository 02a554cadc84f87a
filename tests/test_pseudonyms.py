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
    settings = {
        "models": [{"ref": str(checkpoint)}],
        "columns": {"cell_type": "cell_type"},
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
    assert "Amended: “Dropped donor-0003; kept donor-0004.”" in " ".join(texts)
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
