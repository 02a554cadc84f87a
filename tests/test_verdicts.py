"""The verdict files, run on one real run folder whose results are edited to reach each outcome."""

import copy
import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import yaml
from pydantic import ValidationError

import capsule
from capsule.judge.clauses import clause
from capsule.judge.running import judge, write_verdicts
from capsule.locations import shipped
from tests.builders import small_atlas, write_plan

ARM = "untrained-geneformer-toy"
PASSING = {
    f"primary/arms/{ARM}/auc": 0.9,
    f"primary/gains/{ARM}/delta": 0.85 - 0.8,  # a hair under 0.05 in floating point
    f"primary/gains/{ARM}/p_two_sided": 0.01,
    f"levels/0/gains/{ARM}/delta": 0.1,
    f"levels/1/gains/{ARM}/delta": 0.15,
    **{f"transfer/{cohort}/arms/{ARM}/auc": 0.65 for cohort in "ab"},
    **{f"transfer/{cohort}/arms/{ARM}/ci95": [0.5, 0.8] for cohort in "ab"},
}
GONE = object()


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("verdicts")
    external = {"a": small_atlas(seed=1), "b": small_atlas(seed=2)}
    plan = write_plan(folder, small_atlas(), external, models=[{"ref": "untrained:geneformer-toy"}])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPSULE_CACHE", str(folder / "cache"))
        patch.setattr("capsule.study.write_report", lambda folder: None)
        return capsule.run(plan, out=folder / "run").folder


@pytest.fixture
def edited(original, tmp_path):
    def edit(changes):
        folder = shutil.copytree(original, tmp_path / "run")
        results = json.loads((folder / "results.json").read_text())
        for path, value in [*PASSING.items(), *changes.items()]:
            *parents, last = [int(key) if key.isdigit() else key for key in path.split("/")]
            node = results
            for key in parents:
                node = node[key]
            node[last] = value
            if value is GONE:
                del node[last]
        (folder / "results.json").write_text(json.dumps(results))
        return folder

    return edit


YES, NO, UNSURE = "supported", "not supported", "inconclusive"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [YES, YES, YES]),
        (
            {
                f"primary/arms/{ARM}/auc": 0.75,
                f"levels/1/gains/{ARM}/delta": 0.049,
                f"transfer/b/arms/{ARM}/auc": 0.649,
            },
            [NO, NO, NO],
        ),
        (
            {f"primary/gains/{ARM}/delta": 0.0499, f"transfer/a/arms/{ARM}/ci95": [0.499, 1]},
            [NO, YES, NO],
        ),
        ({f"primary/gains/{ARM}/p_two_sided": 0.05, "transfer/b": GONE}, [NO, YES, UNSURE]),
        (
            {
                f"primary/gains/{ARM}/p_two_sided": None,
                "levels/1/unchanged_donors": 7,
                f"transfer/a/arms/{ARM}/ci95": None,
            },
            [UNSURE, UNSURE, UNSURE],
        ),
        (
            {
                f"primary/gains/{ARM}/p_two_sided": None,
                f"primary/gains/{ARM}/delta": 0,
                "levels/1/unchanged_donors": 6,
                f"transfer/a/arms/{ARM}/auc": 0.1,
                "transfer/b": GONE,
            },
            [NO, YES, UNSURE],
        ),
        (
            {f"levels/{n}/gains/{ARM}/delta": 0 for n in (0, 1)}
            | {f"levels/{n}/gains/{ARM}/ci95": None for n in (0, 1)},
            [YES, UNSURE, YES],
        ),
        (
            {f"levels/{n}/gains/{ARM}/delta": 0 for n in (0, 1)}
            | {f"levels/{n}/arms/{arm}/auc": 1 for n in (0, 1) for arm in (ARM, "baseline")},
            [YES, UNSURE, YES],
        ),
        ({f"primary/arms/{ARM}": GONE}, ["not run"] * 3),
        (
            {f"primary/arms/{ARM}": GONE, "transfer": {}},
            ["not run"] * 2 + ["not testable"],
        ),
    ],
)
def test_outcomes(edited, changes, expected):
    folder = edited(changes)
    judged = judge(folder)
    write_verdicts(folder, judged)
    verdicts = judged.verdicts
    assert [(v.id, v.arm) for v in verdicts] == [("H1", ARM), ("H4", ARM), ("H5", ARM)]
    assert [v.outcome for v in verdicts] == expected
    suite = ElementTree.parse(folder / "verdicts.xml").find("testsuite")
    assert int(suite.get("failures")) == expected.count(NO)
    assert int(suite.get("skipped")) == 3 - expected.count(NO) - expected.count(YES)


@pytest.mark.parametrize(("registered_p", "calibrated_p"), [(0.01, 0.2), (0.2, 0.01), (0.01, 0.01)])
def test_h1_and_h1c_each_follow_their_own_analysis(edited, registered_p, calibrated_p):
    folder = edited({f"primary/gains/{ARM}/p_two_sided": calibrated_p})
    results = json.loads((folder / "results.json").read_text())
    results["registered"] = copy.deepcopy(results["primary"]) | {"estimator": "registered"}
    results["registered"]["gains"][ARM]["p_two_sided"] = registered_p
    (folder / "results.json").write_text(json.dumps(results))
    plan = yaml.safe_load((folder / "plan.yaml").read_text())
    plan["hypotheses"] |= {"H1": {"analysis": "registered"}, "H1c": {}}
    (folder / "plan.yaml").write_text(yaml.safe_dump(plan))
    h1, h1c, *_ = judge(folder).verdicts
    assert (h1.id, h1.outcome == YES) == ("H1", registered_p < 0.05)
    assert (h1c.id, h1c.outcome == YES) == ("H1c", calibrated_p < 0.05)
    assert ("DeLong" in h1.clauses[2].rule, "calibrated" in h1c.clauses[2].rule) == (True, True)


def run_pytest(*arguments):
    command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", str(shipped("verdicts"))]
    return subprocess.run([*command, *arguments], capture_output=True, text=True)


def test_pytest_reads_a_run_folder_as_data(edited):
    folder = edited({f"primary/arms/{ARM}/auc": 0.6, "transfer": {}})
    (folder / "conftest.py").write_text("raise SystemExit('a stranger ran code')")
    finished = run_pytest("--results", str(folder))
    assert "1 failed, 1 passed, 1 skipped" in finished.stdout
    assert "not met: AUC > 0.75 (observed 0.600; 95% interval" in finished.stdout
    assert "H5 is not testable: No data for a, b." in finished.stdout
    assert f"H1, {ARM}: not supported" in finished.stdout
    assert "Traceback" not in finished.stdout
    assert "add --results DIR" in run_pytest().stderr


@pytest.mark.parametrize(
    "body",
    ["1 / 0", "assert False", "pass", "pytest.skip('no ruling')", "trial.decide(MET); 1 / 0"],
)
def test_an_error_in_a_verdict_test_is_never_an_outcome(edited, tmp_path, body, monkeypatch):
    (tmp_path / "rules").mkdir()
    (tmp_path / "rules/test_broken.py").write_text(
        "import pytest\nfrom capsule.judge.clauses import clause\nMET = clause('x', 1, '>', 0)\n"
        f"@pytest.mark.rule('U1')\ndef test_it(trial):\n    {body}\n"
    )
    folder = edited({})
    with pytest.raises(capsule.InputError, match="rules is in error"):
        judge(folder, tmp_path / "rules")
    monkeypatch.setattr("capsule.judge.running.shipped", lambda name: tmp_path / "rules")
    with pytest.raises(RuntimeError, match="verdict test is in error"):
        judge(folder)


def test_nan_never_reaches_an_outcome():
    with pytest.raises(ValidationError):
        clause("AUC", float("nan"), ">", 0.75)


@pytest.mark.parametrize(
    ("observed", "shown"),
    [(0.75, "0.750"), (0.75004, "0.75004"), (0.7496, "0.7496"), (-0.2, "−0.200"), (2e-5, "2e-05")],
)
def test_a_shown_value_cannot_seem_to_contradict_its_clause(observed, shown):
    assert clause("AUC", observed, ">", 0.75).shown == shown
