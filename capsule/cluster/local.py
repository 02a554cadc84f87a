"""A scheduler in this process, and a process for each GPU or core that is asked for."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from tempfile import TemporaryDirectory

import dask
from distributed import Client, LocalCluster, Security

from capsule.errors import InputError
from capsule.locations import PACKAGE
from capsule.progress import note

MOST_WORKERS = 256
_RESTARTS_A_WORKER = 5
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.scheduler.worker-ttl": None,  # a dead one's connection closes anyway
}
_START = "import sys; sys.path[:] = sys.argv[1:]; from capsule.cluster.worker import main; main()"
_SECRETS = "tls_ca_file", "tls_worker_cert", "tls_worker_key"


class LocalWorkers:
    def __init__(self, count: int, device: str) -> None:
        if not 1 <= count <= MOST_WORKERS:
            raise InputError(f"'workers' must be from 1 to {MOST_WORKERS}, not {count}.")
        gpus = _gpus(device)
        if 0 < len(gpus) < count:
            note(f"Starting {len(gpus)} of the {count} workers: one for each GPU")
        self._gpus = gpus[:count] or [None] * count
        self.count, self.on_gpus = len(self._gpus), bool(gpus)
        self.cores = max(1, cores_here() // self.count) if gpus else 1
        self._processes: list[subprocess.Popen[str]] = []
        self._restarts = _RESTARTS_A_WORKER * self.count

    @contextmanager
    def started(self) -> Iterator[Client]:
        """With keys of its own, or anyone on this machine could run code through it."""
        with ExitStack() as stack:
            security, folder = Security.temporary(), stack.enter_context(TemporaryDirectory())
            stack.enter_context(
                dask.config.set(config := _CONFIG | {"temporary-directory": folder})
            )
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                security=security,
                dashboard_address=None,
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            )
            stack.enter_context(cluster)
            secrets = {name: getattr(security, name) for name in _SECRETS}
            given = {"address": cluster.scheduler_address, "secrets": secrets, "config": config}
            self._settings = json.dumps(given)
            client = stack.enter_context(Client(cluster, set_as_default=False))
            stack.callback(self._stop)
            self._processes.extend(map(self._start, self._gpus))
            yield client

    def revive(self) -> None:
        for place, process in enumerate(self._processes):
            if (status := process.poll()) is None:
                continue
            if not self._restarts:
                raise InputError(
                    f"Workers keep stopping, the last with status {status}. They may lack memory: "
                    "run again with fewer --workers. What is finished is in the cache."
                )
            note(f"A worker stopped with status {status}, so another takes over its work")
            _end(process)
            self._restarts -= 1
            self._processes[place] = self._start(self._gpus[place])

    def _start(self, gpu: str | None) -> subprocess.Popen[str]:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self.cores))
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *sys.path, str(PACKAGE.parent)],
            env={**os.environ, **threads, **({"CUDA_VISIBLE_DEVICES": gpu} if gpu else {})},
            stdin=subprocess.PIPE,
            text=True,
        )
        print(self._settings, file=process.stdin, flush=True)
        return process

    def _stop(self) -> None:
        for process in self._processes:
            _end(process)


def _end(process: subprocess.Popen[str]) -> None:
    process.kill()
    process.communicate()


def cores_here() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _gpus(device: str) -> list[str | None]:
    """What each worker should see. With a card named, there is one worker, and it sees them all."""
    if device == "cpu":
        return []
    from capsule.models.devices import choose_device, gpu_count

    if choose_device(device).type == "cpu":
        return []
    if device not in ("auto", "cuda") or not gpu_count():
        return [None]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [*(visible.split(",") if visible else map(str, range(gpu_count())))][: gpu_count()]
