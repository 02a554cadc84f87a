"""CUDA kernels: a whole packed batch a call, and nothing that needs a compiler at run time."""

import torch
from torch import Tensor

from capsule.models.architecture import Activation
from capsule.models.batch import Batch
from capsule.models.kernels.plain import Linear, PlainKernels, Residual
from capsule.models.weights import Affine

_OFF_GRID = 0.6180339887  # any factor that is far from a ratio of small whole numbers


class CudaKernels(PlainKernels):
    """For bfloat16 on Ampere and later."""

    token_budget = 131_072

    def __init__(self, device: torch.device, dtype: torch.dtype) -> None:
        super().__init__(device, dtype)
        self.residual_dtype = dtype

    def linear(
        self, affine: Affine, dtype: torch.dtype, activation: Activation | None = None
    ) -> Linear:
        if activation != "relu" or not hasattr(torch, "_addmm_activation"):
            return super().linear(affine, dtype, activation)
        weight, bias = self.place(affine, dtype)
        return lambda x: torch._addmm_activation(bias, x.to(dtype), weight.T)

    def residual(self, linear: Affine, norm: Affine, eps: float, dtype: torch.dtype) -> Residual:
        """Rows stay in bfloat16 here, which halves the memory traffic.

        A cell's rows get nearly the same update. Added to values on bfloat16's grid it would round
        the same way in all of them, an error that no average removes. Scaling both terms takes
        them off the grid, and the norm undoes the scale.
        """
        update = self.linear(Affine(linear.weight * _OFF_GRID, linear.bias * _OFF_GRID), dtype)
        normalise = self.norm(norm, eps * _OFF_GRID**2, dtype)
        return lambda rows, x: normalise(update(x).add_(rows, alpha=_OFF_GRID))

    def attention(self, projected: Tensor, batch: Batch) -> Tensor:
        from torch.nn.attention.varlen import varlen_attn

        if projected.shape[-1] % 8 or projected.shape[-1] > 256:  # beyond what the kernel takes
            return super().attention(projected, batch)
        query, key, value = projected.unbind(1)
        context = varlen_attn(
            query, key, value, batch.bounds, batch.bounds, batch.longest, batch.longest
        )
        assert isinstance(context, Tensor)
        return context.flatten(1)

    def attend_from(self, probes: Tensor, rows: Tensor, batch: Batch) -> Tensor:
        index, beyond = batch.grid
        cells = rows[index]  # (cells, columns, width)
        scores = torch.bmm(probes.to(rows.dtype), cells.mT, out_dtype=torch.float32)
        shares = scores.masked_fill_(beyond[:, None], -torch.inf).softmax(-1).to(rows.dtype)
        # Dividing by the rounded shares' own sum cancels most of their rounding.
        total = shares.sum(-1, keepdim=True, dtype=torch.float32)
        return torch.bmm(shares, cells, out_dtype=torch.float32) / total
