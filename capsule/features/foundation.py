"""A foundation model as an arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from capsule.arrays import Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.counts import Counts
from capsule.errors import Problems, UnavailableError
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.cell_means import CellMeans
from capsule.features.embedder import Embedder
from capsule.plans.schema import ModelPlan
from capsule.progress import note, progress

if TYPE_CHECKING:
    from capsule.models.model import Model


class ModelArm(CellMeans):
    def __init__(self, plan: ModelPlan, model: "Model", cohorts: Mapping[str, Counts]) -> None:
        super().__init__(plan)
        self.model, self.embedders, problems = model, {}, Problems()
        for name, counts in cohorts.items():
            with problems.noted():
                self.embedders[name] = Embedder(self.name, model, counts)
        problems.raise_any()

    def vectors(self, cohort: Cohort, positions: Ints) -> Iterator[tuple[Ints, Floats]]:
        embedder = self.embedders[cohort.name]
        embedded, reused = embedder.embedded, embedder.reused
        with progress(f"Embedding {cohort.name} with {self.name}", len(positions)) as advance:
            for run, counts in cohort.read(positions):
                yield run, embedder(counts, advance)
        note(
            f"{self.name} on {cohort.name}: embedded {embedder.embedded - embedded:,} cells, "
            f"took {embedder.reused - reused:,} from the cache"
        )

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


@dataclass(frozen=True)
class ModelOpener:
    seed: int
    search: Sequence[Path]
    device: str
    workers: int | None
    unfetched: Mapping[str, str]  # arms that must not be downloaded now, and why they are absent
    absent: dict[str, str] = field(default_factory=dict)  # how to stage each one's weights

    def open(self, entry: ModelPlan, cohorts: Mapping[str, Counts]) -> ModelArm | None:
        """None if its weights cannot be had."""
        if entry.arm in self.unfetched:
            self.absent[entry.arm] = self.unfetched[entry.arm]
            return None
        # A plan without models should not wait for torch to load.
        from capsule.models.checkpoint import open_checkpoint
        from capsule.models.model import Model

        try:
            checkpoint = open_checkpoint(entry.ref, seed=self.seed, search=self.search)
        except UnavailableError as error:
            self.absent[entry.arm] = str(error)
            return None
        model = Model(
            checkpoint,
            layer=entry.layer,
            pooling=entry.pooling,
            precision=entry.precision,
            device=self.device,
            workers=self.workers,
        )
        return ModelArm(entry, model, cohorts)
