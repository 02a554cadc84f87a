"""A pool whose tasks run on a Dask scheduler's workers."""

import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import dask
from distributed import Client, Future, KilledWorker

from capsule.cluster import working
from capsule.cluster.local import LocalWorkers
from capsule.cluster.parcels import Packer
from capsule.errors import InputError, listed
from capsule.files import source_sha256
from capsule.locations import cache_folder
from capsule.progress import Advance, note
from capsule.tasks import Pool, Result, Task
from capsule.wording import some

CONNECT_SECONDS = 30
_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
_AHEAD = 4  # tasks a worker; results wait on the workers until their turn
_PATIENCE_SECONDS, _FETCH_SECONDS = 0.5, 60


class ClusterPool(Pool):
    remote = True

    def __init__(self, client: Client, local: LocalWorkers | None) -> None:
        self._client, self._local, self._packer = client, local, Packer()
        places = Path.cwd(), cache_folder().absolute()
        self._setting = working.Setting(uuid.uuid4().hex, *places, local.cores if local else None)
        self._sent: dict[str, Future] = {}
        self._listeners: dict[str, Advance] = {}
        self._ended = threading.Event()
        client.subscribe_topic(self._setting.run, self._heard)

    @property
    def workers(self) -> int:
        return self._local.count if self._local else max(1, len(self._client.nthreads()))

    def map(
        self, work: Callable[[Task, Advance], Result], tasks: Sequence[Task], advance: Advance
    ) -> Iterator[Result]:
        common, topic = self._packer.pack(work), uuid.uuid4().hex
        sent_work, running, ahead = (
            self._send(common.content),
            deque[Future](),
            _AHEAD * self.workers,
        )
        self._listeners[topic] = advance
        try:
            for number, task in enumerate(tasks, 1):
                own = self._packer.pack(task)
                lasting = {name: self._lasting(name) for name in common.needs | own.needs}
                given = self._setting, topic, sent_work, own.content, lasting
                running.append(self._client.submit(working.perform, *given, pure=False))
                running[-1].add_done_callback(lambda future: self._ended.set())
                # Past a long task, the others are kept busy for as long as they finish theirs.
                while running and (
                    number == len(tasks) or running[0].done() or _unfinished(running) >= ahead
                ):
                    if running[0].done() or number == len(tasks):
                        yield self._result(running.popleft(), advance)
                    else:
                        self._wait()
        finally:
            del self._listeners[topic]

    def _send(self, content: bytes) -> Future:
        """As a task, which the scheduler can run again; scattered data die with their worker."""
        return self._client.submit(bytes, content, pure=False)

    def _lasting(self, name: str) -> Future:
        if name not in self._sent:
            self._sent[name] = self._send(self._packer.parcels[name].content)
        return self._sent[name]

    def _heard(self, event: tuple[float, tuple[str, float]]) -> None:
        topic, amount = event[1]
        if listener := self._listeners.get(topic):
            listener(amount)

    def _wait(self) -> None:
        """For any task to end, or for a moment."""
        if self._local:
            self._local.revive()
        self._ended.wait(_PATIENCE_SECONDS)
        self._ended.clear()

    def _result(self, future: Future, advance: Advance) -> Any:
        while True:
            while not future.done():
                self._wait()
            try:
                result, unreported = future.result(_FETCH_SECONDS)
                break
            except TimeoutError:  # its worker died with it, so it is being done again
                if future.status == "error":
                    raise
            except KilledWorker as error:
                raise InputError(
                    "One task stopped every worker that took it, probably for want of memory. Give "
                    "each worker more, or use fewer. What is finished is in the cache."
                ) from error
            except CancelledError as error:
                raise InputError(
                    "The scheduler has gone. Start it and run again; finished work is cached."
                ) from error
        if isinstance(result, InputError):
            raise result
        advance(unreported)
        return result

    def await_workers(self, count: int) -> None:
        """And check that they are fit for this run."""
        if len(self._client.nthreads()) < count:
            note(f"Waiting for {some(count, 'worker')} to join the scheduler")
        while len(self._client.nthreads()) < count:
            time.sleep(_PATIENCE_SECONDS)
        found = self._client.run(lambda find=find_spec: bool(find("capsule")))
        if all(found.values()):
            digests = self._client.run(source_sha256, on_error="return")
            found = {address: digest == source_sha256() for address, digest in digests.items()}
        if unfit := [address for address, fit in found.items() if not fit]:
            raise InputError(
                f"The worker {listed(unfit, 3)} has another version of capsule, or none. Start the "
                "scheduler and its workers from the environment or image that this runs in."
            )

    def close(self) -> None:
        if not self._local and self._client.status == "running":
            with suppress(OSError):
                self._client.run(working.forget, self._setting.run, on_error="ignore")


def _unfinished(futures: deque[Future]) -> int:
    return sum(not future.done() for future in futures)


@contextmanager
def cluster_pool(workers: int | None, scheduler: str | None, device: str) -> Iterator[Pool]:
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(_CONFIG))
        if scheduler is None:
            local = LocalWorkers(workers or 0, device)
            pool = ClusterPool(stack.enter_context(local.started()), local)
        else:
            pool = ClusterPool(stack.enter_context(_joined(scheduler)), None)
            pool.await_workers(workers or 1)
        stack.callback(pool.close)
        yield pool


def _joined(scheduler: str) -> Client:
    where = {"scheduler_file" if Path(scheduler).is_file() else "address": scheduler}
    try:
        return Client(**where, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError, KeyError) as error:
        raise InputError(
            f"No Dask scheduler answered at {scheduler} ({error!s:.200}). Give --scheduler its "
            "address, such as tcp://node:8786, or the file that its --scheduler-file names."
        ) from error
