"""The encoder's operations in public torch calls: right on any device, and used on MPS and Arm."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from capsule.models.architecture import Activation
from capsule.models.batch import Batch
from capsule.models.weights import Affine

Linear = Callable[[Tensor], Tensor]
Residual = Callable[[Tensor, Tensor], Tensor]


def shares_of(probe: Tensor, cell: Tensor) -> Tensor:
    """(heads, length): how one query spreads its attention over a cell's rows."""
    return (cell @ probe.T).T.softmax(-1)


class PlainKernels:
    token_budget = 2048  # of a batch

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        self.device = device
        self.dtype = dtype  # of the matrix products
        self.residual_dtype = torch.float32

    def place(self, affine: Affine, dtype: torch.dtype) -> Affine:
        return Affine(*(tensor.to(self.device, dtype) for tensor in affine))

    def drop(self, values: Tensor) -> Tensor:
        """Where training applies dropout."""
        return values

    def linear(
        self, affine: Affine, dtype: torch.dtype, activation: Activation | None = None
    ) -> Linear:
        weight, bias = self.place(affine, dtype)
        activate = getattr(functional, activation) if activation else lambda x: x
        return lambda x: activate(functional.linear(x.to(dtype), weight, bias))

    def norm(self, affine: Affine, eps: float, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        weight, bias = self.place(affine, dtype)
        return lambda x: functional.layer_norm(x, weight.shape, weight, bias, eps)

    def residual(self, linear: Affine, norm: Affine, eps: float, dtype: torch.dtype) -> Residual:
        """norm(rows + linear(x)), as a function of `rows` and `x`."""
        update, normalise = self.linear(linear, dtype), self.norm(norm, eps, torch.float32)
        return lambda rows, x: normalise(rows.add_(update(x)))

    def attention(self, projected: Tensor, batch: Batch) -> Tensor:
        """Self-attention within each cell: (tokens, 3, heads, head width) to (tokens, width)."""
        context = projected.new_empty(len(projected), *projected.shape[2:])
        for span in batch.spans:
            context[span] = self.attend_within(*projected[span].permute(1, 2, 0, 3)).transpose(0, 1)
        return context.flatten(1)

    def attend_within(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """One cell's attention. Inputs and result are (heads, length, head width)."""
        return functional.scaled_dot_product_attention(query[None], key[None], value[None])[0]

    def attend_from(self, probes: Tensor, rows: Tensor, batch: Batch) -> Tensor:
        """Softmax-weighted means of each cell's rows, in float32.

        `probes` and the result are (cells, heads, width); `rows` is (tokens, width).
        """
        cells = zip(probes, batch.split(rows), strict=True)
        return torch.stack([self.drop(shares_of(probe, cell)) @ cell for probe, cell in cells])
