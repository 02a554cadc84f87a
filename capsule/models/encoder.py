"""The one post-norm transformer encoder, from packed tokens to a vector a cell.

Cells differ by a small part of their `<cls>` vector, and bfloat16 rounds much of that part
away. So each cell's `<cls>` row, its *summary*, goes through every layer in float32 beside the
other rows. The last layer computes the summaries alone. Training runs this same code, on kernels
that keep gradients.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from capsule.models.architecture import Architecture
from capsule.models.batch import Batch
from capsule.models.kernels.plain import PlainKernels, shares_of
from capsule.models.weights import Affine, LayerWeights, Weights


class _AfterAttention:
    """The part of a layer that treats each row alone. May overwrite the rows that it is given."""

    def __init__(
        self, layer: LayerWeights, sizes: Architecture, kernels: PlainKernels, dtype: torch.dtype
    ) -> None:
        eps = sizes.norm_eps
        self.project = kernels.residual(layer.attention_out, layer.attention_norm, eps, dtype)
        self.expand = kernels.linear(layer.expand, dtype, sizes.activation)
        self.contract = kernels.residual(layer.contract, layer.output_norm, eps, dtype)

    def __call__(self, rows: Tensor, context: Tensor) -> Tensor:
        rows = self.project(rows, context)
        return self.contract(rows, self.expand(rows))


class _RowLayer:
    """A layer for every row of a batch."""

    def __init__(self, layer: LayerWeights, sizes: Architecture, kernels: PlainKernels) -> None:
        self.kernels, self.heads = kernels, sizes.heads
        self.project = kernels.linear(layer.query_key_value, kernels.dtype)
        self.finish = _AfterAttention(layer, sizes, kernels, kernels.dtype)

    def __call__(self, rows: Tensor, batch: Batch) -> Tensor:
        projected = self.project(rows).view(len(rows), 3, self.heads, -1)
        return self.finish(rows, self.kernels.attention(projected, batch))


class _SummaryLayer:
    """A layer for one row a cell, in float32.

    With a single query it is cheaper to take the query back through the key matrix, and to
    apply the value matrix after averaging, than to compute any key or value.
    """

    def __init__(self, layer: LayerWeights, sizes: Architecture, kernels: PlainKernels) -> None:
        self.kernels, self.heads = kernels, sizes.heads
        weight, bias = kernels.place(layer.query_key_value, torch.float32)
        query, key, value = weight.chunk(3)
        query_bias, _, self.value_bias = bias.chunk(3)  # softmax ignores the key's bias
        self.query = kernels.linear(Affine(query, query_bias), torch.float32)
        by_head = (sizes.heads, sizes.head_width, sizes.width)
        self.key = key.view(by_head) / math.sqrt(sizes.head_width)
        self.value = value.view(by_head).clone()
        self.finish = _AfterAttention(layer, sizes, kernels, torch.float32)

    def probes(self, summaries: Tensor) -> Tensor:
        queries = self.query(summaries).view(len(summaries), self.heads, -1)
        return torch.einsum("chd,hdw->chw", queries, self.key)

    def __call__(self, summaries: Tensor, rows: Tensor, batch: Batch) -> Tensor:
        means = self.kernels.attend_from(self.probes(summaries), rows, batch)
        context = torch.einsum("chw,hdw->chd", means, self.value).flatten(1) + self.value_bias
        return self.finish(summaries, context)


class Encoder:
    """Runs `depth` layers and pools each cell's rows.

    With `averaged` as None the result is the first row; otherwise the mean of that slice of rows.
    """

    def __init__(
        self,
        weights: Weights,
        sizes: Architecture,
        kernels: PlainKernels,
        *,
        depth: int,
        averaged: slice | None,
    ) -> None:
        self.kernels, self._depth, self._averaged = kernels, depth, averaged
        self._tokens = weights.tokens.to(kernels.device)
        self._added = weights.added.to(kernels.device)
        norm, eps = weights.input_norm, sizes.norm_eps
        self._input_norm = kernels.norm(norm, eps, torch.float32) if norm else torch.nn.Identity()
        layers = weights.layers[:depth]
        for_rows, for_summaries = (layers[:-1], layers) if averaged is None else (layers, [])
        self._row_layers = [_RowLayer(layer, sizes, kernels) for layer in for_rows]
        self._summary_layers = [_SummaryLayer(layer, sizes, kernels) for layer in for_summaries]

    def __call__(self, batch: Batch) -> Tensor:
        """(cells, width), in float32 on the kernels' device."""
        summaries, rows = self._up_to_pooling(batch)
        if self._averaged is None:
            return self._summary_layers[-1](summaries, rows, batch) if self._depth else summaries
        cells = (cell[self._averaged] for cell in batch.split(rows))
        return torch.stack([cell.mean(0, dtype=torch.float32) for cell in cells])

    def attention(self, batch: Batch) -> list[Tensor]:
        """From each cell's first row to all of its rows, in the last layer; the heads' mean."""
        summaries, rows = self._up_to_pooling(batch)
        cells = zip(self._summary_layers[-1].probes(summaries), batch.split(rows), strict=True)
        return [shares_of(probe, cell.float()).mean(0) for probe, cell in cells]

    def _up_to_pooling(self, batch: Batch) -> tuple[Tensor, Tensor]:
        rows = functional.embedding(batch.tokens, self._tokens)
        added = functional.embedding(batch.added % len(self._added), self._added)  # -2 is allowed
        rows = self.kernels.drop(self._input_norm(rows.add_(added)))
        summaries = rows[batch.starts]
        rows = rows.to(self.kernels.residual_dtype)
        for index, layer in enumerate(self._row_layers):
            if self._averaged is None:
                summaries = self._summary_layers[index](summaries, rows, batch)
            rows = layer(rows, batch)
            if self._averaged is None:
                rows[batch.starts] = summaries.to(rows.dtype)
        return summaries, rows
