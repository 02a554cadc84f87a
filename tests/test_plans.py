import re
from pathlib import Path

import pytest

import capsule
from capsule import InputError
from capsule.plans import schema
from capsule.plans.hypotheses import H1
from capsule.plans.loading import BUILTIN, load_plan
from capsule.plans.locking import checked_lock
from tests.builders import COLUMNS

PLAN = """\
name: study
cohorts:
  main:
    path: atlas.h5ad
    donor: donor
    label: disease
    case: yes
    control: 007
hypotheses:
  H1:
  H4: {levels: [10, all]}
"""
BOMB = "a0: &a0 x" + "".join(f"\na{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(40))


@pytest.fixture
def path(tmp_path):
    (tmp_path / "study.yaml").write_text(PLAN)
    return tmp_path / "study.yaml"


def test_values_stay_as_typed(path):
    plan = load_plan(path).plan
    assert (plan.cohorts["main"].case, plan.cohorts["main"].control) == (["yes"], ["007"])
    assert (plan.hypotheses.h1.min_auc, plan.levels) == (0.75, [10, "all"])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("label:", "lable:", "cohorts.main.lable: is not a known key; did you mean 'label'?"),
        ("    donor: donor\n", "", "cohorts.main.donor: is missing"),
        ("donor: donor", "donor:", "cohorts.main.donor: has no value"),
        ("H1:", "H1: {alpha: 5}", "hypotheses.H1.alpha: should be less than or equal to 1"),
        ("H1:", "H1: {alpha: nan}", "hypotheses.H1.alpha"),
        ("H1:", "H1: 0.75", "hypotheses.H1: must hold 'key: value' lines"),
        ("H1:", "H9:", "hypotheses.H9: is not a known key"),
        ("[10, all]", "[20, 10]", "hypotheses.H4: 'levels' must rise"),
        ("[10, all]", "[10, 1.5]", "hypotheses.H4.levels[1]: must be a positive whole number"),
        ("name: study", "name: study\nmodels: geneformer", "models: must be a list"),
        ("name: study", "name: study\nmodels: [{ref: a/m}, {ref: b/m}]", "two arms the name 'm'"),
        (
            "name: study",
            "name: study\ndonor: x",
            "donor: is not a known key; it belongs in another",
        ),
        ("name: study", "name: ../study", "'name' becomes a folder's name"),
        ("name: study", "name: a\nname: b", "line 2: the key 'name' appears twice"),
        ("name: study", f"name: study\n{BOMB}\ncells: *a40", "cells: must be a positive"),
        ("name: study", f"{BOMB}\n*a40 : x", "a key must be plain text"),
        ("name: study", "name: " + "[" * 500, "nesting goes deeper"),
        ("name: study", 'name: "a\\0b"', "name: must not hold control characters"),
        ("    path", "\tpath", "line 4"),
        ("007", "YES", "'case' and 'control' must differ"),
        (PLAN, "", "the file: must hold"),
        (PLAN, "#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_mistake_names_its_key(path, old, new, message):
    path.write_text(PLAN.replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)):
        load_plan(path)


def test_aliases_work_as_yaml_writers_emit_them(path):
    path.write_text(PLAN.replace("name: study", "name: &first study\ntitle: *first"))
    assert load_plan(path).plan.title == "study"


def test_untrained_weights_always_show_in_the_arms_name():
    assert schema.ModelPlan(ref="untrained:a/Gene-V2/").arm == "untrained-gene-v2"
    assert schema.ModelPlan(ref="untrained:x", name="mine").arm == "untrained-mine"


def test_a_lock_covers_content_and_not_layout(path):
    assert checked_lock(load_plan(path)).exploratory
    locked = capsule.lock(path)
    restyled = "# a comment\n" + PLAN.replace("name: study\n", "") + "name:   'study'\n"
    path.write_bytes(restyled.replace("\n", "\r\n").encode("utf-8-sig"))
    assert checked_lock(load_plan(path)) == capsule.lock(path) == locked
    assert locked.rules == {"H1": 2, "H4": 2}


def test_a_changed_plan_is_refused_until_amended(path):
    with pytest.raises(InputError, match="no lock to amend"):
        capsule.lock(path, amend="why")
    first = capsule.lock(path)
    with pytest.raises(InputError, match="nothing to amend"):
        capsule.lock(path, amend="why")
    path.write_text(PLAN.replace("H1:", "H1: {min_auc: 0.6}"))
    for attempt in (capsule.lock, capsule.run):
        with pytest.raises(InputError, match="has changed since it was locked"):
            attempt(path)
    with pytest.raises(InputError, match="needs a reason"):
        capsule.lock(path, amend=" ")
    amended = capsule.lock(path, amend="a “lower” bar 🙂")
    assert checked_lock(load_plan(path)) == amended
    assert amended.history[0] == first.history[0]
    assert amended.history[1].plan_sha256 == amended.plan_sha256 != first.plan_sha256


def test_a_new_version_of_a_rule_breaks_the_lock(path, monkeypatch):
    capsule.lock(path)
    monkeypatch.setattr(H1, "version", 3)
    with pytest.raises(InputError, match=r"version 2 of the rule H1.*--amend"):
        checked_lock(load_plan(path))


def test_built_in_plans_are_locked():
    assert not any(checked_lock(load_plan(p.stem)).exploratory for p in BUILTIN.glob("*.yaml"))


def test_the_manual_lists_every_key():
    manual = (Path(__file__).parents[1] / "docs/plans.md").read_text()
    described = schema.Plan.model_json_schema()
    keys = {key for s in (described, *described["$defs"].values()) for key in s["properties"]}
    assert [key for key in keys if f"`{key}`" not in manual] == []


def test_init_writes_a_plan_that_works_from_its_own_folder(
    atlas, checkpoint, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    atlas.obs["disease"] = atlas.obs["disease"].map({"case": "PD: #1", "control": "no"})
    atlas.write_h5ad("atlas.h5ad")
    options = COLUMNS | {"case": "PD: #1", "control": "no", "out": "plans/mine.yaml"}
    models = ["untrained:Geneformer/Geneformer-V2-104M", "geneformer-v1-10m"]
    plan = load_plan(capsule.init("atlas.h5ad", models=models, covariates=["age"], **options)).plan
    cohort = plan.cohorts["atlas"]
    assert (cohort.path, cohort.case, cohort.covariates) == (["../atlas.h5ad"], ["PD: #1"], ["age"])
    assert [m.ref for m in plan.models] == ["untrained:../Geneformer/Geneformer-V2-104M", models[1]]
    assert plan.levels == [7, 15, 100]  # a typical donor has 30 cells
    with pytest.raises(InputError, match="already exists"):
        capsule.init("atlas.h5ad", **options)
