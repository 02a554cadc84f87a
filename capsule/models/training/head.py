"""The two-layer head, from a cell's vector to the logits of control and case."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from capsule.arrays import Floats
from capsule.models.weights import Shapes

HEAD = "classifier."


def head_shapes(width: int) -> Shapes:
    return {
        f"{HEAD}0.weight": (width, width),
        f"{HEAD}0.bias": (width,),
        f"{HEAD}3.weight": (2, width),
        f"{HEAD}3.bias": (2,),
    }


def new_head(width: int, seed: int) -> dict[str, Tensor]:
    """torch's default initialisation, drawn with NumPy so that every device gets the same."""
    random, bound = np.random.default_rng([seed, 1]), width**-0.5
    return {
        name: torch.from_numpy(random.uniform(-bound, bound, shape).astype(np.float32))
        for name, shape in head_shapes(width).items()
    }


def logits_of(head: Mapping[str, Tensor], vectors: Tensor, dropout: float = 0) -> Tensor:
    hidden = functional.linear(vectors, head[f"{HEAD}0.weight"], head[f"{HEAD}0.bias"])
    hidden = functional.dropout(functional.gelu(hidden), dropout)
    return functional.linear(hidden, head[f"{HEAD}3.weight"], head[f"{HEAD}3.bias"])


def log_odds_of(head: Mapping[str, Tensor], vectors: Floats) -> Floats:
    """Of being a case."""
    on_cpu = {name: tensor.detach().cpu() for name, tensor in head.items() if name.startswith(HEAD)}
    logits = logits_of(on_cpu, torch.from_numpy(vectors)).double()
    return (logits[:, 1] - logits[:, 0]).numpy()
