"""Whole commands, start-up included, against the same call in a warm Python process."""

import shutil
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import yaml

import capsule
from capsule.cohorts.simulation import simulate
from capsule.plans.loading import BUILTIN
from capsule.plans.schema import Simulation


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPSULE_CACHE", "cache")
    return lambda: shutil.rmtree("cache", ignore_errors=True)


def command(line):
    words = [sys.executable, "-m", "capsule", *line.split()]
    return lambda: subprocess.run(words, check=True, capture_output=True, text=True).stdout


def test_demo(race, empty_cache, tmp_path):
    peers = {"Python": lambda: empty_cache() or capsule.run("demo", out="python")}
    race(command("run demo --out command"), peers, rounds=1)
    tables = [(tmp_path / name / "predictions.csv").read_bytes() for name in ("python", "command")]
    assert tables[0] == tables[1]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """97 donors, two models, eight cell types, four covariates and every default analysis."""
    folder = tmp_path_factory.mktemp("study")
    plan = yaml.safe_load((BUILTIN / "demo.yaml").read_text())
    plan["cohorts"]["simulated-discovery"]["simulate"] |= {
        "cases": 73,
        "controls": 24,
        "cell_types": 8,
    }
    plan["models"].append({"ref": "untrained:geneformer-toy", "name": "mean", "pooling": "mean"})
    del plan["permutation"]
    (folder / "plan.yaml").write_text(yaml.safe_dump(plan))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPSULE_CACHE", str(folder / "cache"))
        return capsule.run(folder / "plan.yaml", out=folder / "run").folder


@pytest.mark.parametrize(
    ("line", "call", "says"),
    [
        ("verify", capsule.verify, "Verified"),
        ("verify --refit", partial(capsule.verify, refit=True), "features give the scores"),
        ("report", capsule.render_report, "report.pdf"),
        ("power", capsule.power, "Detectable"),
    ],
    ids=["verify", "refit", "report", "power"],
)
def test_the_reviewers_commands(race, study, line, call, says):
    printed, _ = race(command(f"{line} {study}"), {"Python": lambda: call(study)})
    assert says in printed


@pytest.mark.parametrize("cells", [10, 2_000])
def test_embed(race, empty_cache, cells):
    simulate(Simulation(cases=5, controls=5, cells=cells, genes=4_000)).write_h5ad("atlas.h5ad")
    model = "untrained:geneformer-toy"
    peers = {"Python": lambda: empty_cache() or capsule.embed("atlas.h5ad", model)}
    line = f"embed atlas.h5ad --model {model} --out vectors.h5ad"
    printed, theirs = race(command(line), peers, rounds=1, items=10 * cells)
    assert f"{theirs['Python'].n_obs:,} cells" in printed


@pytest.mark.parametrize("donors", [97, 10_000])
def test_compare(race, donors):
    scores = np.random.default_rng(0).normal(size=(donors, 4))
    table = np.c_[range(donors), np.arange(donors) % 2, scores]
    np.savetxt("scores.csv", table, delimiter=",", header="donor,label,a,b,c,d", comments="")
    printed, theirs = race(
        command("compare scores.csv"), {"Python": lambda: capsule.compare("scores.csv")}
    )
    assert f"{theirs['Python']['arms']['a']['auc']:.3f}" in printed


def test_help(race):
    bare = [sys.executable, "-c", "pass"]
    printed, _ = race(command("--help"), {"bare Python": lambda: subprocess.run(bare)}, rounds=5)
    assert "compare" in printed
