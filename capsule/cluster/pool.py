"""A pool whose tasks run on a Dask scheduler's workers."""

import logging
import threading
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
from capsule.cluster.parcels import Packer, Parcel
from capsule.errors import InputError, listed
from capsule.files import source_sha256
from capsule.locations import cache_folder
from capsule.progress import Advance, note
from capsule.readers.prepared import writable_folder
from capsule.tasks import Pool, Result, Task
from capsule.wording import some

CONNECT_SECONDS = 30
_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
_GONE = "The scheduler has gone. Start it and run again; what is finished is in the cache."
_PATIENCE_SECONDS, _FETCH_SECONDS = 0.2, 60


class ClusterPool(Pool):
    remote = True

    def __init__(self, client: Client, local: LocalWorkers | None) -> None:
        self._client, self._local, self._packer = client, local, Packer()
        places = Path.cwd(), cache_folder().absolute()
        self._setting = working.Setting(uuid.uuid4().hex, *places, local.cores if local else None)
        self._sent: dict[str, Future] = {}
        self._listeners: dict[str, Advance] = {}
        self._ended, self._staffed = threading.Event(), False
        client.subscribe_topic(self._setting.run, self._heard)

    @property
    def workers(self) -> int:
        return self._local.count if self._local else max(1, len(self._addresses()))

    def map(
        self, work: Callable[[Task, Advance], Result], tasks: Sequence[Task], advance: Advance
    ) -> Iterator[Result]:
        """Hands each worker one task at a time. Dask would pile them on a worker's idle threads."""
        common, topic = self._packer.pack(work), uuid.uuid4().hex
        waiting, running, latest = deque(tasks), deque[Future](), dict[str, Future]()
        self._listeners[topic] = advance
        try:
            with self._connected():
                sent_work = self._send(common.content)
            while waiting or running:
                for address in self._addresses():
                    if waiting and (address not in latest or latest[address].done()):
                        own = self._packer.pack(waiting.popleft())
                        latest[address] = self._submit(address, topic, sent_work, common, own)
                        running.append(latest[address])
                if not (running and running[0].done()):
                    self._wait()
                elif (outcome := self._outcome(running[0])) is not None:
                    running.popleft()
                    if isinstance(outcome[0], InputError):
                        raise outcome[0]
                    advance(outcome[1])
                    yield outcome[0]
        finally:
            del self._listeners[topic]

    def _submit(
        self, address: str, topic: str, work: Future, common: Parcel, own: Parcel
    ) -> Future:
        with self._connected():
            lasting = {name: self._lasting(name) for name in common.needs | own.needs}
            given = self._setting, topic, work, own.content, lasting
            where = {"workers": [address], "allow_other_workers": True}
            future = self._client.submit(working.perform, *given, pure=False, **where)
        future.add_done_callback(lambda future: self._ended.set())
        return future

    def _addresses(self) -> list[str]:
        with self._connected():
            found = sorted(self._client.nthreads())
        if self._staffed and not (found or self._local):
            note("The scheduler has no worker left. Waiting for one to join")
        self._staffed = bool(found)
        return found

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # a client that has lost its scheduler can raise anything
            if self._client.status == "running" and not isinstance(error, OSError):
                raise
            raise InputError(_GONE) from error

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

    def _outcome(self, future: Future) -> tuple[Any, float] | None:
        """None if its worker died with the result, so that it is being done again."""
        try:
            outcome: tuple[Any, float] = future.result(_FETCH_SECONDS)
        except TimeoutError:
            if future.status == "error":
                raise
            return None
        except KilledWorker as error:
            raise InputError(
                "One task stopped every worker that took it, probably for want of memory. Give "
                "each worker more, or use fewer. What is finished is in the cache."
            ) from error
        except CancelledError as error:
            raise InputError(_GONE) from error
        return outcome

    def await_workers(self, count: int) -> None:
        """And check that they are fit for this run."""
        if len(self._addresses()) < count:
            note(f"Waiting for {some(count, 'worker')} to join the scheduler")
        while len(self._addresses()) < count:
            self._wait()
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


@contextmanager
def cluster_pool(workers: int | None, scheduler: str | None, device: str) -> Iterator[Pool]:
    if writable_folder().parent != cache_folder():
        raise InputError(
            f"Workers share their work through {cache_folder()}, which cannot be written. Point "
            "CAPSULE_CACHE at a folder that they can all write to."
        )
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("distributed", "tornado.application")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)  # what goes wrong is raised, in capsule's words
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
