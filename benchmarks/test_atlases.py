"""Atlases of real size. They take 26 GB, and are kept in CAPSULE_BENCHMARK_FILES if it is set."""

import os
from functools import cache
from pathlib import Path

import anndata
import numpy as np
import pytest
from scipy.io import mmread

from benchmarks import atlases
from benchmarks.atlases import alone
from capsule.analyses.leave_one_out import features_of
from capsule.cohorts.counts import BLOCK_CELLS, Counts
from capsule.cohorts.labels import label_cells
from capsule.cohorts.sampling import sample_cells
from capsule.cohorts.sources import open_source
from capsule.features.baseline import Baseline
from capsule.inputs import Opening
from capsule.places import Places
from capsule.plans.loading import load_plan
from capsule.plans.schema import CohortPlan
from tests.builders import COLUMNS, write_plan

pytestmark = pytest.mark.filterwarnings("ignore:Observation names are not unique")

WRITERS = {
    "plain.h5ad": lambda path, pool: atlases.write_h5ad(path, pool, 27, compressed=False),
    "gzip.h5ad": lambda path, pool: atlases.write_h5ad(path, pool, 90, compressed=True),
    "mtx": lambda path, pool: atlases.write_mtx(path, pool, 2),
}


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    folder = Path(os.environ.get("CAPSULE_BENCHMARK_FILES") or tmp_path_factory.mktemp("atlases"))
    pool = cache(lambda: atlases.pools(depth=5_000))
    return lambda name: (
        folder / name if (folder / name).exists() else WRITERS[name](folder / name, pool())
    )


def forget(path):
    """Empties the page cache of a file, as when an atlas is larger than memory."""
    with path.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def our_sample(path):
    source = open_source(path, columns=["donor", "disease"])
    cells, counts = label_cells(source, CohortPlan(path="x", **COLUMNS)).cells, Counts(source)
    rows = sample_cells(cells, 100, 42)["row"].to_numpy()
    return rows, [counts.read(rows[n : n + BLOCK_CELLS]) for n in range(0, len(rows), BLOCK_CELLS)]


def anndatas_sample(path):
    atlas = anndata.read_h5ad(path, backed="r")
    cells = atlas.obs.reset_index(drop=True).groupby("donor", observed=True)
    return atlas.X[np.sort(cells.sample(100, random_state=0).index)]


@pytest.mark.parametrize("name", ["plain.h5ad", "gzip.h5ad"])
@pytest.mark.parametrize("cached", [True, False], ids=["in the page cache", "from disk"])
@pytest.mark.parametrize("step", ["indexing", "whole"])
def test_sampling(race, generated, name, cached, step):
    """`indexing` gives the same rows as stored. `whole` also opens, labels and draws the sample."""
    path = generated(name)
    rows, blocks = our_sample(path)
    backed = anndata.read_h5ad(path, backed="r")
    stored, rising = open_source(path).libraries[0].matrices["X"][0].ready(), np.sort(rows)
    ours, theirs = {
        "indexing": (lambda: stored.read(rising), lambda: backed.X[rising]),
        "whole": (lambda: our_sample(path), lambda: anndatas_sample(path)),
    }[step]

    def prepared(work):
        return work if cached else lambda: forget(path) or work()

    race(prepared(ours), {"anndata": prepared(theirs)}, rounds=7, peer_rounds=4 if cached else 1)
    expected = backed.X[rows[:300]]
    assert (stored.read(np.sort(rows[:300])) != expected[np.argsort(rows[:300])]).nnz == 0
    assert (blocks[0][:300] != expected[:, np.argsort(backed.var_names)]).nnz == 0


def study(plan, fit):
    """`run` up to its first pass over the sample, and with `fit` every fold's baseline."""
    source = load_plan(plan)
    main = Opening(Places(source), {}, {}, device="cpu").inputs().samples.main
    if fit:
        assert np.isfinite(features_of([Baseline(source.plan.baseline)], main)["baseline"]).all()
    return len(main.positions)


@pytest.mark.parametrize(
    ("name", "cells", "fit"),
    [
        ("plain.h5ad", 100, False),
        ("gzip.h5ad", 100, False),
        *(("plain.h5ad", cells, True) for cells in (675, 1_350, 2_700, "all")),
        ("gzip.h5ad", "all", True),
        ("mtx", 100, False),
        ("mtx", "all", True),
    ],
)
def test_memory(table, generated, tmp_path, monkeypatch, name, cells, fit):
    monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "cache"))
    path = generated(name)
    columns = {"path": str(path)} | ({"sheet": str(path / "donors.csv")} if name == "mtx" else {})
    plan = write_plan(
        tmp_path, None, columns=columns, cells=cells, baseline={}, hypotheses={"H1": {}}
    )
    used, seconds, peak = alone(study, plan, fit)
    row = {"File": name, "Cells": f"{used:,}", "Step": "baseline" if fit else "sample"}
    table("memory", row | {"Seconds": f"{seconds:.1f}", "Peak GB": f"{peak:.2f}"})
    assert peak < (4 if fit and name != "mtx" else 2)


def scipys_matrix(path):
    return mmread(path).T.tocsr().nnz


def test_matrix_market_beside_scipy(table, generated):
    entries, seconds, peak = alone(scipys_matrix, generated("mtx") / "matrix.mtx.gz")
    row = {"File": "mtx", "Cells": "all", "Step": "SciPy's mmread alone"}
    table("memory", row | {"Seconds": f"{seconds:.1f}", "Peak GB": f"{peak:.2f}"})
    assert entries > 100_000_000
