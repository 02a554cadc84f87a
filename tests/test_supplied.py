"""The user's own embeddings as an arm."""

import anndata
import numpy as np
import pandas as pd
import pytest

import capsule
from capsule.errors import InputError
from tests.builders import pages_of, predictions_of, small_atlas, write_plan
from tests.formats import LAYOUTS

QUICK = {"controls": [], "permutation": {"draws": 0}, "hypotheses": {"H1": {}, "H5": {}}}


def vectors_of(atlas):
    values = np.random.default_rng(0).normal(size=(atlas.n_obs, 5)).round(4)
    return pd.DataFrame(
        values + (atlas.obs["disease"] == "case").to_numpy()[:, None], atlas.obs_names
    )


def test_every_way_of_supplying_gives_the_models_own_scores(atlas, checkpoint, tmp_path):
    other = small_atlas(seed=3)
    for data in (atlas, other):
        data.obsm["X_mine"] = capsule.embed(data, checkpoint, precision="float32").X
    whole = pd.concat(pd.DataFrame(data.obsm["X_mine"], data.obs_names) for data in (atlas, other))
    whole.astype(float).sample(frac=1, random_state=0).to_csv(tmp_path / "table.csv.gz")
    for name, data in (("main", atlas), ("other", other)):
        anndata.AnnData(whole.loc[data.obs_names[::-1]].rename(columns=str)).write_h5ad(
            tmp_path / f"{name}.h5ad"
        )
    models = [
        {"ref": str(checkpoint), "name": "model", "precision": "float32"},
        {"ref": "obsm:X_mine"},
        {"ref": "table:table.csv.gz"},
        {"ref": "table:{cohort}.h5ad", "name": "files"},
    ]
    plan = write_plan(tmp_path, atlas, {"other": other}, models=models, **QUICK)
    run = capsule.run(plan, out=tmp_path / "out")
    scores = predictions_of(run.folder).pivot(
        index=["analysis", "donor"], columns="arm", values="score"
    )
    for arm in ("X_mine", "table", "files"):
        np.testing.assert_allclose(scores[arm], scores["model"], atol=1e-4)
    assert (
        "(X_mine, table, files): capsule cannot tell what they were fitted on"
        in pages_of(run.folder)[0]
    )
    capsule.verify(run.folder, refit=True)


@pytest.mark.parametrize(
    "save",
    [
        lambda table: table.to_csv(),
        lambda table: table.to_csv(sep="\t", header=False),
        lambda table: (
            "\ufeffMy embedding\n\n" + table.to_csv(sep=";", decimal=",").replace("\n", ";\r\n")
        ),
        lambda table: table.to_csv(sep=" ", quoting=2, index_label=False),
    ],
)
def test_a_table_as_people_save_it_gives_the_donors_means(atlas, tmp_path, save, no_report):
    table, data = vectors_of(atlas), LAYOUTS["10x folders"](tmp_path / "data", atlas)
    (tmp_path / "mine.txt").write_bytes(save(table).encode())
    atlas.obs[["donor", "disease"]].drop_duplicates().to_csv(tmp_path / "donors.csv", index=False)
    columns = {"path": str(data), "sheet": "donors.csv"}
    models = [{"ref": "table:mine.txt", "unit_length": False}]
    plan = write_plan(tmp_path, None, columns=columns, models=models, cells="all", **QUICK)
    found = predictions_of(capsule.run(plan, out=tmp_path / "out").folder).query("arm == 'mine'")
    means = table.groupby(atlas.obs["donor"]).mean()
    expected = capsule.compare_representations({"a": means.to_numpy()}, found["label"].to_numpy())
    np.testing.assert_allclose(found["score"], expected.scores["a"], atol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda table: table[7:],
            "no embedding for 7 of the 390 sampled cells of 'main', such as 'sim0",
        ),
        (lambda table: table.rename({"sim0-0001-0": "sim0-0001-0\nb"}), "for 1 of the 390"),
        (lambda table: table.reset_index(drop=True), "no embedding for 390 of"),
        (lambda table: pd.concat([table, table[:2]]), "more than one row for 2 of"),
        (lambda table: table.mask(table == table.iloc[3, 4]), "missing or infinite for 1 of"),
        (lambda table: table.assign(type="neuron"), "the row of 'sim0-0001-0'.*'neuron'"),
    ],
)
def test_a_bad_table_is_an_error_with_a_count(atlas, tmp_path, change, message):
    change(vectors_of(atlas)).to_csv(tmp_path / "mine.csv")
    plan = write_plan(tmp_path, atlas, models=[{"ref": "table:mine.csv"}], cells="all")
    with pytest.raises(InputError, match=message):
        capsule.run(plan, out=tmp_path / "out")


def test_one_row_never_serves_two_cohorts(atlas, tmp_path):
    (other := small_atlas(seed=3)).obs_names = atlas.obs_names
    vectors_of(atlas).to_csv(tmp_path / "mine.csv")
    plan = write_plan(tmp_path, atlas, {"other": other}, models=[{"ref": "table:mine.csv"}])
    with pytest.raises(InputError, match="names a cell of 'main' and one of 'other'"):
        capsule.run(plan, out=tmp_path / "out")


def test_a_missing_key_lists_those_there_are(atlas, tmp_path):
    atlas.obsm["X_pca"] = vectors_of(atlas).to_numpy()
    plan = write_plan(tmp_path, atlas, models=[{"ref": "obsm:X_scVI"}])
    with pytest.raises(InputError, match=r"260 sampled cells have no embedding.*'X_pca'"):
        capsule.run(plan, out=tmp_path / "out")
