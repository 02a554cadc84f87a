"""Cells laid end to end, without padding."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from capsule.models.interface import Tokens


class Batch:
    def __init__(self, cells: Sequence[Tokens], device: torch.device) -> None:
        lengths = np.array([len(cell) for cell in cells])
        bounds = np.concatenate(([0], lengths.cumsum())).astype(np.int32)
        self.spans = [slice(start, stop) for start, stop in pairwise(bounds.tolist())]
        self.longest = int(lengths.max())
        packed = _upload(np.concatenate(cells), device)
        self.tokens = packed if packed.ndim == 1 else packed[:, 0]  # (tokens,)
        self.bounds = _upload(bounds, device)  # (cells + 1,)
        self.starts, self.lengths = self.bounds[:-1], self.bounds.diff()
        first = self.starts.repeat_interleave(self.lengths, output_size=len(self.tokens))
        positions = torch.arange(len(self.tokens), device=device) - first
        self.added = positions if packed.ndim == 1 else packed[:, 1]  # rows of `Weights.added`

    def split(self, rows: Tensor) -> Sequence[Tensor]:
        """Each cell's rows. Unlike slices, these share one gradient."""
        return torch.split(rows, [span.stop - span.start for span in self.spans])

    @cached_property
    def grid(self) -> tuple[Tensor, Tensor]:
        """Each cell's rows as a (cells, columns) index, and which entries lie past its end."""
        aligned = -(-self.longest // 8) * 8  # tensor cores want multiples of eight
        columns = torch.arange(aligned, device=self.tokens.device)
        beyond = columns >= self.lengths[:, None]
        return self.starts[:, None] + columns * ~beyond, beyond


def _upload(values: Tokens, device: torch.device) -> Tensor:
    tensor = torch.from_numpy(values)
    if device.type == "cuda":  # from pinned memory, the copy does not wait for earlier batches
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def group_by_length(lengths: Sequence[int], token_budget: int) -> Iterator[list[int]]:
    """Indices of cells of like length, longest first, about `token_budget` tokens a group."""
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    start = 0
    while start < len(order):
        size = max(1, token_budget // lengths[order[start]])
        yield order[start : start + size]
        start += size
