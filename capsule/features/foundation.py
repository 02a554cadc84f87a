"""A foundation model as an arm."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule.arrays import Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.counts import Counts
from capsule.cohorts.sampled_counts import SampledCounts
from capsule.cohorts.text import donor_hash
from capsule.errors import InputError, Problems, UnavailableError, listed
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.cell_means import CellMeans, Sums, summed
from capsule.features.embedder import CELLS_A_TASK, Embedder
from capsule.features.handles import ModelHandle, ModelSpec
from capsule.plans.analysis import ModelPlan
from capsule.progress import Advance, note, progress
from capsule.tasks import Pool


class _Share(NamedTuple):
    """The cells of one task."""

    counts: SampledCounts
    positions: Ints
    group_of: Ints
    first: int  # the place of its first cell among all that were asked for


def _embed(handle: ModelHandle, share: _Share, advance: Advance) -> tuple[list[Sums], int]:
    """With the number of cells that the cache lacked."""
    embedder, done, parts = Embedder(handle.model, share.counts.genes, handle.cache), 0, []
    for vectors in embedder((block for _, block in share.counts.read(share.positions)), advance):
        places, done = np.arange(done, done + len(vectors)), done + len(vectors)
        groups, unit_length = share.group_of[places], handle.plan.unit_length
        parts.append(summed(vectors, share.first + places, groups, unit_length=unit_length))
    return parts, embedder.embedded


class ModelArm(CellMeans):
    def __init__(self, handle: ModelHandle, cohorts: Mapping[str, Counts], pool: Pool) -> None:
        super().__init__(handle.plan)
        self.handle, self.model, self._pool, problems = handle, handle.model, pool, Problems()
        self._embedded = self._asked = 0
        self.embedders = {
            n: Embedder(self.model, c.genes, handle.cache) for n, c in cohorts.items()
        }
        for name, counts in cohorts.items():
            with problems.noted():
                self.embedders[name].check_coverage(self.name, counts)
        problems.raise_any()

    def sums(self, cohort: Cohort, positions: Ints, group_of: Ints) -> Iterator[Sums]:
        runs, embedded = self._pool.batches(len(positions), CELLS_A_TASK), 0
        shares = [_Share(cohort.sampled, positions[run], group_of[run], run.start) for run in runs]
        with progress(f"Embedding {cohort.name} with {self.name}", len(positions)) as advance:
            for parts, fresh in self._pool.map(partial(_embed, self.handle), shares, advance):
                embedded += fresh
                yield from parts
        self._embedded, self._asked = self._embedded + embedded, self._asked + len(positions)
        note(
            f"{self.name} on {cohort.name}: embedded {embedded:,} cells, "
            f"took {len(positions) - embedded:,} from the cache"
        )

    def check_unseen(self, cohort: Cohort) -> None:
        """A model that capsule fine-tuned has learnt some donors' labels."""
        seen = set(tuned.seen if (tuned := self.handle.about.tuned) else ())
        known = [donor for donor in cohort.donors if donor_hash(donor) in seen]
        if known and not cohort.plan.own_donor_ids:
            raise InputError(
                f"{self.plan.ref} was fine-tuned on the donor {listed(known, 5)}, so it cannot be "
                f"tested on '{cohort.name}'. List them under 'exclude_donors', or set "
                "'own_donor_ids: true' there if the ids match by coincidence."
            )

    def facts(self) -> ModelFacts:
        about = self.handle.about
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
        about = self.handle.about
        return ModelRecord(
            ref=self.plan.ref,
            weights=about.weights_id,
            vocabulary_sha256=about.vocabulary_sha256,
            device=about.device,
            precision=about.precision,
            cells_embedded=self._embedded,
            cells_from_cache=self._asked - self._embedded,
        )


@dataclass(frozen=True)
class ModelOpener:
    seed: int
    search: Sequence[Path]
    device: str
    pool: Pool
    unfetched: Mapping[str, str]  # arms that must not be downloaded now, and why they are absent
    absent: dict[str, str] = field(default_factory=dict)  # how to stage each one's weights

    def open(self, entry: ModelPlan, cohorts: Mapping[str, Counts]) -> ModelArm | None:
        """None if its weights cannot be had."""
        if entry.arm in self.unfetched:
            self.absent[entry.arm] = self.unfetched[entry.arm]
            return None
        try:
            handle = ModelHandle(ModelSpec(entry, self.seed, self.search, self.device), self.pool)
            return ModelArm(handle, cohorts, self.pool)
        except UnavailableError as error:
            self.absent[entry.arm] = str(error)
            return None
