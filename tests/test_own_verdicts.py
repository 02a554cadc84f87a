"""A user's own verdict tests: locked with the plan, and run only when they are named."""

import re
from pathlib import Path

import pytest

import capsule
from capsule import InputError, MismatchError
from capsule.judge.clauses import Verdicts
from capsule.judge.running import write_verdicts
from tests.builders import pages_of, write_plan
from tests.test_verify import edit, rewrite_manifest

GUIDE = Path(__file__).parents[1] / "docs/verdicts.md"


@pytest.fixture
def own(tmp_path):
    """The manual's example, which also leaves a mark when it is imported."""
    (tmp_path / "mine").mkdir()
    example = re.search(r"```python\n(.*?)```", GUIDE.read_text(), re.DOTALL)[1]
    mark = f"\nopen({str(tmp_path / 'imported')!r}, 'w').close()\n"
    (tmp_path / "mine/test_mine.py").write_text(example + mark)
    return tmp_path / "mine"


@pytest.fixture
def plan(tmp_path, atlas, checkpoint, own):
    models = [{"ref": str(checkpoint), "name": "model"}]
    return write_plan(tmp_path, atlas, models=models, hypotheses={"H1": {}}, verdicts="mine")


def test_it_appears_in_the_report_and_is_rechecked_only_when_named(plan, own, tmp_path):
    capsule.lock(plan)
    run = capsule.run(plan, out=tmp_path / "run", verdicts=own)
    mine = run.verdicts[-1]
    assert (mine.id, mine.clauses[0].observed) == (
        "U1",
        run.results.controls["depth"].leads["model"].delta,
    )
    assert (
        "U1. The model beats sequencing depth alone (the author's own test)"
        in pages_of(run.folder)[0]
    )

    (tmp_path / "imported").unlink()
    trusting = capsule.verify(run.folder)
    assert ([v.id for v in trusting.verdicts], trusting.as_expected) == (["H1"], False)
    assert trusting.unchecked[0].startswith("Not rechecked: U1 for model")
    assert not (tmp_path / "imported").exists()
    assert capsule.verify(run.folder, verdicts=own).verdicts == run.verdicts

    edit(run.folder / "verdicts.json", r'"threshold": 0.1\b', '"threshold": 0.2')
    rewrite_manifest(run.folder)
    with pytest.raises(MismatchError, match=r"verdicts\[U1, model\].clauses\[0\].threshold"):
        capsule.verify(run.folder, verdicts=own)
    edit(own / "test_mine.py", r"0\.1\b", "0.2")
    with pytest.raises(InputError, match="does not hold the verdict tests that this run used"):
        capsule.verify(run.folder, verdicts=own)


def test_a_plan_alone_runs_no_code_and_says_so(plan, tmp_path, no_report):
    run = capsule.run(plan, out=tmp_path / "run")
    assert not (tmp_path / "imported").exists()
    assert any("own verdict tests were not run" in warning for warning in run.results.warnings)
    assert not run.as_expected


def test_a_changed_test_needs_an_amendment(plan, own, tmp_path):
    capsule.lock(plan)
    edit(own / "test_mine.py", r"0\.1\b", "0.2")
    for action in (
        lambda: capsule.lock(plan),
        lambda: capsule.run(plan, out=tmp_path / "run", verdicts=own),
    ):
        with pytest.raises(InputError, match=r"'test_mine.py' differ.*--amend"):
            action()
    assert len(capsule.lock(plan, amend="stricter").history) == 2


def test_a_test_that_cannot_load_stops_the_run_before_it_reads_anything(plan, own, tmp_path):
    (own / "test_mine.py").write_text("def test_(:")
    (tmp_path / "0.h5ad").unlink()
    with pytest.raises(InputError, match=r"(?s)in error.*SyntaxError"):
        capsule.run(plan, out=tmp_path / "run", verdicts=own)


def test_a_built_in_id_is_refused_even_if_the_plan_lacks_it(plan, own, tmp_path):
    edit(own / "test_mine.py", "U1", "H2")
    with pytest.raises(InputError, match="'H2' is a built-in rule's"):
        capsule.run(plan, out=tmp_path / "run", verdicts=own)


def test_its_verdict_cannot_be_dropped_or_flipped_unnoticed(plan, own, tmp_path, no_report):
    edit(own / "test_mine.py", r"0\.1\b", "2")
    folder = capsule.run(plan, out=tmp_path / "run", verdicts=own).folder
    judged = Verdicts.read(folder)
    h1, mine = judged.verdicts
    flipped = mine.model_copy(update={"outcome": "supported"})
    for verdicts, message in (([h1], "is absent"), ([h1, flipped], "its clauses do not give")):
        write_verdicts(folder, judged.model_copy(update={"verdicts": verdicts}))
        rewrite_manifest(folder)
        with pytest.raises(MismatchError, match=f"U1, model.*{message}"):
            capsule.verify(folder)
