"""The built-in Parkinson's plans, against simulated replicas that are served from loopback."""

import json
import shutil

import pandas as pd
import pytest

import capsule
from capsule.plans.analysis import PermutationPlan
from capsule.plans.loading import load_plan
from tests.builders import pages_of, predictions_of
from tests.replicas import CENSUS, FULLARD, repinned, write_mirror
from tests.servers import serving


@pytest.fixture(scope="module")
def mirror(tmp_path_factory):
    return write_mirror(tmp_path_factory.mktemp("mirror"))


@pytest.fixture
def server(mirror, hub_replica, monkeypatch):
    monkeypatch.setattr(PermutationPlan, "draws_for", lambda *_: 10)
    with serving(mirror) as server:
        monkeypatch.setenv("CAPSULE_MIRROR", server.url)
        yield server


def outcomes(folder):
    verdicts = json.loads((folder / "verdicts.json").read_text())["verdicts"]
    assert [verdict["arm"] for verdict in verdicts[:2]] == ["geneformer-v2-104m", "scgpt-human"]
    return {verdict["id"]: verdict["outcome"] for verdict in verdicts}


def test_pd_quick_runs_from_nothing_in_one_command(command, server, tmp_path):
    status, printed = command("run pd-quick")
    assert (status, "To download: 1 file" in printed) == (0, True)
    pages = pages_of(tmp_path / "results/pd-quick")
    assert "6 “Parkinson disease” and 8 “normal” simulated donors" in pages[0]
    assert "Exploratory" not in pages[0]


def test_pd_fm_bench_from_fetch_to_pdf(command, server, hub_replica, mirror, tmp_path):
    plan = repinned("pd-fm-bench", mirror, tmp_path)
    server.cut_at[f"{FULLARD}.h5ad"] = 500_000
    status, printed = command(f"fetch {plan} --data data")
    assert (status, "cut short" in printed, "kamath is ready" in printed) == (2, True, True)
    server.cut_at.clear()
    assert command(f"fetch {plan} --data data")[0] == 0
    assert (f"{FULLARD}.h5ad", "bytes=499999-") in server.requests
    server.requests.clear()
    hub_replica.clear()

    assert command(f"run {plan} --data data --out whole")[0] == 0
    assert server.requests == hub_replica == []
    assert command("verify whole")[0] == 0
    whole, first = predictions_of(tmp_path / "whole"), outcomes(tmp_path / "whole")
    sizes = (
        whole.drop_duplicates(["cohort", "donor"]).groupby("cohort")["label"].agg(["sum", "size"])
    )
    assert sizes.T.to_dict("list") == {
        "fullard": [73, 97],
        "wang": [23, 32],
        "adams": [14, 22],
        "adams-young": [14, 23],
        "kamath": [6, 14],
    }
    assert first["H4"] == "not run"
    tuned = whole[whole["analysis"] == "fine-tuning-adams"]
    assert (tuned["arm"].nunique(), tuned["donor"].nunique()) == (4, 21)  # P4560 may be Kamath's
    assert {first[name] for name in ("H1", "H1c", "H2", "H3", "H4s", "H5")} <= {
        "supported",
        "not supported",
    }
    text = " ".join(pages_of(tmp_path / "whole"))
    for words in (
        "Beside the published study",
        "aged controls",
        "under 200 detected genes",
        "P4560",
    ):
        assert words in text

    # The built-in plan itself: Adams's replicas fail its real hashes, and Kamath is gone.
    for name in ("adams", "kamath"):
        shutil.rmtree(tmp_path / "data" / name)
    server.statuses[load_plan(plan).plan.cohorts["kamath"].download.files[3].file] = 404
    status, printed = command("run --out part")
    assert (status, "this runs 'pd-fm-bench'" in printed) == (0, True)
    part = predictions_of(tmp_path / "part")
    whole = whole[~whole["analysis"].str.startswith("fine-tuning")]
    expected = whole[whole["cohort"].isin(["fullard", "wang"])].reset_index(drop=True)
    pd.testing.assert_frame_equal(part, expected, check_exact=True)
    changed = {"H2": "not testable", "H3": "not testable", "H5": "inconclusive"}
    assert outcomes(tmp_path / "part") == first | changed
    page = pages_of(tmp_path / "part")[0]
    assert ("HTTP 404" in page, "downloaded and discarded" in page) == (True, True)


def test_the_full_plan_runs_h4s_registered_levels(command, server, mirror, tmp_path):
    own = f"--cohort 'adams={mirror}/*/geo/samples/**/*.h5'"
    own += f" --cohort fullard={mirror / CENSUS / FULLARD}.h5ad"
    assert command(f"run pd-fm-bench-full {own} --out full")[0] == 0
    assert not (tmp_path / "data/fullard").exists()
    results = json.loads((tmp_path / "full/results.json").read_text())
    assert [level["cap"] for level in results["levels"]] == ["5000", "25000", "50000"]
    assert (results["primary"]["cells"], results["transfer"]["adams"]["cases"]) == (97 * 110, 14)
    assert outcomes(tmp_path / "full")["H4"] == "inconclusive"  # no replica donor has so many
    assert "named in place of the plan's" in pages_of(tmp_path / "full")[0]


def test_a_missing_primary_atlas_stops_the_run_before_any_other_download(command, server, tmp_path):
    server.statuses[f"{FULLARD}.h5ad"] = 404
    status, printed = command("run pd-fm-bench")
    assert (status, "HTTP 404" in printed) == (2, True)
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["fullard"]


def test_the_plans_agree_with_each_other_and_with_the_sample_tables(reference):
    usual, full = (load_plan(name).plan for name in ("pd-fm-bench", "pd-fm-bench-full"))
    assert (usual.cohorts, usual.overlaps, usual.models) == (
        full.cohorts,
        full.overlaps,
        full.models,
    )
    assert capsule.power("pd-fm-bench")["any model"].cases == 73
    adams, table = (
        usual.cohorts["adams"],
        pd.read_csv(reference / "data/pd_atlases/adams_samples.csv"),
    )
    planned = [[one.file, one.bytes, one.md5] for one in adams.download.files[1:]]
    assert planned == table[["file", "bytes", "md5"]].to_numpy().tolist()
    assert adams.exclude_donors == list(table["donor_id"][table["omitted_by_authors"]])
    counted = pd.read_csv(reference / "data/pd_atlases/kamath_donors.csv")["disease"].value_counts()
    expect = usual.cohorts["kamath"].expect
    assert (expect.cases, expect.controls) == (counted["Parkinson disease"], counted["normal"])
