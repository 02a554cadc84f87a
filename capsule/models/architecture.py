"""The sizes of a post-norm transformer."""

from dataclasses import dataclass
from typing import Literal

Activation = Literal["relu", "gelu"]


@dataclass(frozen=True)
class Architecture:
    layers: int
    heads: int
    width: int
    inner_width: int
    positions: int
    vocabulary: int
    activation: Activation = "relu"
    norm_eps: float = 1e-12
    token_types: int = 2

    @property
    def head_width(self) -> int:
        return self.width // self.heads
