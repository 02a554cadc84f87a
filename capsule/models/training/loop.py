"""Epochs of steps, the best of which is kept. An interrupted training goes on where it saved."""

import json
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from torch import Tensor

from capsule.arrays import Bools
from capsule.errors import InputError
from capsule.models.interface import Tokens
from capsule.models.training.learner import Learner
from capsule.models.weights import write_tensors
from capsule.progress import Advance
from capsule.stats.cell_metrics import f1_score

SAVE_EVERY_SECONDS = 30
WORK_TO_A_SAVE = 20  # a slow disk gets fewer
_BEST = "best/"


class Examples(NamedTuple):
    cells: Sequence[Tokens]
    labels: Bools


@dataclass
class Trace:
    losses: list[float] = field(default_factory=list)  # of each step
    validation_f1: list[float] = field(default_factory=list)  # after each epoch
    epoch: int = 0  # the one that is kept, from 1


def train(
    learner: Learner,
    training: Examples,
    validation: Examples,
    seed: int,
    saved: Path,
    advance: Advance,
) -> tuple[dict[str, Tensor], Trace]:
    """The earliest epoch with the best validation F1, or the last if none is above zero.

    Each step's cells and dropout follow from `seed` and its number, so resuming changes nothing.
    Reports progress in cells.
    """
    recipe, count = learner.recipe, len(training.cells)
    an_epoch = recipe.steps_an_epoch(count)
    steps = recipe.epochs * an_epoch
    trace, best = _resumed(learner, saved)
    epochs, within = divmod(len(trace.losses), an_epoch)
    advance(epochs * count + within * recipe.batch)
    due = time.monotonic() + SAVE_EVERY_SECONDS
    for epoch in range(epochs, recipe.epochs):
        random = np.random.default_rng([seed, 2, epoch])
        order = random.permutation(count) if recipe.shuffle else np.arange(count)
        seeds = random.integers(2**62, size=an_epoch).tolist()
        for place in range(len(trace.losses) - epoch * an_epoch, an_epoch):
            if (now := time.monotonic()) > due:
                state = learner.state() | {_BEST + name: one for name, one in best.items()}
                write_tensors(saved, state, {"trace": json.dumps(asdict(trace))})
                took = time.monotonic() - now
                due = now + max(SAVE_EVERY_SECONDS, WORK_TO_A_SAVE * took)
            chosen = order[place * recipe.batch :][: recipe.batch]
            cells, labels = [training.cells[index] for index in chosen], training.labels[chosen]
            rate = recipe.rate_at(len(trace.losses), steps)
            trace.losses.append(learner.step(cells, labels, rate, seeds[place]))
            advance(len(chosen))
        if validation.cells:
            f1 = f1_score(learner.log_odds(validation.cells), validation.labels)
            if f1 > max(trace.validation_f1, default=0):
                best, trace.epoch = learner.snapshot(), epoch + 1
            trace.validation_f1.append(f1)
    trace.epoch = trace.epoch or recipe.epochs
    tensors = {name: tensor.detach() for name, tensor in learner.tensors.items()} | best
    if not all(tensor.sum().isfinite() for tensor in tensors.values()):
        raise InputError("Fine-tuning diverged: its weights are not finite. Lower 'rate'.")
    return tensors, trace


def _resumed(learner: Learner, saved: Path) -> tuple[Trace, dict[str, Tensor]]:
    """A state that is absent or damaged means starting again."""
    with suppress(SafetensorError, OSError, ValueError), safe_open(saved, "pt") as file:
        trace = Trace(**json.loads(file.metadata()["trace"]))
        stored = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        names = [name for name in stored if name.startswith(_BEST)]
        best = {name.removeprefix(_BEST): stored.pop(name).clone() for name in names}
        learner.restore(stored)
        return trace, best
    return Trace(), {}
