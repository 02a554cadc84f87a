"""A foundation model as an arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from capsule.arrays import Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.counts import Counts
from capsule.errors import Problems, UnavailableError
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.cell_means import CellMeans
from capsule.features.embedder import Embedder
from capsule.models.interface import CellModel
from capsule.plans.schema import ModelPlan
from capsule.progress import note, progress


class ModelArm(CellMeans):
    def __init__(self, plan: ModelPlan, model: CellModel, cohorts: Mapping[str, Counts]) -> None:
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
        about = self.model.about
        return ModelFacts(
            arm=self.name,
            untrained=self.plan.untrained,
            family=about.family,
            layers=about.layers,
            width=about.width,
            layer=about.layer,
            pooling=about.pooling,
            precision=about.precision,
            vocabulary=about.vocabulary,
            merged_genes={name: found.merged for name, found in self.embedders.items()},
            known_genes={name: int(found.known.sum()) for name, found in self.embedders.items()},
        )

    def record(self) -> ModelRecord:
        about = self.model.about
        return ModelRecord(
            ref=self.plan.ref,
            weights=about.weights_id,
            vocabulary_sha256=about.vocabulary_sha256,
            device=about.device,
            precision=about.precision,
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
        from capsule.models.opening import open_model

        try:
            model = open_model(
                entry.ref,
                seed=self.seed,
                search=self.search,
                layer=entry.layer,
                pooling=entry.pooling,
                precision=entry.precision,
                device=self.device,
                workers=self.workers,
            )
        except UnavailableError as error:
            self.absent[entry.arm] = str(error)
            return None
        return ModelArm(entry, model, cohorts)
