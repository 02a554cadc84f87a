"""A model's tensors with their optimiser: one step of training, and the state that resumes it."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils import clip_grad_norm_

from capsule.arrays import Bools, Floats
from capsule.errors import InputError
from capsule.models.batch import Batch, group_by_length
from capsule.models.interface import Tokens, in_order
from capsule.models.kernels.training import TrainingKernels
from capsule.models.model import Model
from capsule.models.scheduling import encode, on_cores, shrink_batches
from capsule.models.training.head import HEAD, log_odds_of, logits_of
from capsule.models.training.recipe import Recipe

_LAYER = re.compile(r"\.layers?\.(\d+)\.")


class Learner:
    def __init__(self, model: Model, head: Mapping[str, Tensor], recipe: Recipe) -> None:
        self.model, self.recipe, device = model, recipe, model.kernels.device
        self.kernels = TrainingKernels(device, model.kernels.dtype, recipe.dropout)
        self.tensors = {
            name: tensor.to(device, copy=True).requires_grad_(self._is_trained(name))
            for name, tensor in {**model.checkpoint.tensors(), **head}.items()
        }
        self.trained = {name: one for name, one in self.tensors.items() if one.requires_grad}
        self.optimiser = torch.optim.AdamW(
            self.trained.values(), weight_decay=recipe.weight_decay, fused=True
        )

    def _is_trained(self, name: str) -> bool:
        if self.recipe.layers is None or name.startswith(HEAD):
            return True
        layer = _LAYER.search(name)
        return layer is not None and int(layer[1]) >= self.model.depth - self.recipe.layers

    def step(self, cells: Sequence[Tokens], labels: Bools, rate: float, seed: int) -> float:
        """Returns the cells' mean loss before the step. `seed` draws the dropout."""
        self.optimiser.param_groups[0]["lr"] = rate
        with on_cores(self.model.cores_a_product):
            loss = self.find_gradients(cells, labels, seed)
            if not clip_grad_norm_(self.trained.values(), self.recipe.clip).isfinite():
                raise InputError("Fine-tuning diverged: a gradient is not finite. Lower 'rate'.")
            self.optimiser.step()
        return loss

    def find_gradients(self, cells: Sequence[Tokens], labels: Bools, seed: int) -> float:
        device = self.kernels.device
        with torch.random.fork_rng([device] * (device.type == "cuda")):
            while True:
                self.optimiser.zero_grad()
                torch.manual_seed(seed)
                try:
                    return self._accumulate(cells, labels)
                except torch.OutOfMemoryError:
                    shrink_batches(self.kernels, max(map(len, cells)))

    def _accumulate(self, cells: Sequence[Tokens], labels: Bools) -> float:
        device, losses = self.kernels.device, []
        for group in group_by_length(list(map(len, cells)), self.kernels.token_budget):
            encoder = self.model.encoder_of(self.tensors, self.kernels)
            vectors = encoder(Batch([cells[index] for index in group], device))
            logits = logits_of(self.tensors, vectors, self.recipe.dropout)
            wanted = torch.from_numpy(labels[group].astype(np.int64)).to(device)
            loss = functional.cross_entropy(logits, wanted, reduction="sum") / len(cells)
            loss.backward()  # type: ignore[no-untyped-call]
            losses.append(loss.detach())
        return float(torch.stack(losses).sum())

    def log_odds(self, cells: Sequence[Tokens]) -> Floats:
        """Without dropout, on the kernels that embed."""
        tensors = {name: tensor.detach() for name, tensor in self.tensors.items()}
        encoder = self.model.encoder_of(tensors, self.model.kernels)
        return log_odds_of(tensors, in_order(encode(encoder, cells, self.model.workers)))

    def snapshot(self) -> dict[str, Tensor]:
        return {name: one.detach().to("cpu", copy=True) for name, one in self.trained.items()}

    def state(self) -> dict[str, Tensor]:
        state = {f"now/{name}": tensor.detach() for name, tensor in self.trained.items()}
        for name, tensor in self.trained.items():
            state |= {f"{k}/{name}": v for k, v in self.optimiser.state.get(tensor, {}).items()}
        return state

    def restore(self, state: Mapping[str, Tensor]) -> None:
        for key, stored in state.items():
            kind, _, name = key.partition("/")
            if kind == "now":
                self.trained[name].detach().copy_(stored)
            else:
                placed = stored.to(self.kernels.device, copy=True)
                self.optimiser.state[self.trained[name]][kind] = placed
