"""x86 kernels on oneDNN, which torch bundles but uses by default for few of these products."""

import math

import torch
from torch import Tensor

from capsule.models.architecture import Activation
from capsule.models.kernels.plain import Linear, PlainKernels
from capsule.models.weights import Affine

_SCORES_A_BLOCK = 1 << 20
_LENGTH_STEP = 32  # oneDNN generates code for each shape, so shapes should recur
_SHORTEST_BLOCKED = 256  # below this, calls cost more than they save
_NARROWEST_BLOCKED = 32


def onednn_is_usable() -> bool:
    operators = ("_linear_pointwise", "_reorder_linear_weight")
    return torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512") and all(
        hasattr(torch.ops.mkldnn, name) for name in operators
    )


def _product(
    x: Tensor, weight: Tensor, bias: Tensor | None = None, activation: Activation | None = None
) -> Tensor:
    variant = "none" if activation == "gelu" else ""  # the exact GELU, not the tanh form
    result: Tensor = torch.ops.mkldnn._linear_pointwise(
        x, weight, bias, activation or "none", [], variant
    )
    return result


class OneDnnKernels(PlainKernels):
    def linear(
        self, affine: Affine, dtype: torch.dtype, activation: Activation | None = None
    ) -> Linear:
        weight, bias = self.place(affine, dtype)
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, self.token_budget)
        return lambda x: _product(x.to(dtype), packed, bias, activation)

    def attend_within(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        """Attention as two matrix products around one exponential, a cached block at a time.

        Softmax ignores a shift of the keys. Centring them gives each query a mean score of zero,
        so the sum of exponentials cannot underflow and no pass has to find the maximum. A row of
        ones under the values makes the second product yield that sum as well.
        """
        heads, length, width = query.shape
        if length < _SHORTEST_BLOCKED or width < _NARROWEST_BLOCKED:
            return super().attend_within(query, key, value)
        rounded = -(-length // _LENGTH_STEP) * _LENGTH_STEP
        queries, keys = query.new_empty(2, heads, rounded, width)
        values = query.new_empty(heads, rounded, width + 1)
        queries[:, length:] = keys[:, length:] = values[:, length:] = 0
        queries[:, :length] = query
        scale = math.log2(math.e) / math.sqrt(width)
        # A sample of the keys centres them as well as all would, at a fraction of the cost.
        torch.add(
            key[:, ::16].mean(1, keepdim=True) * -scale, key, alpha=scale, out=keys[:, :length]
        )
        values[:, :length, :width] = value
        values[:, :length, width] = 1

        block = max(1, _SCORES_A_BLOCK // rounded // _LENGTH_STEP) * _LENGTH_STEP
        sums = torch.cat(
            [
                _product(_product(some, keys[head]).exp2_(), values[head].T)
                for head in range(heads)
                for some in queries[head].split(block)
            ]
        ).view(heads, rounded, width + 1)[:, :length]
        if not sums.sum().isfinite():  # a score over 127 bits above the mean
            return super().attend_within(query, key, value)
        return sums[..., :width] / sums[..., width:]
