"""A run that is killed again and again ends as one that never was."""

import json
import os
import random
import subprocess
import sys
import time
import zipfile
from contextlib import suppress

import pandas as pd
import pytest

import capsule
from capsule.models.training.record import TrainingRecord
from tests.builders import predictions_of, small_atlas, write_checkpoint, write_plan

HISTORIES, KILLS_A_HISTORY = 2, 5  # one history would soon have all of its work cached
# Saves come often, so that some kills fall inside one.
EAGER = (
    "import capsule.cli, capsule.features.embedder as e, capsule.models.training.loop as t;"
    "e._SAVE_EVERY_SECONDS = t.SAVE_EVERY_SECONDS = t.WORK_TO_A_SAVE = 0; capsule.cli.main()"
)


def outcomes(folder):
    verdicts = json.loads((folder / "verdicts.json").read_text())["verdicts"]
    return [(one["id"], one["outcome"]) for one in verdicts]


def assert_whole(folder):
    """Whatever has its final name."""
    for shard in folder.glob("cache/embeddings/*/*.npz"):
        assert zipfile.ZipFile(shard).testzip() is None
    for model in folder.glob("cache/tuned/" + "[0-9a-f]" * 16):
        assert all((model / name).exists() for name in TrainingRecord.read(model).files)
    if (folder / "out").exists():
        capsule.verify(folder / "out")


@pytest.mark.parametrize("options", [[], ["--workers", "2"]], ids=["alone", "two workers"])
def test_kills_at_random_moments(table, tmp_path, options):
    write_checkpoint(tmp_path / "model")
    plan = write_plan(
        tmp_path,
        small_atlas(cases=12, controls=12, cells=250),
        {"other": small_atlas(seed=1)},
        cells=250,
        models=[{"ref": "model/Geneformer-V2-104M", "precision": "float32"}],
        hypotheses={"H1": {}, "H3": {"source": "main", "cells": 60}, "H5": {}},
    )

    def start(name, *more):
        (home := tmp_path / name).mkdir(exist_ok=True)
        words = [sys.executable, "-c", EAGER, "run", plan, "--out", home / "out", *more]
        settings = {**os.environ, "CAPSULE_CACHE": str(home / "cache")}
        return subprocess.Popen(
            words, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    began = time.perf_counter()
    assert start("calm", *options).wait() == 0
    seconds, moments, kills = time.perf_counter() - began, random.Random(0), 0
    for history in (f"killed-{number}" for number in range(HISTORIES)):
        for _ in range(KILLS_A_HISTORY):
            while True:
                process = start(history, *options)
                with suppress(subprocess.TimeoutExpired):
                    assert process.wait(moments.uniform(0.1, 0.8) * seconds) == 0
                process.kill()
                if process.wait():
                    break
            kills += 1
            assert_whole(tmp_path / history)
        assert start(history, *options).wait() == 0
        assert_whole(home := tmp_path / history)
        assert outcomes(home / "out") == outcomes(tmp_path / "calm/out")
        tables = (predictions_of(folder / "out") for folder in (home, tmp_path / "calm"))
        pd.testing.assert_frame_equal(*tables, atol=1e-3)
        assert sorted(path.name for path in home.iterdir()) == ["cache", "out"]
        assert [p for p in home.rglob("*") if p.suffix in (".partial", ".unfinished")] == []
    table(
        "Faults",
        {"Options": " ".join(options), "Kills": str(kills), "Calm seconds": f"{seconds:.0f}"},
    )
