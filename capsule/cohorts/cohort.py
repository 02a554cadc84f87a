"""A cohort as arms see it: donors in order, and their sampled cells a block at a time."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Ints
from capsule.cohorts.counts import Counts
from capsule.cohorts.labels import check_class_sizes, label_cells
from capsule.cohorts.sampling import sample_cells
from capsule.cohorts.sources import Source
from capsule.plans.schema import Cap, CohortPlan, cap_order
from capsule.progress import progress

BLOCK_CELLS = 4_096
_KEPT_BYTES = 1 << 30  # a sample under this size is read once, however many passes use it


class Cohort:
    """The cells that the largest of `caps` needs. Call `screen` before reading them.

    The first of `caps` gives the main sample, which the others never change. `sharing` cohorts
    divide the memory for kept counts between them.
    """

    def __init__(
        self,
        name: str,
        source: Source,
        plan: CohortPlan,
        caps: Sequence[Cap],
        seed: int,
        *,
        sharing: int = 1,
    ) -> None:
        self.name, self.plan, self._kept_bytes = name, plan, _KEPT_BYTES // sharing
        self.main_cap = caps[0]
        self.caps = sorted(set(caps), key=cap_order)
        labelled = label_cells(source, plan)
        self.excluded = labelled.excluded
        self.available = labelled.cells["donor"].value_counts()
        self.counts = Counts(source, plan.counts, plan.genes)
        self.genes = self.counts.genes
        self.cells = sample_cells(labelled.cells, self.caps[-1], seed)
        self._blocks: dict[int, csr_array] = {}
        self._keep(np.ones(len(self.cells), bool))

    def screen(self, vocabularies: Mapping[str, Bools]) -> str:
        """Drop from every arm the cells that one cannot use. Returns the SHA-256 of what was read.

        `vocabularies` marks, for each model, the genes that it knows.
        """
        identities = self.cells[["donor", "label", "sample", "barcode"]].to_numpy().tolist()
        digest = hashlib.sha256(json.dumps([self.genes.names, identities]).encode())
        faults = pd.Series("", self.cells.index)
        with progress(f"Reading {self.name}", len(self.cells)) as advance:
            for positions, block in self.read(np.arange(len(self.cells))):
                for part in (
                    block.indptr.astype("<i8"),
                    block.indices.astype("<i4", copy=False),
                    block.data,
                ):
                    digest.update(part.data)
                for model, known in vocabularies.items():
                    faults[positions[block @ known == 0]] = f"no gene in the vocabulary of {model}"
                faults[positions[np.diff(block.indptr) == 0]] = "no counts"
                advance(len(positions))
        usable = np.asarray(faults == "")
        in_main = self.cells["rank"] < cap_order(self.main_cap)
        faults[~usable & ~in_main] += " (in a larger sample for H4)"
        self.excluded.update(zip(faults[~usable], self.cells["donor"][~usable], strict=True))
        main = self.cells[usable & in_main]
        check_class_sizes(main, self.counts.source.name, self.plan)
        self._keep(usable & self.cells["donor"].isin(main["donor"]).to_numpy())
        return digest.hexdigest()

    def _keep(self, usable: Bools) -> None:
        cells = self.cells[usable]
        labels = cells.groupby("donor")["label"].first()
        self.donors: list[str] = labels.index.tolist()
        self.labels: Bools = labels.to_numpy(bool)
        self.donor_of: Ints = labels.index.get_indexer(self.cells["donor"])
        self._usable = np.flatnonzero(usable)
        # A donor's first usable cell is in every sample, so that none lacks the donor.
        first = cells["rank"] == cells.groupby("donor")["rank"].transform("min")
        self._ranks: Ints = cells["rank"].mask(first, 0).to_numpy()

    def within(self, cap: Cap) -> Ints:
        """The positions in `cells` of the sample at this cap."""
        return self._usable[self._ranks < cap_order(cap)]

    def cells_a_donor(self, cap: Cap) -> Ints:
        return np.bincount(self.donor_of[self.within(cap)], minlength=len(self.donors))

    def read(self, positions: Ints) -> Iterator[tuple[Ints, csr_array]]:
        """Yield the rising `positions` in runs, each with its counts, which must not be changed."""
        numbers, starts = np.unique(positions // BLOCK_CELLS, return_index=True)
        for number, run in zip(numbers.tolist(), np.split(positions, starts[1:]), strict=False):
            block = self._block(number)
            yield run, block if len(run) == block.shape[0] else block[run % BLOCK_CELLS]

    def _block(self, number: int) -> csr_array:
        if number not in self._blocks:
            while sum(2 * block.data.nbytes for block in self._blocks.values()) > self._kept_bytes:
                self._blocks.popitem()  # the newest: passes restart at the oldest
            rows = self.cells["row"].to_numpy()[number * BLOCK_CELLS :][:BLOCK_CELLS]
            self._blocks[number] = self.counts.read(rows)
        return self._blocks[number]
