"""A foundation model as an arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from capsule.arrays import Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.counts import Counts
from capsule.cohorts.text import donor_hash
from capsule.errors import InputError, Problems, UnavailableError, listed
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.cell_means import CellMeans
from capsule.features.embedder import Embedder
from capsule.features.handles import ModelHandle
from capsule.plans.schema import ModelPlan
from capsule.progress import note, progress


class ModelArm(CellMeans):
    def __init__(self, handle: ModelHandle, cohorts: Mapping[str, Counts]) -> None:
        super().__init__(handle.plan)
        self.handle, self.model, problems = handle, handle.model, Problems()
        self.embedders = {name: Embedder(self.model, one.genes) for name, one in cohorts.items()}
        for name, counts in cohorts.items():
            with problems.noted():
                self.embedders[name].check_coverage(self.name, counts)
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

    def check_unseen(self, cohort: Cohort) -> None:
        """A model that capsule fine-tuned has learnt some donors' labels."""
        seen = set(tuned.seen if (tuned := self.model.about.tuned) else ())
        known = [donor for donor in cohort.donors if donor_hash(donor) in seen]
        if known and not cohort.plan.own_donor_ids:
            raise InputError(
                f"{self.plan.ref} was fine-tuned on the donor {listed(known, 5)}, so it cannot be "
                f"tested on '{cohort.name}'. List them under 'exclude_donors', or set "
                "'own_donor_ids: true' there if the ids match by coincidence."
            )

    def facts(self) -> ModelFacts:
        about = self.model.about
        return ModelFacts(
            arm=self.name,
            untrained=self.plan.untrained,
            tuned=about.tuned.origin if about.tuned else None,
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
        try:
            handle = ModelHandle(entry, self.seed, self.search, self.device, self.workers)
            return ModelArm(handle, cohorts)
        except UnavailableError as error:
            self.absent[entry.arm] = str(error)
            return None
