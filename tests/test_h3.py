"""H3: a model fine-tuned on one cohort, beside the same network from random weights."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import capsule
from capsule.judge.running import judge
from capsule.plans.loading import load_plan
from tests.builders import predictions_of, small_atlas, write_plan

SAME = {"cases": 15, "controls": 15, "cells": 20, "genes": 150, "depth": 120, "effect": 5}
QUICK = {"controls": [], "permutation": {"draws": 0}, "strata": {"by": []}}
pytestmark = pytest.mark.usefixtures("no_report")


def cohort(seed):
    return small_atlas(**SAME, cell_types=1, seed=seed)


def run_h3(folder, ref, seeds, rule, **changes):
    folder.mkdir()
    main, *others = map(cohort, seeds)
    plan = write_plan(
        folder,
        main,
        dict(zip(("first", "second"), others, strict=False)),
        models=[{"ref": ref, "name": "model", "precision": "float32"}],
        hypotheses={"H3": rule, "H5": {}},
        **QUICK | changes,
    )
    return capsule.run(plan, out=folder / "out")


def test_a_head_start_is_found_and_its_own_donors_are_refused(checkpoint, tmp_path):
    """The first run's model, which has learnt the programme, is the second's pretrained one."""
    rule = {"source": "main", "training": {"epochs": 4, "rate": 3e-3, "batch": 16}}
    first = run_h3(tmp_path / "a", f"untrained:{checkpoint}", (0, 1), rule)
    (found,) = first.results.fine_tuned["untrained-model"].values()
    assert (found.tuned.auc > 0.9, found.gain.delta) == (True, 0)
    assert first.verdicts[0].outcome == "not supported"
    roles = pd.read_csv(first.folder / "splits.csv").query("analysis == 'fine-tuning-first'")
    assert roles.groupby(["cohort", "role"]).size().tolist() == [30, 26, 4]

    ref = first.results.facts.trainings["fine-tuning-first"]["fine-tuned-untrained-model"].ref
    assert capsule.embed(cohort(1), ref).uns["capsule"]["tuned"].startswith("untrained-model, ")
    overlap = [{"first": "sim3-0001", "second": "sim4-0002"}]
    second = run_h3(
        tmp_path / "b", ref, (2, 3, 4), {"source": "first", "cells": 5}, overlaps=overlap
    )
    assert (second.verdicts[0].outcome, len(second.verdicts[0].clauses)) == ("supported", 2)
    assert "untrained-model, then trained on 520 simulated cells" in second.results.warnings[1]
    rows = predictions_of(second.folder).query("arm == 'from-random-model'")
    assert (len(rows), "sim4-0002" in set(rows["donor"])) == (29, False)
    found = second.results.fine_tuned["model"]["second"]
    assert found.from_random_weights.auc == pytest.approx(
        roc_auc_score(rows["label"], rows["score"])
    )
    assert capsule.verify(second.folder).verdicts == second.verdicts

    stated = json.loads((file := second.folder / "results.json").read_text())
    tested = stated["fine_tuned"]["model"]["second"]
    for auc, gain, supported in [(0.7, 0.1, True), (0.699, 0.1, False), (0.7, 0.099, False)]:
        tested["tuned"]["auc"], tested["gain"]["delta"] = auc, gain
        file.write_text(json.dumps(stated))
        assert (judge(second.folder).verdicts[0].outcome == "supported") == supported

    with pytest.raises(capsule.InputError, match="was fine-tuned on the donor 'sim0-0001'"):
        run_h3(tmp_path / "c", ref, (0, 5), {"source": "main"})


def test_a_donor_in_both_the_source_and_a_target_is_refused(checkpoint, tmp_path):
    with pytest.raises(
        capsule.InputError, match="training cohort 'first' and the test cohort 'second'"
    ):
        run_h3(tmp_path / "a", str(checkpoint), (0, 1, 1), {"source": "first"})


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({"source": "first", "cohorts": "first"}, "cannot test 'first', which it trains on"),
        ({"source": "main", "cells": 21}, "more than the plan's 'cells'"),
        ({"source": "main", "training": {"rate": 0}}, "training.rate"),
    ],
)
def test_a_faulty_rule_is_refused(atlas, tmp_path, rule, words):
    plan = write_plan(tmp_path, atlas, {"first": None}, hypotheses={"H3": rule, "H5": {}})
    with pytest.raises(capsule.InputError, match=words):
        load_plan(plan)
