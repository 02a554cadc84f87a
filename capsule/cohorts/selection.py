"""The cells that one analysis uses: a sample at some cap, or the part of it in one stratum."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.sampled_counts import SampledCounts
from capsule.plans.fields import Cap


@dataclass(frozen=True)
class Cells:
    """What a task needs of a selection. It is small, so it can go to a worker."""

    counts: SampledCounts
    positions: Ints
    donor_of: Ints  # rising
    donor_labels: Bools

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, chosen: slice | Bools) -> "Cells":
        return replace(self, positions=self.positions[chosen], donor_of=self.donor_of[chosen])

    @property
    def labels(self) -> Bools:
        return self.donor_labels[self.donor_of]

    def read(self) -> Iterator[csr_array]:
        return (counts for _, counts in self.counts.read(self.positions))


class Selection:
    """Rising `positions` in a cohort's cells. Its donors are those that have a cell there."""

    def __init__(self, name: str, cohort: Cohort, positions: Ints) -> None:
        self.name, self.cohort, self.positions = name, cohort, positions
        self._members, self.cells_a_donor = np.unique(
            cohort.donor_of[positions], return_counts=True
        )
        self.donors = [cohort.donors[member] for member in self._members]
        self.labels = cohort.labels[self._members]

    @property
    def cells(self) -> pd.DataFrame:
        return self.cohort.cells.iloc[self.positions]

    @property
    def cell_labels(self) -> Bools:
        return self.cohort.labels[self.cohort.donor_of[self.positions]]

    @property
    def light(self) -> Cells:
        return Cells(
            self.cohort.sampled, self.positions, self.donor_of(self.positions), self.labels
        )

    def where(self, chosen: Bools) -> "Selection":
        return Selection(self.name, self.cohort, self.positions[chosen])

    def donor_of(self, positions: Ints) -> Ints:
        return np.searchsorted(self._members, self.cohort.donor_of[positions])

    def holds(self, positions: Ints) -> Bools:
        if not len(self.positions):
            return np.zeros(len(positions), bool)
        nearest = np.searchsorted(self.positions, positions).clip(max=len(self.positions) - 1)
        return np.asarray(self.positions[nearest] == positions)

    def sum_by_donor(self, positions: Ints, values: Floats | csr_array) -> Floats:
        """(cells, features) to (donors, features), in float64, over the cells that are selected."""
        inside = np.flatnonzero(self.holds(positions))
        entries = np.ones(len(inside)), (self.donor_of(positions[inside]), inside)
        sums = csr_array(entries, shape=(len(self.donors), len(positions))) @ values
        return np.asarray(sums.toarray() if isinstance(sums, csr_array) else sums)


def at_cap(cohort: Cohort, cap: Cap) -> Selection:
    return Selection(f"{cap} cells a donor", cohort, cohort.within(cap))
