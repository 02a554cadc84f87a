"""The encoder's operations with gradients and dropout. Weights and residuals stay in float32."""

import torch
from torch import Tensor
from torch.nn import functional

from capsule.models.batch import Batch
from capsule.models.kernels.plain import PlainKernels, Residual
from capsule.models.kernels.recomputed import recomputed_attention
from capsule.models.weights import Affine


class TrainingKernels(PlainKernels):
    def __init__(self, device: torch.device, dtype: torch.dtype, dropout: float) -> None:
        super().__init__(device, dtype)
        self.dropout = dropout
        # V2-104M keeps about 250 kB a token for the backward pass.
        self.token_budget = 32_768 if device.type == "cuda" else 8_192

    def drop(self, values: Tensor) -> Tensor:
        return functional.dropout(values, self.dropout)

    def residual(self, linear: Affine, norm: Affine, eps: float, dtype: torch.dtype) -> Residual:
        update, normalise = self.linear(linear, dtype), self.norm(norm, eps, torch.float32)
        return lambda rows, x: normalise(rows + self.drop(update(x)))

    def attention(self, projected: Tensor, batch: Batch) -> Tensor:
        if self.device.type == "cpu":  # where torch's fused attention has no dropout
            return recomputed_attention(projected, batch.spans, self.dropout)
        return self.fused_attention(projected, batch)

    def fused_attention(self, projected: Tensor, batch: Batch) -> Tensor:
        cells = (cell.permute(1, 2, 0, 3)[:, None] for cell in batch.split(projected))
        attend = functional.scaled_dot_product_attention
        contexts = [attend(q, k, v, dropout_p=self.dropout)[0].transpose(0, 1) for q, k, v in cells]
        return torch.cat(contexts).flatten(1)
