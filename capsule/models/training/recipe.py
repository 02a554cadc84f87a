"""How a model is trained. Needs no torch."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    epochs: int
    rate: float
    batch: int  # cells a step
    warm_up: float  # a share of the steps
    weight_decay: float
    clip: float  # the gradient's greatest norm
    dropout: float
    layers: int | None = None  # only the last so many are trained; None for every weight
    shuffle: bool = True

    def steps_an_epoch(self, cells: int) -> int:
        return -(-cells // self.batch)

    def rate_at(self, step: int, steps: int) -> float:
        """A straight rise from zero, then half a cosine down."""
        rising = round(self.warm_up * steps)
        if step < rising:
            return self.rate * step / rising
        return self.rate * (1 + math.cos(math.pi * (step - rising) / (steps - rising))) / 2
