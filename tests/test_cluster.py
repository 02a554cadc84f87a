"""The same study in this process, on local workers, and through a scheduler on loopback."""

import json
import operator
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import ExitStack
from functools import partial

import numpy as np
import pandas as pd
import pytest

import capsule
from capsule.cluster import local
from capsule.cluster.parcels import Packer, unpack
from capsule.cohorts.selection import at_cap
from capsule.progress import unseen
from capsule.tasks import Lasting, open_pool
from tests.builders import opened, predictions_of, small_atlas, write_checkpoint, write_plan
from tests.servers import dask_scheduler

pytestmark = pytest.mark.usefixtures("no_report")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    """The plan, and its run without any worker."""
    folder = tmp_path_factory.mktemp("cluster")
    write_checkpoint(folder / "model")
    plan = write_plan(
        folder,
        small_atlas(cases=11, controls=10, cells=110),  # so that two workers share a donor
        {"other": small_atlas(seed=1)},
        cells=110,
        models=[{"ref": "model/Geneformer-V2-104M", "precision": "float32"}],
        controls=["depth"],
        hypotheses={"H1": {}, "H3": {"source": "main", "cells": 8}, "H5": {}},
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CAPSULE_CACHE", str(folder / "cache"))
        patch.setattr("capsule.study.write_report", lambda folder: None)
        return plan, capsule.run(plan, out=folder / "out")


def assert_agree(first, second):
    assert [(v.id, v.outcome) for v in first.verdicts] == [
        (v.id, v.outcome) for v in second.verdicts
    ]
    pd.testing.assert_frame_equal(*(predictions_of(r.folder) for r in (first, second)), atol=1e-3)
    nulls = (np.load(run.folder / "evidence/null.npz")["draws"] for run in (first, second))
    np.testing.assert_allclose(*nulls, atol=0.021)


def test_two_workers_agree_although_one_is_killed(alone, cache, tmp_path, monkeypatch, capfd):
    started, start, over = [], local.LocalWorkers._start, threading.Event()
    monkeypatch.setattr(
        local.LocalWorkers, "_start", lambda *given: started.append(start(*given)) or started[-1]
    )

    def kill_midway():
        while not over.wait(0.01):
            if any(cache.glob("embeddings/*/*.npz")):
                return started[0].kill()
        return None

    threading.Thread(target=kill_midway).start()
    try:
        assert_agree(capsule.run(alone[0], out=tmp_path / "out", workers=2), alone[1])
    finally:
        over.set()
    assert [process.returncode for process in started] == [-signal.SIGKILL] * 3
    printed = capfd.readouterr().err
    assert ("another takes over" in printed, "Traceback" in printed) == (True, False)


def test_a_separate_scheduler_agrees_and_passes_on_errors(alone, tmp_path, monkeypatch):
    with dask_scheduler(tmp_path, workers=1) as address:
        monkeypatch.chdir(alone[0].parent)  # the workers start elsewhere, and paths are relative
        assert_agree(capsule.run("study.yaml", out=tmp_path / "out", scheduler=address), alone[1])
        monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "another"))
        atlas, model = small_atlas(), "model/Geneformer-V2-104M"
        embed = partial(capsule.embed, atlas, model, precision="float32")
        there = embed(scheduler=str(tmp_path / "scheduler.json"))
        monkeypatch.setenv("CAPSULE_CACHE", str(tmp_path / "a third"))
        np.testing.assert_allclose(there.X, embed().X, atol=1e-5)
        atlas.X.data[atlas.X.indptr[200]] = -1
        with pytest.raises(capsule.InputError, match="holds -1 for the cell in row 201"):
            embed(scheduler=address)
        with open_pool(None, address, "cpu") as pool, pytest.raises(TypeError):
            list(pool.map(operator.add, [1], unseen))  # a bug stays a bug


def test_tasks_are_spread_over_threaded_workers_until_the_scheduler_goes(
    tmp_path, capfd, monkeypatch
):
    monkeypatch.setattr("capsule.cluster.pool.CONNECT_SECONDS", 2)
    with ExitStack() as stack:
        with dask_scheduler(tmp_path, workers=2, threads=4) as address:
            pool = stack.enter_context(open_pool(2, address, "cpu"))
            assert len(set(pool.map(lambda task, advance: os.getpid(), [0, 1], unseen))) == 2
        with pytest.raises(capsule.InputError, match="The scheduler has gone"):
            list(pool.map(max, [0], unseen))
    assert "Traceback" not in capfd.readouterr().err


def test_a_worker_reads_the_samples_copy_and_refuses_a_changed_atlas(atlas, tmp_path, monkeypatch):
    monkeypatch.setattr("capsule.cohorts.cohort.KEPT_BYTES", 1)
    atlas.write_h5ad(path := tmp_path / "atlas.h5ad")
    with opened(path) as cohort:
        parcel = (packer := Packer()).pack(cells := at_cap(cohort, 5).light)
        sent = parcel.content, {name: one.content for name, one in packer.parcels.items()}
        theirs = unpack(*sent, {})
        path.write_bytes(b"")
        assert (next(theirs.read()) != next(cells.read())).nnz == 0
        with pytest.raises(capsule.InputError, match="as it was when the run began"):
            unpack(*sent, {})


def test_a_local_cluster_admits_no_stranger_and_gives_up_on_a_fatal_task():
    with open_pool(1, None, "cpu") as pool:
        scheme, _, port = pool._client.scheduler.address.rpartition(":")
        assert scheme == "tls://127.0.0.1"
        stranger = ssl.create_default_context()
        stranger.check_hostname, stranger.verify_mode = False, ssl.CERT_NONE
        plain = socket.create_connection(("127.0.0.1", int(port)), 5)
        with stranger.wrap_socket(plain) as connection, pytest.raises(ssl.SSLError):
            connection.recv(1)
        with pytest.raises(capsule.InputError, match="stopped every worker that took it"):
            list(pool.map(lambda task, advance: os._exit(1), [0], unseen))


def test_workers_end_with_a_run_that_is_killed_and_need_no_main_guard(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import os\n"
        "from capsule.tasks import open_pool\n"
        "with open_pool(1, None, 'cpu') as pool:\n"
        "    print(*pool.map(lambda task, advance: task + 1, [1, 2], abs), flush=True)\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    # The worker holds the pipe too, so this returns only once it has gone.
    ran = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert (ran.returncode, ran.stdout) == (-signal.SIGKILL, "2 3\n")


def test_a_scheduler_that_does_not_answer_is_explained(command, monkeypatch):
    monkeypatch.setattr("capsule.cluster.pool.CONNECT_SECONDS", 0.2)
    for address in ("tcp://127.0.0.1:9", "nonsense://"):
        status, printed = command(f"run demo --scheduler {address}")
        assert (status, "No Dask scheduler answered" in printed) == (2, True)


@pytest.mark.parametrize(
    ("asked", "device", "visible", "expected"),
    [(2, "auto", None, ["0", "1"]), (8, "cuda", "4,6,7", [*"467"]), (2, "cuda:1", None, [None])],
)
def test_each_gpu_gets_one_worker(monkeypatch, asked, device, visible, expected):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 3)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
    assert local.LocalWorkers(asked, device)._gpus == expected
    assert local.LocalWorkers(asked, "cpu").count == asked


class Heavy(Lasting):
    def __init__(self, inner=None):
        self.load, self.inner = json.dumps([*range(5_000)]), inner


def test_what_lasts_is_packed_and_unpacked_once():
    packer, kept, heavy = Packer(), {}, Heavy(Heavy())
    parcels = [packer.pack([number, heavy]) for number in range(2)]
    lasting = {name: packer.parcels[name].content for name in parcels[0].needs}
    first, second = (unpack(parcel.content, lasting, kept) for parcel in parcels)
    assert (len(lasting), len(parcels[1].content) < 100) == (2, True)
    assert (first[1] is second[1], first[1].inner.load) == (True, heavy.load)
