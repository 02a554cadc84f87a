import json
import shutil
import subprocess
import sys
import sysconfig
import zipfile
from pathlib import Path

import anndata
import pytest

import capsule
from capsule.files import hash_files
from capsule.plans.loading import load_plan
from tests import builders
from tests.builders import pages_of, write_plan

ROOT = Path(__file__).parents[1]
COLUMNS = "--donor donor --label disease --case case --control control"


def test_init_lock_run_and_bad_input_after(command, atlas, checkpoint, tmp_path):
    atlas.write_h5ad("atlas.h5ad")
    model = "--model Geneformer/Geneformer-V2-104M --cell-type cell_type --covariate age"
    assert command(f"init atlas.h5ad {COLUMNS} {model} --cells 12 --out mine.yaml")[0] == 0
    assert command("lock mine.yaml")[0] == 0
    status, printed = command("run mine.yaml")
    assert status == 0
    assert "not testable" in printed
    assert "Report: results/mine/report.pdf" in printed
    before = hash_files(tmp_path / "results")

    def refused(cause):
        status, printed = command("run mine.yaml")
        assert (status, hash_files(tmp_path / "results")) == (2, before)
        assert cause in printed

    (checkpoint / "model.safetensors").write_bytes(b"broken")
    refused("model.safetensors is not a whole safetensors file")
    del atlas.obs["age"]
    atlas.write_h5ad("atlas.h5ad")
    refused("no column 'age'")
    with Path("mine.yaml").open("a") as plan:
        plan.write("title: changed\n")
    refused("--amend")


def test_strict_compares_outcomes_with_the_plans_expectation(command, atlas, tmp_path, no_report):
    for expected, status in (("supported", 4), ("not run", 0)):
        write_plan(tmp_path, atlas, hypotheses={"H1": {"expect": expected}})
        assert command("run study.yaml --strict")[0] == status


def test_power_before_and_after_a_run(command, atlas, checkpoint, tmp_path, no_report):
    atlas.obs["disease"] = atlas.obs["disease"].mask(atlas.obs["donor"] == "sim0-0001", "other")
    write_plan(tmp_path, atlas, models=[{"ref": str(checkpoint), "name": "model"}], controls=[])
    before = json.loads(command("power study.yaml --json")[1])["any model"]
    assert (before["cases"] + before["controls"], before["noise"]) == (12, "assumed")
    assert "97 donors (yours)" in command("power study.yaml --cases 73 --controls 24")[1]
    command("run study.yaml --out run")
    gain = json.loads(Path("run/results.json").read_text())["primary"]["gains"]["model"]
    after = json.loads(command("power run --json")[1])["model"]
    assert after["gain_spread"] == pytest.approx(gain["variance"] ** 0.5)
    assert after["ruled_out_above"] == gain["ci95"][1]
    assert "The data rule out" in command("power run")[1]
    assert command("power run --cases 9 --controls 9")[0] == 2
    Path("0.h5ad").unlink()
    assert "Or give --cases and --controls" in command("power study.yaml")[1]


def test_init_takes_the_usual_columns_unless_others_are_named(atlas, tmp_path):
    atlas.obs = atlas.obs.rename(columns={"age": "Age at death", "cell_type": "CellType"})
    atlas.obs["tissue"], atlas.obs["stage"] = "brain", atlas.obs["disease"]
    atlas.write_h5ad(tmp_path / "atlas.h5ad")

    def cohort(name, **options):
        plan = capsule.init(
            tmp_path / "atlas.h5ad", **builders.COLUMNS, out=tmp_path / name, **options
        )
        return load_plan(plan).plan.cohorts["atlas"]

    found = cohort("usual.yaml")
    assert found.covariates == ["Age at death", "sex", "pmi", "batch"]
    assert (found.cell_type, found.region) == ("CellType", None)
    assert cohort("named.yaml", covariates=["sex"]).covariates == ["sex"]


def test_verify_and_its_exit_statuses(command):
    shutil.copytree(ROOT / "tests/runs/format-1", "moved")
    status, printed = command("verify moved")
    assert (status, "Verified: " in printed) == (0, True)
    stated = json.loads(Path("moved/verdicts.json").read_text())
    assert json.loads(command("verify moved --json")[1]) == stated
    assert command("verify moved --strict")[0] == 4
    Path("moved/predictions.csv").unlink()
    for name in ("verify", "report"):
        status, printed = command(f"{name} moved")
        assert (status, "predictions.csv: is missing" in printed) == (3, True)


def test_verify_loads_no_heavy_library():
    line = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "capsule",
        "verify",
        ROOT / "tests/runs/format-1",
    ]
    finished = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {row.rsplit("|")[-1].strip() for row in finished.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "scanpy", "anndata", "pandas", "sklearn", "matplotlib"}


def test_embed(command, atlas, checkpoint):
    atlas.write_h5ad("atlas.h5ad")
    assert command(f"embed atlas.h5ad --model {checkpoint} --out v.h5ad --pooling mean")[0] == 0
    found = anndata.read_h5ad("v.h5ad")
    assert (found.shape, found.uns["capsule"]["pooling"]) == ((390, 32), "mean")


@pytest.mark.parametrize(
    "line",
    [
        "run nothing.yaml",
        "run demo --data nowhere",
        "run demo --out .",
        "lock nothing.yaml",
        "verify nothing",
        "verify published --refit",
        "report .",
        "power nothing.yaml",
        "power demo --cases 20",
        "power demo --baseline-auc 75",
        "power demo --correlation nan",
        "compare nothing.csv",
        f"init nothing.h5ad {COLUMNS} --out plan.yaml",
        "embed nothing.h5ad --model untrained:geneformer-toy --out v.h5ad",
    ],
)
def test_bad_input_exits_2(command, line):
    status, printed = command(line)
    assert status == 2
    assert "Error: " in printed


def test_compare_loads_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("donor,label,a\nw,1,3\nx,1,1\ny,0,2\nz,0,0\n")
    line = [sys.executable, "-X", "importtime", "-m", "capsule", "compare", tmp_path / "t.csv"]
    finished = subprocess.run([*line, "--json"], capture_output=True, text=True, check=True)
    assert json.loads(finished.stdout)["arms"]["a"]["auc"] == 0.75
    loaded = {row.rsplit("|")[-1].strip() for row in finished.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "scanpy", "anndata", "pandas", "scipy", "matplotlib"}


def test_the_demo_runs_and_verifies_from_a_wheel(tmp_path, monkeypatch):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    # As on a cluster: no home that can be written, and another NumPy in the user's site folder.
    monkeypatch.setenv("HOME", "/dev/null/home")
    monkeypatch.delenv("CAPSULE_CACHE")
    monkeypatch.setenv("PYTHONUSERBASE", str(tmp_path / "user"))
    theirs = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": tmp_path / "user"}))
    theirs.mkdir(parents=True)
    (theirs / "numpy.py").write_text("raise SystemExit('the wrong NumPy')")

    def printed(*words):
        finished = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, check=True, capture_output=True
        )
        return (finished.stdout + finished.stderr).decode()

    assert printed("-c", "import capsule; print(capsule.__file__)").startswith(
        str(tmp_path / "site")
    )
    assert "runs 'demo'" in printed("-m", "capsule", "run")
    for folder in ("results/demo", "published"):
        assert "Verified: " in printed("-m", "capsule", "verify", folder)
    demo = tmp_path / "results/demo"
    outcomes = [v["outcome"] for v in json.loads((demo / "verdicts.json").read_text())["verdicts"]]
    assert len(outcomes) == 5 * 2
    assert set(outcomes) <= {"supported", "not supported"}
    assert "not supported" in outcomes
    assert all("Simulated data · Untrained weights" in page for page in pages_of(demo))
