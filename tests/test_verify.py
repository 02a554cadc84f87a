"""`verify` and `report`, on a run folder that was moved and then tampered with."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import capsule
from capsule import InputError, MismatchError
from capsule.evidence.tables import write_table
from capsule.evidence.whole import Evidence
from capsule.files import hash_files
from capsule.judge.running import judge, write_verdicts
from capsule.results.summarise import summarise

ROOT = Path(__file__).parents[1]
# Written by format 1 from simulated donors, and never to be written again.
FORMAT_1 = ROOT / "tests/runs/format-1"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1, tmp_path / "a moved run")


def rewrite_manifest(folder):
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest["files"] = hash_files(folder)
    del manifest["files"]["manifest.json"]
    (folder / "manifest.json").write_text(json.dumps(manifest))


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1, flags=re.MULTILINE)
    assert count == 1
    path.write_text(text)


def edit_arrays(path, **changes):
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {key: change(arrays[key]) for key, change in changes.items()})


def mismatches(folder, **options):
    with pytest.raises(MismatchError) as raised:
        capsule.verify(folder, **options)
    return "\n".join(raised.value.mismatches)


def test_a_folder_of_format_1_verifies_and_is_left_as_it_was(folder):
    for name in ("notes.txt", "plan.yaml~", "figures/figure1-mine.svg", "evidence/._facts.json"):
        (folder / name).write_text("no mismatch")
    before = hash_files(folder)
    verified = capsule.verify(folder, refit=True)
    assert [verdict.id for verdict in verified.verdicts] == ["H1", "H1c", "H4", "H5"]
    assert "cell-type-type 1" in verified.unchecked[0]
    assert hash_files(folder) == before


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "named"),
    [
        (
            "predictions.csv",
            r"(baseline,donor-0002,\d),[^,]+",
            r"\1,9.5",
            'donor donor-0002): score is "9.5"',
        ),
        ("predictions.csv", r"^.*donor-0002.*\n", "", "predictions.csv: line 3 is"),
        ("splits.csv", ",test,", ",train,", 'fold 0, donor donor-0001): role is "train"'),
        ("results.json", r'"auc": [\d.]+', '"auc": 0.999', "primary.arms.baseline.auc is 0.999"),
        ("results.json", r'^ +"Simulated data.*\n', "", "results.json: warnings[0] is"),
        ("results.json", "{", "{{", "results.json: is missing or cannot be read"),
        (
            "verdicts.json",
            '"not supported"',
            '"supported"',
            '.outcome is "supported"; the evidence',
        ),
        ("verdicts.xml", "not supported", "supported", "verdicts.xml: does not give"),
        (
            "plan.yaml",
            "min_gain: 0.05",
            "min_gain: 0.0",
            "plan.yaml: hypotheses.H1.min_gain is 0.0",
        ),
        ("plan.yaml", "cells: 20", "cells: 21", "plan.yaml: cells is 21"),
        ("plan.lock", r'"date": "\d+', '"date": "1999', "history[0].date"),
        (
            "evidence/facts.json",
            '"simulated": true',
            '"simulated": false',
            "results.json: warnings[0]",
        ),
    ],
)
def test_an_alteration_is_named_even_if_the_manifest_is_rewritten(
    folder, file, pattern, replacement, named
):
    edit(folder / file, pattern, replacement)
    if file == "predictions.csv":
        found = mismatches(folder)
        assert f"{file}: its SHA-256 is" in found
        assert named in found
    rewrite_manifest(folder)
    assert named in mismatches(folder)


@pytest.mark.parametrize(
    "change", [lambda wins: 2 - wins, lambda wins: wins[:, 1:], lambda wins: wins[:0]]
)
def test_altered_evidence_no_longer_gives_the_results(folder, change):
    edit_arrays(folder / "evidence/scores-0.npz", wins=change)
    rewrite_manifest(folder)
    assert re.search("results.json: primary.arms|evidence/", mismatches(folder))


@pytest.mark.parametrize(
    ("file", "key", "change", "named"),
    [
        ("scores-0", "wins", lambda wins: 2 - wins, "pair matrix"),
        ("scores-0", "scores", lambda scores: scores + 1e-3, "the score of donor-0001"),
        ("scores-0", "probabilities", lambda values: values / 2, "the probability of donor-0001"),
        ("null", "observed", lambda values: values / 2, "baseline: observed is"),
        ("features-0-1", "features", lambda values: values[:, 1:], "features-0-1.npz: is missing"),
        ("null", "draws", lambda draws: draws / 2, "null.npz: baseline, draw"),
    ],
)
def test_a_forgery_of_everything_but_the_features_needs_a_refit(folder, file, key, change, named):
    edit_arrays(folder / f"evidence/{file}.npz", **{key: change})
    evidence = Evidence.read(folder)
    for name, rows in evidence.tables.items():
        write_table(folder / name, rows)
    summarise(evidence).write(folder)
    edit(folder / "manifest.json", '"format": 1', '"format": 2')
    write_verdicts(folder, judge(folder))
    rewrite_manifest(folder)
    capsule.verify(folder)
    assert named in mismatches(folder, refit=True)


def test_a_refit_is_not_escaped_by_removing_the_features(folder):
    (folder / "evidence/features-0-1.npz").unlink()
    rewrite_manifest(folder)
    assert "features-0-1.npz: is missing" in mismatches(folder, refit=True)


def test_links_and_newer_formats_are_refused(folder):
    edit(folder / "manifest.json", '"format": 1', '"format": 3')
    with pytest.raises(InputError, match="newer capsule"):
        capsule.verify(folder)
    (folder / "evidence/scores-99.npz").symlink_to(folder / "plan.yaml")
    with pytest.raises(InputError, match="not a plain file"):
        capsule.verify(folder)


def test_the_report_is_rendered_again_to_the_same_bytes(folder):
    (folder / "report.pdf").write_text("damaged")
    shutil.rmtree(folder / "figures")
    assert "report.pdf: its SHA-256" in mismatches(folder)
    capsule.render_report(folder)
    first = hash_files(folder)
    capsule.verify(folder)
    capsule.render_report(folder)
    assert hash_files(folder) == first


def test_the_published_values_reach_the_adjudicated_outcomes():
    verified = capsule.verify("published")
    assert {verdict.id: verdict.outcome for verdict in verified.verdicts} == {
        "H1": "not supported",
        "H2": "not testable",
        "H3": "not testable",
        "H4": "not run",
        "H4s": "supported",
        "H5": "inconclusive",
    }
    h1, *_, h4s, h5 = verified.verdicts
    assert [clause.met for clause in h1.clauses] == [True, False, None]
    assert h4s.clauses[0].observed == pytest.approx(0.044)
    assert [(clause.observed, clause.met) for clause in h5.clauses] == [
        (0.694, True),
        (0.324, False),
    ]


def test_other_published_values_would_reach_other_outcomes(tmp_path, monkeypatch):
    copy = shutil.copytree(ROOT / "capsule", tmp_path / "capsule")
    values = copy / "published/pd-fm-bench.yaml"
    edit(values, r"^subtypes: .*", "subtypes: {arms: {geneformer-v2-104m: {ari: 0.4}}}")
    monkeypatch.setattr("capsule.judge.running.PACKAGE", copy)
    assert "H2 supported, H3 not testable" in mismatches("published")


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_the_guides_r_lines_give_our_pooled_auc_and_delong_p(folder):
    guide = (ROOT / "docs/reviewing.md").read_text()
    script = re.search(r"```r\n(.*?)```", guide, re.DOTALL)[1]
    finished = subprocess.run(
        ["Rscript", "-"], input=script, cwd=folder, capture_output=True, text=True
    )
    if "no package called" in finished.stderr:
        pytest.skip("pROC is not installed")
    printed = [float(value) for value in re.findall(r"\d\.\d+(?:e-\d+)?", finished.stdout)]
    primary = json.loads((folder / "results.json").read_text())["primary"]
    (gain,) = primary["gains"].values()
    ours = [arm["pooled_auc"] for arm in primary["arms"].values()] + [gain["delong_p_two_sided"]]
    assert printed == pytest.approx(ours, rel=1e-6)
