"""The one post-norm transformer encoder, from packed tokens to a vector a cell.

Cells differ by a small part of their `<cls>` vector, and bfloat16 rounds much of that part
away. So each cell's `<cls>` row, its *summary*, goes through every layer in float32 beside the
other rows. The last layer computes the summaries alone.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from capsule.models.architecture import Architecture
from capsule.models.batch import Batch
from capsule.models.kernels.plain import PlainKernels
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

    def __call__(self, summaries: Tensor, rows: Tensor, batch: Batch) -> Tensor:
        queries = self.query(summaries).view(len(summaries), self.heads, -1)
        probes = torch.einsum("chd,hdw->chw", queries, self.key)
        means = self.kernels.attend_from(probes, rows, batch)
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
        self.kernels, self._averaged = kernels, averaged
        self._tokens = weights.tokens.to(kernels.device)
        self._added = weights.added.to(kernels.device)
        norm, eps = weights.input_norm, sizes.norm_eps
        self._input_norm = kernels.norm(norm, eps, torch.float32) if norm else torch.nn.Identity()
        layers = weights.layers[:depth]
        for_rows, for_summaries = (layers[:-1], layers) if averaged is None else (layers, [])
        self._row_layers = [_RowLayer(layer, sizes, kernels) for layer in for_rows]
        self._summary_layers = [_SummaryLayer(layer, sizes, kernels) for layer in for_summaries]

    @torch.inference_mode()
    def __call__(self, batch: Batch) -> Tensor:
        """(cells, width), in float32 on the kernels' device."""
        rows = functional.embedding(batch.tokens, self._tokens)
        added = functional.embedding(batch.added % len(self._added), self._added)  # -2 is allowed
        rows = self._input_norm(rows.add_(added))
        summaries = rows[batch.starts]
        rows = rows.to(self.kernels.residual_dtype)
        if self._averaged is not None:
            for layer in self._row_layers:
                rows = layer(rows, batch)
            means = [
                rows[span][self._averaged].mean(0, dtype=torch.float32) for span in batch.spans
            ]
            return torch.stack(means)
        for index, summary_layer in enumerate(self._summary_layers):
            summaries = summary_layer(summaries, rows, batch)
            if index < len(self._row_layers):
                rows = self._row_layers[index](rows, batch)
                rows[batch.starts] = summaries.to(rows.dtype)
        return summaries
