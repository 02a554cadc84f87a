"""A foundation model as an arm: each cell's embedding at unit length, and the mean a donor."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.cohorts.cohort import Cohort
from capsule.errors import UnavailableError
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.embedder import Embedder
from capsule.plans.schema import Cap, ModelPlan, Plan
from capsule.progress import note, progress

if TYPE_CHECKING:
    from capsule.models.model import Model


class ModelArm:
    def __init__(self, plan: ModelPlan, model: "Model", cohorts: Sequence[Cohort]) -> None:
        self.name, self.plan, self.model = plan.arm, plan, model
        self.embedders = {
            cohort.name: Embedder(self.name, model, cohort.counts) for cohort in cohorts
        }
        self._means: dict[tuple[str, Cap], Floats] = {}

    def summarise(self, cohort: Cohort) -> None:
        """Embed the cohort's cells once, for all of its caps."""
        embedder = self.embedders[cohort.name]
        samples = [cohort.within(cap) for cap in cohort.caps]
        sums = np.zeros((len(samples), len(cohort.donors), self.model.width))
        with progress(f"Embedding {cohort.name} with {self.name}", len(samples[-1])) as advance:
            for positions, counts in cohort.read(samples[-1]):
                vectors = embedder(counts, advance).astype(float)
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-30)
                for total, sample in zip(sums, samples, strict=True):
                    inside = np.isin(positions, sample)
                    total += cohort.sum_by_donor(positions[inside], vectors[inside])
        for cap, total in zip(cohort.caps, sums, strict=True):
            self._means[cohort.name, cap] = total / cohort.cells_a_donor(cap)[:, None]
        note(
            f"{self.name} on {cohort.name}: embedded {embedder.embedded:,} cells, "
            f"took {embedder.reused:,} from the cache"
        )

    def fold_features(self, cohort: Cohort, cap: Cap, training: Bools) -> Floats:
        return self._means[cohort.name, cap][None]

    def transfer_features(self, source: Cohort, target: Cohort, cap: Cap) -> tuple[Floats, Floats]:
        return self._means[source.name, cap], self._means[target.name, cap]

    def facts(self) -> ModelFacts:
        return ModelFacts(
            arm=self.name,
            untrained=self.plan.untrained,
            layers=self.model.checkpoint.architecture.layers,
            width=self.model.width,
            layer=self.model.layer,
            pooling=self.model.pooling,
            precision=self.model.precision,
            vocabulary=len(self.model.checkpoint.vocabulary.tokens),
            merged_genes={name: found.merged for name, found in self.embedders.items()},
            known_genes={name: int(found.known.sum()) for name, found in self.embedders.items()},
        )

    def record(self) -> ModelRecord:
        return ModelRecord(
            ref=self.plan.ref,
            weights=self.model.checkpoint.weights_id,
            vocabulary_sha256=self.model.checkpoint.vocabulary_sha256,
            device=self.model.device_name,
            precision=self.model.precision,
            cells_embedded=sum(found.embedded for found in self.embedders.values()),
            cells_from_cache=sum(found.reused for found in self.embedders.values()),
        )


def open_model_arms(
    plan: Plan, cohorts: Sequence[Cohort], search: Sequence[Path], device: str, workers: int | None
) -> tuple[list[ModelArm], dict[str, str]]:
    """The plan's models, and for each whose weights cannot be had, how to stage them."""
    arms, absent = [], {}
    for entry in plan.models:
        # A plan without models should not wait for torch to load.
        from capsule.models.checkpoint import open_checkpoint
        from capsule.models.model import Model

        try:
            checkpoint = open_checkpoint(entry.ref, seed=plan.seed, search=search)
        except UnavailableError as error:
            absent[entry.arm] = str(error)
            note(f"{entry.arm} will not be run. {error}")
            continue
        model = Model(
            checkpoint,
            layer=entry.layer,
            pooling=entry.pooling,
            precision=entry.precision,
            device=device,
            workers=workers,
        )
        arms.append(ModelArm(entry, model, cohorts))
    return arms, absent
