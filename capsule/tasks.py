"""Independent tasks, and the pool that runs them: this process, or the workers of a cluster."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from capsule.progress import Advance

Task = TypeVar("Task")
Result = TypeVar("Result")


class Lasting:
    """Costly to send or to open, so a worker gets it once and keeps it until the run ends."""


class Pool:
    """Runs each task here, in turn."""

    workers = 1

    def shares(self, count: int, least: int = 1_000) -> list[slice]:
        """So many items in a run for each worker, or in fewer runs of at least `least`."""
        runs = max(1, min(self.workers, count // least))
        return [slice(count * run // runs, count * (run + 1) // runs) for run in range(runs)]

    def map(
        self, work: Callable[[Task, Advance], Result], tasks: Sequence[Task], advance: Advance
    ) -> Iterator[Result]:
        """In the tasks' order. A task may run twice, so it must be safe to repeat."""
        return (work(task, advance) for task in tasks)


HERE = Pool()
