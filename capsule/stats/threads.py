"""Running independent batches of array work side by side."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

_Task = TypeVar("_Task")
_Result = TypeVar("_Result")

_MOST_THREADS = 8  # past this they mostly wait for the interpreter
_LIBRARIES = ThreadpoolController()


def side_by_side(work: Callable[[_Task], _Result], tasks: Sequence[_Task]) -> Iterator[_Result]:
    """Yield results in order. BLAS gets one thread a task, so the cores change no result."""
    # Once it has freed a block this large, glibc keeps smaller ones rather than faulting them in
    # again at every step, which would take a third of the time.
    np.empty(30 << 20, np.uint8)
    blas = _LIBRARIES.select(user_api="blas")
    cores = max((library["num_threads"] for library in blas.info()), default=os.cpu_count() or 1)
    with blas.limit(limits=1), ThreadPoolExecutor(min(cores, _MOST_THREADS)) as pool:
        yield from pool.map(work, tasks)
