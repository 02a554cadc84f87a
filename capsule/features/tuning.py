"""Fine-tuning as a task: a model trained on some of a cohort's cells, then run on others."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from capsule.arrays import Floats
from capsule.cohorts.selection import Cells, Selection
from capsule.cohorts.text import donor_hash
from capsule.evidence.facts import TrainingFacts
from capsule.features.cache import EmbeddingCache
from capsule.features.embedder import Embedder
from capsule.features.handles import ModelHandle
from capsule.locations import tuned_folder
from capsule.models.interface import CellModel, Tokens
from capsule.models.training.recipe import Recipe
from capsule.progress import Advance, unseen
from capsule.readers.prepared import writable_folder
from capsule.wording import some

if TYPE_CHECKING:
    from capsule.models.training.store import Tuned

PASSES_TO_TRAIN = 5  # what a cell costs in training, with the forward pass alone as one


@dataclass(frozen=True)
class Tuning:
    """All that decides a fine-tuned model. The same one is trained once, whoever asks."""

    model: ModelHandle
    train: Cells
    validation: Cells
    recipe: Recipe
    origin: str
    seen: list[str]
    after: "Tuning | None" = None  # the model to go on from

    @classmethod
    def of(
        cls,
        model: ModelHandle,
        train: Selection,
        validation: Selection,
        recipe: Recipe,
        after: "Tuning | None" = None,
    ) -> Self:
        cohort, earlier = train.cohort, model.about.tuned
        start = after.origin if after else earlier.origin if earlier else model.plan.arm
        cells = some(len(train.positions), f"{'simulated ' * cohort.source.simulated}cell")
        seen = {
            *map(donor_hash, train.donors + validation.donors),
            *(earlier.seen if earlier else ()),
        }
        origin = f"{start}, then trained on {cells} of {cohort.name}"
        return cls(model, train.light, validation.light, recipe, origin, sorted(seen), after)

    @property
    def cost(self) -> int:
        return PASSES_TO_TRAIN * self.recipe.epochs * len(self.train)

    def tuned(self, advance: Advance = unseen) -> "Tuned":
        from capsule.models.training.loop import Examples
        from capsule.models.training.store import fine_tune

        model = self.model.trainable
        sets = (Examples(tokens_of(c, model), c.labels) for c in (self.train, self.validation))
        return fine_tune(
            self.after.tuned() if self.after else model,
            next(sets),
            next(sets),
            self.recipe,
            self.model.spec.seed,
            store=writable_folder(tuned_folder()),
            origin=self.origin,
            seen=self.seen,
            advance=lambda cells: advance(PASSES_TO_TRAIN * cells),
        )


@dataclass(frozen=True)
class Scored:
    log_odds: list[Floats]  # of each test's cells
    facts: TrainingFacts


@dataclass(frozen=True)
class Scoring:
    tuning: Tuning
    tests: Sequence[Cells]

    @property
    def cost(self) -> int:
        return self.tuning.cost + sum(map(len, self.tests))

    def __call__(self, advance: Advance) -> Scored:
        tuned = self.tuning.tuned(advance)
        record, last = tuned.record, self.tuning.recipe.steps_an_epoch(len(self.tuning.train))
        facts = TrainingFacts(
            ref=tuned.ref,
            weights=tuned.record.files["model.safetensors"],
            cells=len(self.tuning.train),
            steps=len(record.losses),
            epoch=record.epoch,
            last_loss=float(f"{np.mean(record.losses[-last:]):.6g}"),
            validation_f1=record.validation_f1,
        )
        found = (vectors_of(cells, tuned, advance) for cells in self.tests)
        return Scored([np.concatenate(list(map(tuned.log_odds, runs))) for runs in found], facts)


def vectors_of(cells: Cells, tuned: "Tuned", advance: Advance) -> Iterator[Floats]:
    cache = EmbeddingCache(tuned.model.fingerprint, f"{tuned.ref} in {tuned.model.precision}")
    return Embedder(tuned.model, cells.counts.genes, cache)(cells.read(), advance)


def tokens_of(cells: Cells, model: CellModel) -> list[Tokens]:
    """Mapped from a scratch file, so that memory does not follow the number of cells."""
    if not len(cells):
        return []
    tokeniser, bounds = model.tokeniser(cells.counts.genes), [0]
    with tempfile.TemporaryFile(dir=writable_folder()) as file:
        for counts in cells.read():
            for cell in tokeniser(counts):
                file.write(cell.tobytes())
                bounds.append(bounds[-1] + len(cell))
        file.flush()
        stored = np.asarray(np.memmap(file, np.int32, "r", shape=(bounds[-1], *cell.shape[1:])))
    return [stored[start:stop] for start, stop in pairwise(bounds)]
