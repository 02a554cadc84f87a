"""Independent tasks, and the pool that runs them: this process, or the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from capsule.progress import Advance

Task = TypeVar("Task")
Result = TypeVar("Result")

_BATCHES_A_WORKER = 6
cores_of_this_worker: int | None = None  # None where this process is no worker


class Lasting:
    """Costly to send or to open, so a worker gets it once and keeps it until the run ends."""


class Pool:
    """Runs each task here, in turn."""

    remote = False

    @property
    def workers(self) -> int:
        return 1

    def shares(self, count: int, least: int = 1_000) -> list[slice]:
        """So many items in a run for each worker, or in fewer runs of at least `least`."""
        runs = max(1, min(self.workers, count // least))
        return [slice(count * run // runs, count * (run + 1) // runs) for run in range(runs)]

    def batches(self, count: int, most: int) -> list[slice]:
        """Runs that are short enough to even out slow work over the workers."""
        size = min(most, -(-count // (_BATCHES_A_WORKER * self.workers))) if self.remote else most
        return [slice(start, start + size) for start in range(0, count, max(1, size))]

    def map(
        self, work: Callable[[Task, Advance], Result], tasks: Sequence[Task], advance: Advance
    ) -> Iterator[Result]:
        """In the tasks' order. A task may run twice, so it must be safe to repeat."""
        return (work(task, advance) for task in tasks)


HERE = Pool()


def open_pool(
    workers: int | None, scheduler: str | None, device: str
) -> AbstractContextManager[Pool]:
    """So many local workers; or a scheduler's, once it has that many; or else this process."""
    if workers is None and scheduler is None:
        return nullcontext(HERE)
    from capsule.cluster.pool import cluster_pool

    return cluster_pool(workers, scheduler, device)
