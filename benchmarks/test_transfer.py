"""What the transfer study finds over many seeds, where the truth is known, and on a real cohort."""

import json

import numpy as np
import pytest

import capsule
from capsule.models.architecture import Architecture
from capsule.models.geneformer.config import as_bert_config
from tests.builders import transfer_plan
from tests.test_transfer_study import COMMONER, MARKER, PATIENT, SHARED, UNLIKE

SEEDS = range(10)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("capsule.study.write_report", lambda folder: None)
    return lambda *given, **changes: capsule.run(
        transfer_plan(tmp_path, *given, **changes), out=tmp_path / "out"
    )


def drawn(settings, seed, cohort=0):
    return settings | {"seed": 2 * seed + cohort, "biology_seed": seed}


def spread(values):
    return f"{np.mean(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def leakage(runs):
    pairs, row = [one.results.both_splits[0] for one in runs], {}
    for arm in ("fine-tuned", "baseline"):
        for metric in ("auc", "f1"):
            for side, split in enumerate(("donor", "cell")):
                values = [getattr(pair[side].arms[arm], metric).value for pair in pairs]
                row[f"{arm} {metric} by {split}"] = spread(values)
    return row


def test_leakage_without_a_signal(run, table):
    row = leakage(run(drawn(UNLIKE, seed), seed=seed) for seed in SEEDS)
    table("No disease signal", row)
    assert 0.4 < float(row["fine-tuned auc by donor"][:4]) < 0.6
    assert float(row["fine-tuned auc by cell"][:4]) > 0.8


def test_leakage_in_the_real_cohort(run, table, reference, tmp_path):
    """A small model from random weights, which reads 256 tokens of V2's real dictionaries."""
    (folder := tmp_path / "small").mkdir()
    (folder / "geneformer").symlink_to(reference / "models/geneformer/geneformer")
    sizes = Architecture(
        layers=2, heads=2, width=64, inner_width=128, positions=256, vocabulary=20_275
    )
    (folder / "config.json").write_text(json.dumps(as_bert_config(sizes)))
    cortex = {"path": str(reference / "data/velmeshev2019/cortex.h5ad"), "donor": "donor_id"}
    cortex |= {"case": "ASD", "control": "Control"}
    section = {"strata": ["Microglia"], "source": {"epochs": 3, "rate": 1e-3}}
    settings = {"cells": 200, "models": [{"ref": "untrained:small"}], "baseline": {}}
    row = leakage(run(cortex, transfer=section, seed=seed, **settings) for seed in SEEDS[:5])
    table("The real cohort", row)
    assert float(row["baseline auc by cell"][:4]) > float(row["baseline auc by donor"][:4])


@pytest.mark.parametrize("effect", [SHARED["effect"], 0])
def test_a_shared_programme(run, table, effect):
    """Without an effect in the target, T4 should not be supported."""
    cohorts = (
        (drawn(SHARED, n), {"target": drawn(SHARED | {"effect": effect}, n, 1)}) for n in SEEDS
    )
    runs = [run(*pair, transfer={"cell_split": False}, seed=n) for n, pair in enumerate(cohorts)]
    arms = [one.results.pairs(0.1)[0].arms for one in runs]
    supported = sum(one.verdicts[-1].outcome == "supported" for one in runs)
    row = {arm: spread([found[arm].auc.value for found in arms]) for arm in arms[0]}
    table("Cell AUC in the target", {"effect": str(effect), **row, "T4 supported": str(supported)})
    assert supported >= 7 if effect else supported <= 1


def test_a_commoner_cell_types_marker(run, table):
    found = [run(drawn(COMMONER, n), transfer=PATIENT, seed=n).results.genes for n in SEEDS]
    first = sum(genes.pooled.genes[0] == MARKER for genes in found)
    vanishes = sum(MARKER in genes.vanishing for genes in found)
    table("The marker", {"first in the pooled list": str(first), "in no stratum's": str(vanishes)})
    assert min(first, vanishes) >= 7
