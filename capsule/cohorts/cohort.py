"""A cohort as arms see it: donors in order, and their sampled cells a block at a time."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.counts import Counts
from capsule.cohorts.labels import Labelled, check_class_sizes
from capsule.cohorts.quality import sample_passing
from capsule.cohorts.sampled_counts import KEPT_BYTES, SampledCounts
from capsule.errors import InputError, listed
from capsule.plans.fields import Cap, cap_order
from capsule.plans.schema import CohortPlan
from capsule.progress import progress

# On a whole transcriptome, a barcode with so few counts is a droplet that held no cell.
_WHOLE_TRANSCRIPTOME, _DROPLET_COUNTS, _FEWEST_DROPLETS = 10_000, 30, 5


class Cohort:
    """The cells that the largest of `caps` needs. Call `screen` before reading them.

    The first of `caps` gives the main sample, which the others never change. `sharing` cohorts
    divide the memory for kept counts between them. Without `classes`, one class will do.
    """

    def __init__(
        self,
        name: str,
        plan: CohortPlan,
        labelled: Labelled,
        counts: Counts,
        caps: Sequence[Cap],
        seed: int,
        *,
        sharing: int = 1,
        classes: bool = True,
    ) -> None:
        self.name, self.plan, self.labelled, self.counts = name, plan, labelled, counts
        self.source, self.genes = counts.source, counts.genes
        self.main_cap, self.caps = caps[0], sorted(set(caps), key=cap_order)
        self._kept_bytes, self._needs_classes = KEPT_BYTES // sharing, classes
        self.excluded = labelled.excluded.copy()
        self.available = labelled.cells["donor"].value_counts()
        self.cells, failed = sample_passing(
            labelled.cells, self.caps[-1], seed, counts, plan.quality
        )
        self._count(failed, failed["fault"])
        self._check_classes(self.cells)
        self._keep(np.ones(len(self.cells), bool))

    def screen(self, vocabularies: Mapping[str, Bools]) -> str:
        """Drop from every arm the cells that one cannot use. Returns the SHA-256 of what was read.

        `vocabularies` marks, for each model, the genes that it knows.
        """
        rows = self.cells["row"].to_numpy()
        self.sampled = SampledCounts(self.name, self.counts, rows, self._kept_bytes)
        identities = self.cells[["donor", "label", "sample", "barcode"]]
        digest = hashlib.sha256(json.dumps(self.genes.names).encode())
        faults, totals = np.full(len(rows), "", dtype=object), np.zeros(len(rows))
        with progress(f"Reading {self.name}", len(rows)) as advance:
            for positions, block in self.read(np.arange(len(rows))):
                digest.update(json.dumps(identities.iloc[positions].to_numpy().tolist()).encode())
                for part in (block.indptr, block.indices, block.data):
                    digest.update(part.data)
                for model, known in vocabularies.items():
                    faults[positions[block @ known == 0]] = f"no gene in the vocabulary of {model}"
                totals[positions] = block.sum(axis=1)
                advance(len(positions))
        self._check_not_droplets(totals)
        faults[totals == 0] = "no counts"
        donors = self.cells["donor"]
        in_main = (self.cells["rank"] < cap_order(self.main_cap)).to_numpy()
        if least := self._needs_classes and self.plan.quality and self.plan.quality.min_cells:
            enough = donors[(faults == "") & in_main].value_counts().loc[lambda n: n >= least]
            faults[(faults == "") & ~donors.isin(enough.index)] = f"donor has under {least} cells"
        usable = np.asarray(faults == "")
        self._count(self.cells[~usable], faults[~usable])
        main = self.cells[usable & in_main]
        self._check_classes(main)
        self._keep(usable & donors.isin(main["donor"]).to_numpy())
        return digest.hexdigest()

    def _check_classes(self, cells: pd.DataFrame) -> None:
        if self._needs_classes:
            check_class_sizes(cells, self.source.name, self.plan)

    def _count(self, cells: pd.DataFrame, faults: Sequence[str] | np.ndarray) -> None:
        beyond = cells["rank"] >= cap_order(self.main_cap)
        self.excluded.update(
            (fault + " (in a larger sample for H4)" * later, donor)
            for fault, later, donor in zip(faults, beyond, cells["donor"], strict=True)
        )

    def _check_not_droplets(self, totals: Floats) -> None:
        limits = self.plan.quality
        if len(self.genes.names) < _WHOLE_TRANSCRIPTOME or (
            limits and (limits.min_genes or limits.min_counts)
        ):
            return
        empty = pd.Series(totals < _DROPLET_COUNTS).groupby(self.cells["donor"])
        counted = pd.Series(totals > 0).groupby(self.cells["donor"]).any()
        mostly = (empty.mean() > 0.5) & (empty.sum() >= _FEWEST_DROPLETS) & counted
        if mostly.any():
            raise InputError(
                f"{self.source.name}: most sampled cells of {listed(mostly.index[mostly], 3)} have "
                f"under {_DROPLET_COUNTS} counts, as the empty droplets of a raw matrix do. Name "
                "the filtered matrix, or give the cohort a limit: 'quality: {min_genes: 200}'."
            )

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

    def read(self, positions: Ints) -> Iterator[tuple[Ints, csr_array]]:
        """Yield the rising `positions` in runs, each with its counts, which must not be changed."""
        return self.sampled.read(positions)
