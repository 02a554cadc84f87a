"""Attention for training on a CPU: a cached block of scores at a time, in both directions.

No score is kept. The backward pass computes each block again, and finds its dropout mask by
where that began in one long strip of random bits, since drawing them would take most of the time.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import torch
from torch import Tensor

_SCORES_A_BLOCK = 1 << 20
_STRIP = 4 * _SCORES_A_BLOCK
# Below these, preparing a bfloat16 product for each new shape costs more than it saves.
_SHORTEST_REDUCED, _NARROWEST_REDUCED = 256, 32


def recomputed_attention(projected: Tensor, spans: list[slice], dropout: float) -> Tensor:
    """(tokens, 3, heads, head width) to (tokens, width)."""
    context: Tensor = _Attention.apply(projected, spans, dropout)  # type: ignore[no-untyped-call]
    return context.flatten(1)


@cache
def _strip(dropout: float, dtype: torch.dtype) -> Tensor:
    draws = torch.rand(_STRIP, generator=torch.Generator().manual_seed(0))
    return (draws >= dropout).to(dtype)


class _Cell:
    """One cell's queries, keys and values as (heads, length, head width)."""

    def __init__(self, projected: Tensor, dropout: float, starts: torch.Generator) -> None:
        length, _, _, width = projected.shape
        small = length < _SHORTEST_REDUCED or width < _NARROWEST_REDUCED
        self.dtype = torch.float32 if small else projected.dtype
        self.parts = self.by_head(projected.permute(1, 2, 0, 3))
        self.query, self.key, self.value = self.parts
        self.scale, self._dropout, self._starts = width**-0.5, dropout, starts
        self.query *= self.scale

    def by_head(self, values: Tensor) -> Tensor:
        return values.to(self.dtype, memory_format=torch.contiguous_format, copy=True)

    def blocks(self) -> Iterator[tuple[slice, slice, Tensor, Tensor | None]]:
        """Some heads and some queries, with their softmax shares and which of those are kept."""
        heads, length, _ = self.query.shape
        pieces = -(-length * length // _SCORES_A_BLOCK)
        queries, together = -(-length // pieces), max(1, _SCORES_A_BLOCK // length**2)
        for head in range(0, heads, together):
            for row in range(0, length, queries):
                some, rows = slice(head, head + together), slice(row, row + queries)
                shares = (self.query[some, rows] @ self.key[some].mT).softmax(-1)
                yield some, rows, shares, self._mask(shares) if self._dropout else None

    def _mask(self, shares: Tensor) -> Tensor:
        start = int(torch.randint(_STRIP - shares.numel(), (), generator=self._starts))
        return _strip(self._dropout, self.dtype)[start : start + shares.numel()].view_as(shares)


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, projected: Tensor, spans: list[slice], dropout: float) -> Tensor:
        ctx.save_for_backward(projected)
        ctx.settings = spans, dropout, (seed := int(torch.randint(2**62, ())))
        starts = torch.Generator().manual_seed(seed)
        context = projected.new_empty(len(projected), *projected.shape[2:])
        for span in spans:
            cell, out = _Cell(projected[span], dropout, starts), context[span].transpose(0, 1)
            for some, rows, shares, kept in cell.blocks():
                out[some, rows] = (shares if kept is None else shares.mul_(kept)) @ cell.value[some]
        return context.div_(1 - dropout)

    @staticmethod
    def backward(ctx: Any, *of_results: Tensor) -> tuple[Tensor, None, None]:
        (projected,), (spans, dropout, seed) = ctx.saved_tensors, ctx.settings
        starts, of_context = torch.Generator().manual_seed(seed), of_results[0] / (1 - dropout)
        gradient = torch.empty_like(projected)
        for span in spans:
            cell = _Cell(projected[span], dropout, starts)
            of_out = cell.by_head(of_context[span].transpose(0, 1))
            of_query, of_key, of_value = sums = torch.zeros_like(cell.parts, dtype=torch.float32)
            for some, rows, shares, kept in cell.blocks():
                of_shares = of_out[some, rows] @ cell.value[some].mT
                if kept is not None:
                    of_shares *= kept
                of_scores = torch.ops.aten._softmax_backward_data(of_shares, shares, -1, cell.dtype)
                if kept is not None:
                    shares *= kept
                of_query[some, rows] = of_scores @ cell.key[some]
                of_key[some] += of_scores.mT @ cell.query[some, rows]
                of_value[some] += shares.mT @ of_out[some, rows]
            of_query *= cell.scale
            gradient[span] = sums.permute(2, 0, 1, 3)
        return gradient, None, None
