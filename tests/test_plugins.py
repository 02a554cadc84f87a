"""The manual's example, from outside the package."""

import re
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

import capsule
from tests.builders import pages_of, predictions_of, write_plan

MANUAL = (Path(__file__).parents[1] / "docs/adding-a-model.md").read_text()


@pytest.fixture
def installed(atlas, tmp_path, monkeypatch):
    """As pip would leave it. Yields the model's reference and its matrix."""
    toml, code = (
        re.search(rf"```{kind}\n(.*?)```", MANUAL, re.S)[1] for kind in ("toml", "python")
    )
    project = tomllib.loads(toml)["project"]
    ((group, entries),) = project["entry-points"].items()
    (about := tmp_path / "site/projection-1.0.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    entries["geneformer-toy"] = entries["projection"]
    lines = "".join(f"{name} = {target}\n" for name, target in entries.items())
    (about / "entry_points.txt").write_text(f"[{group}]\n{lines}")
    (tmp_path / "site/projection.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path / "site")
    matrix = np.random.default_rng(5).normal(size=(201, 6))
    np.savez(tmp_path / "mine.npz", genes=[*atlas.var_names[:99:-1], "ABSENT"], matrix=matrix)
    yield f"projection:{tmp_path / 'mine.npz'}", matrix
    sys.modules.pop("projection", None)


def test_a_model_from_another_package_runs_in_every_analysis(installed, atlas, tmp_path):
    ref, matrix = installed
    expected = np.log1p(atlas.X.toarray()[:, :99:-1]) @ matrix[:-1]
    np.testing.assert_allclose(capsule.embed(atlas, ref).X, expected, atol=1e-4)

    atlas.obsm["by hand"] = expected
    plan = write_plan(
        tmp_path, atlas, models=[{"ref": ref, "name": "mine"}, {"ref": "obsm:by hand"}]
    )
    run = capsule.run(plan, out=tmp_path / "out")
    scores = predictions_of(run.folder).pivot(
        index=["analysis", "donor"], columns="arm", values="score"
    )
    np.testing.assert_allclose(scores["mine"], scores["by hand"], atol=1e-3)
    assert not np.allclose(
        scores["mine"]["primary"], scores["untrained-mine"]["primary"], atol=0.01
    )
    assert "projection (from projection 1.0)" in " ".join(pages_of(run.folder))
    assert {verdict.arm for verdict in run.verdicts} == {"mine", "by hand"}


def test_a_plugin_cannot_replace_a_built_in_model_or_give_the_wrong_shape(
    installed, atlas, monkeypatch
):
    assert capsule.embed(atlas, "untrained:geneformer-toy").n_vars == 96
    with pytest.raises(capsule.InputError, match="do not reach the model projection"):
        capsule.embed(atlas, installed[0], pooling="mean")
    monkeypatch.setattr("projection.Projection.embed", lambda self, counts: np.ones(6))
    with pytest.raises(capsule.InputError, match=r"gave an array of shape \(6,\)"):
        capsule.embed(atlas, installed[0])
