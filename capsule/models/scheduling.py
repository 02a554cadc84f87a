"""Keeping a device busy with batches."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from capsule.arrays import Floats
from capsule.errors import InputError
from capsule.models.batch import Batch, group_by_length
from capsule.models.encoder import Encoder
from capsule.models.interface import Encoded, Tokens
from capsule.models.kernels.plain import PlainKernels
from capsule.progress import note

_MOST_THREADS = 16  # more would mostly wait for Python's lock, so each gets several cores


def encode(encoder: Encoder, cells: Sequence[Tokens], cores: int | None = None) -> Encoded:
    """Yield, a batch at a time, indices into `cells` and those cells' vectors."""
    waiting = np.ones(len(cells), bool)
    while len(left := np.flatnonzero(waiting)):
        try:
            for group, vectors in _encode(
                encoder, [cells[index] for index in left.tolist()], cores
            ):
                waiting[left[group]] = False
                yield left[group].tolist(), vectors
        except torch.OutOfMemoryError:
            shrink_batches(encoder.kernels, max(map(len, compress(cells, waiting))))


def _encode(encoder: Encoder, cells: Sequence[Tokens], cores: int | None) -> Encoded:
    device = encoder.kernels.device
    groups = list(group_by_length([len(cell) for cell in cells], encoder.kernels.token_budget))

    @torch.inference_mode()
    def run(group: list[int]) -> Tensor:
        return encoder(Batch([cells[index] for index in group], device))

    if device.type == "cuda":
        with torch.cuda.device(device):
            yield from zip(groups, _one_batch_ahead(map(run, groups)), strict=True)
        return

    # A batch a core needs no synchronisation, which beats splitting every product over cores.
    before = torch.get_num_threads()
    cores = (cores or before) if device.type == "cpu" else 1
    cores_a_thread = -(-cores // _MOST_THREADS)
    pool = ThreadPoolExecutor(
        cores // cores_a_thread, initializer=_use_cores, initargs=(cores_a_thread,)
    )
    try:
        # The copy stays on the worker, since MPS must be driven from one thread.
        vectors = pool.map(lambda group: run(group).cpu().numpy(), groups)
        yield from zip(groups, vectors, strict=True)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(before)


def shrink_batches(kernels: PlainKernels, longest: int) -> None:
    """After a device has run out of memory."""
    if kernels.token_budget <= longest:
        raise InputError(
            f"{kernels.device} has too little free memory for even one cell of {longest:,} tokens. "
            "Stop what else runs on it, or choose another with --device."
        )
    kernels.token_budget = max(longest, kernels.token_budget // 2)
    note(f"{kernels.device} ran out of memory, so a batch is now {kernels.token_budget:,} tokens")


@contextmanager
def on_cores(cores: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(cores or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _use_cores(cores: int) -> None:
    torch.get_num_threads()  # the first call on a thread resets its count, so make it now
    torch.set_num_threads(cores)


def _one_batch_ahead(results: Iterator[Tensor]) -> Iterator[Floats]:
    """Queue the next batch on the GPU before waiting for this one."""
    waiting: deque[tuple[Tensor, torch.Event]] = deque()

    def oldest() -> Floats:
        vectors, copied = waiting.popleft()
        copied.synchronize()
        return vectors.numpy().copy()

    for result in results:
        waiting.append((result.to("cpu", non_blocking=True), torch.Event("cuda")))
        waiting[-1][1].record()
        if len(waiting) > 1:
            yield oldest()
    if waiting:
        yield oldest()
