"""Every command on a tiny cohort, a usual one, and ten times that in cells, genes and donors."""

import time
from dataclasses import replace

import pytest

from benchmarks.test_commands import command, empty_cache  # noqa: F401
from capsule.cohorts.simulation import simulate
from capsule.plans.schema import Simulation
from tests.builders import SIZES, write_checkpoint

SHAPES = {
    "tiny": (7, 15, 400),
    "usual": (29, 130, 5_300),
    "cells": (29, 1_300, 5_300),
    "genes": (29, 130, 53_000),
    "donors": (290, 130, 5_300),
}
MODEL = "model/Geneformer-V2-104M"
LINES = {
    "init": "init atlas.h5ad --donor donor --label disease --case case --control control "
    f"--cells all --model untrained:{MODEL} --out plan.yaml",
    "lock": "lock plan.yaml",
    "fetch": "fetch plan.yaml",
    "check": "check plan.yaml",
    "power": "power plan.yaml",
    "run": "run plan.yaml --out run",
    "verify": "verify run",
    "report": "report run",
    "embed": f"embed atlas.h5ad --model {MODEL} --out vectors.h5ad",
    "cache": "cache",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_command(table, tmp_path, shape):
    donors, cells, genes = SHAPES[shape]
    sizes = {"cases": donors // 2, "controls": donors - donors // 2, "cells": cells, "genes": genes}
    simulate(Simulation(**sizes, effect=1, cell_types=3)).write_h5ad("atlas.h5ad")
    write_checkpoint(tmp_path / "model", replace(SIZES, layers=2, vocabulary=genes + 4))
    row = {"Donors × cells × genes": f"{donors} × {cells:,} × {genes:,}"}
    for name, line in LINES.items():
        started, printed = time.perf_counter(), command(line)()
        row[f"`{name}`"] = f"{time.perf_counter() - started:.1f}"
    table("Seconds", row)
    print(row, (tmp_path / "run/manifest.json").read_text().partition('"seconds"')[2][:120])
    assert "embeddings:" in printed
