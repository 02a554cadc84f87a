"""Notes and progress on standard error: a bar on a terminal, occasional lines in a log."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

Advance = Callable[[float], None]

_LOG_EVERY_SECONDS = 15
_console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def note(message: str) -> None:
    _console.print(message)


def unseen(amount: float) -> None:
    """For work whose progress is not shown."""


@contextmanager
def progress(stage: str, total: float) -> Iterator[Advance]:
    """Yield a function that takes the amount of work just done."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_console,
        transient=True,
        speed_estimate_period=300,
        disable=not _console.is_terminal,
    )
    task = bar.add_task(stage, total=total)
    logged = time.monotonic()

    def advance(amount: float) -> None:
        nonlocal logged
        bar.advance(task, amount)
        state = bar.tasks[0]
        overdue = time.monotonic() - logged > _LOG_EVERY_SECONDS
        if bar.disable and overdue and state.time_remaining:
            logged = time.monotonic()
            left = timedelta(seconds=state.time_remaining)
            note(f"{stage}: {state.percentage:.0f}%, about {left} left")

    with bar:
        yield advance
