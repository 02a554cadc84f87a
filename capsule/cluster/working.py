"""What a worker does with a task."""

import os
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import get_worker
from threadpoolctl import threadpool_limits

from capsule import tasks
from capsule.cluster.parcels import unpack
from capsule.errors import InputError, UnavailableError

_REPORT_EVERY_SECONDS = 1
_ONE_AT_A_TIME = threading.Lock()  # a task takes all of its worker's cores, and its GPU
_KEPT: dict[str, dict[str, Any]] = {}  # each run's lasting objects, the latest last
_MOST_RUNS = 2  # since one that was killed never says that it has ended
_ENDED: set[str] = set()


@dataclass(frozen=True)
class Setting:
    """What a task must find as the run has it."""

    run: str
    folder: Path
    cache: Path
    cores: int | None  # None for as many as the worker has threads


def perform(
    setting: Setting, topic: str, work: bytes, task: bytes, lasting: Mapping[str, bytes]
) -> Any:
    """The result, or an `InputError` in its place; and the progress that is yet to be reported."""
    worker, unreported, reported_at = get_worker(), 0.0, time.monotonic()

    def advance(amount: float) -> None:
        nonlocal unreported, reported_at
        if setting.run in _ENDED:
            raise InputError("The run has ended.")
        unreported += float(amount)
        if time.monotonic() - reported_at > _REPORT_EVERY_SECONDS:
            worker.log_event(setting.run, (topic, unreported))
            unreported, reported_at = 0, time.monotonic()

    try:
        with _ONE_AT_A_TIME:
            _enter(setting, setting.cores or worker.state.nthreads)
            kept = _KEPT[setting.run] = _KEPT.pop(setting.run, {})
            for run in list(_KEPT)[:-_MOST_RUNS]:
                _KEPT.pop(run, None)
            function, argument = (unpack(content, lasting, kept) for content in (work, task))
            with threadpool_limits(tasks.cores_of_this_worker):  # once their libraries are loaded
                return function(argument, advance), unreported
    except InputError as error:
        kind = UnavailableError if isinstance(error, UnavailableError) else InputError
        return kind(str(error)), 0


def forget(run: str) -> None:
    """Its task, if one is still going, stops at its next report of progress."""
    _ENDED.add(run)
    _KEPT.pop(run, None)


def _enter(setting: Setting, cores: int) -> None:
    if not setting.folder.is_dir():
        raise InputError(
            f"A worker cannot see {setting.folder}. Run capsule in a folder that every node has, "
            "with the data and CAPSULE_CACHE on a file system that they share."
        )
    os.chdir(setting.folder)
    os.environ["CAPSULE_CACHE"], tasks.cores_of_this_worker = str(setting.cache), cores
