"""Generated atlases of real size. Each donor repeats a pool of simulated cells, which lets a file
of many gigabytes be written in minutes, and changes nothing about the work of reading it."""

import gzip
import io
import multiprocessing
import re
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from scipy.io import mmwrite
from scipy.sparse import vstack

from capsule.cohorts.simulation import simulate
from capsule.plans.schema import Simulation

GENES, POOL = 17_266, 200


def pools(depth, cases=72, controls=25, **changes):
    settings = {"cells": POOL, "genes": GENES, "depth": depth, "effect": 1} | changes
    pool = simulate(Simulation(cases=cases, controls=controls, **settings))
    # Real files list their genes by position, not by id, which costs capsule a sort.
    pool.var_names = np.random.default_rng(0).permutation(pool.var_names)
    return pool


def _obs(pool, rows):
    """With a CELLxGENE file's number and kinds of columns."""
    obs = pool.obs.iloc[rows].astype("category")
    random = np.random.default_rng(0)
    letters = np.frombuffer(b"ACGT", "S1")[random.integers(4, size=(len(rows), 16))]
    barcodes = letters.view("S16").ravel().astype(str).astype(object)
    obs.index = obs["donor"].to_numpy(object) + "_" + barcodes + "-1"
    obs["tissue"] = pd.Categorical.from_codes(random.integers(5, size=len(rows)), [*"ABCDE"])
    obs["observation_joinid"] = barcodes
    for column in range(20):
        obs[f"term{column}"] = obs["cell_type"]
    for column in range(5):
        obs[f"measure{column}"] = random.random(len(rows))
    return obs


def write_h5ad(path, pool, repeats, *, compressed, distinct=False):
    """Chunked as anndata chunks it, with int64 indices where the offsets need them.

    `distinct` adds a few counts at random, so that no cache can tell the cells repeat.
    """
    donors = pool.n_obs // POOL
    rows = np.arange(pool.n_obs).reshape(donors, 1, POOL).repeat(repeats, axis=1).ravel()
    indptr = np.r_[0, np.diff(pool.X.indptr)[rows].cumsum(dtype=np.int64)]
    wide = np.int64 if indptr[-1] >= 2**31 else np.int32
    with h5py.File(path, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "obs", _obs(pool, rows))
        write_elem(file, "var", pool.var)
        write_elem(file, "uns", pool.uns)
        matrix = file.create_group("X")
        matrix.attrs.update({"encoding-type": "csr_matrix", "encoding-version": "0.1.0"})
        matrix.attrs["shape"] = (len(rows), GENES)
        matrix["indptr"] = indptr.astype(wide)
        for name, dtype in (("data", np.float32), ("indices", wide)):
            options = {"maxshape": (None,), "compression": "gzip" if compressed else None}
            stored = matrix.create_dataset(name, (indptr[-1],), dtype, **options)
            runs = (
                np.tile(getattr(pool.X[start : start + POOL], name).astype(dtype), repeats)
                for start in range(0, pool.n_obs, POOL)
            )
            if distinct and name == "data":
                runs = map(_jittered, runs)
            _write_chunks(stored, runs, compressed)
    return path


def _jittered(counts):
    random = np.random.default_rng(len(counts))
    places = random.integers(len(counts), size=len(counts) // 100)
    counts[places] += random.integers(1, 5, len(places))
    return counts


def _write_chunks(stored, runs, compressed):
    (size,), offset, left = stored.chunks, 0, np.empty(0, stored.dtype)
    for run in runs:
        *chunks, left = np.split(run := np.r_[left, run], range(size, len(run), size))
        for chunk in chunks:
            content = zlib.compress(chunk, 1) if compressed else chunk
            stored.id.write_direct_chunk((offset,), content)
            offset += size
    stored[offset:] = left


def write_mtx(folder, pool, repeats):
    """GEO's three files, genes by cells, and a sample sheet."""
    folder.mkdir(exist_ok=True)
    rows = np.tile(np.arange(pool.n_obs), repeats)
    mmwrite(text := io.BytesIO(), vstack([pool.X] * repeats).T)
    (folder / "matrix.mtx.gz").write_bytes(gzip.compress(text.getbuffer(), 1))
    pd.Series(_obs(pool, rows).index).to_csv(folder / "barcodes.tsv.gz", header=False, index=False)
    pool.var.to_csv(folder / "features.tsv.gz", header=False)
    pool.obs[["donor", "disease"]].drop_duplicates().to_csv(folder / "donors.csv", index=False)
    return folder


def _measured(work, *arguments):
    started = time.perf_counter()
    found = work(*arguments)
    peak = re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return found, time.perf_counter() - started, int(peak[1]) * 1024 / 1e9


def alone(work, *arguments):
    """The result, the seconds and the peak memory in GB, in a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, *arguments).result()
