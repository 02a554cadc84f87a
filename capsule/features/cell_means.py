"""An arm whose features are the mean, for each donor, of a vector for each cell."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.selection import Selection
from capsule.evidence.facts import ModelFacts
from capsule.plans.analysis import ModelPlan


class Sums(NamedTuple):
    groups: Ints
    sums: Floats  # (groups, width), of the vectors as the plan wants them
    places: Ints  # of these cells, among those that were asked for
    norms: Floats  # their vectors' lengths before that


def summed(vectors: Floats, places: Ints, group_of: Ints, *, unit_length: bool) -> Sums:
    norms = np.linalg.norm(vectors := vectors.astype(float), axis=1)
    if unit_length:
        vectors /= norms[:, None].clip(min=1e-30)
    groups, rows = np.unique(group_of, return_inverse=True)
    adding = csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))))
    return Sums(groups, adding @ vectors, places, norms)


class CellMeans(ABC):
    def __init__(self, plan: ModelPlan) -> None:
        self.name, self.plan = plan.arm, plan
        self._means: dict[Selection, Floats] = {}
        self._norms: dict[Selection, Floats] = {}

    @abstractmethod
    def sums(self, cohort: Cohort, positions: Ints, group_of: Ints) -> Iterator[Sums]:
        """Over each of the cells at `positions` once, a part at a time."""

    @abstractmethod
    def facts(self) -> ModelFacts: ...

    def summarise(self, selections: Sequence[Selection]) -> None:
        """One pass over the cells of these selections, which are all from one cohort.

        Cells are summed in groups that have one donor and are in the same selections.
        """
        first, distinct = selections[0], list(dict.fromkeys(selections))
        wanted = np.unique(np.concatenate([cells.positions for cells in distinct]))
        group_of = first.cohort.donor_of[wanted]
        for cells in distinct:
            group_of = pd.factorize(2 * group_of + cells.holds(wanted))[0]
        sums, norms = self._totals(first.cohort, wanted, group_of)
        examples = wanted[np.unique(group_of, return_index=True)[1]]
        self._norms[first] = norms[first.holds(wanted)]
        for cells in distinct:
            self._means[cells] = cells.sum_by_donor(examples, sums) / cells.cells_a_donor[:, None]

    def cell_vectors(self, cells: Selection) -> Floats:
        alone = np.arange(len(cells.positions))
        return self._totals(cells.cohort, cells.positions, alone)[0].astype(np.float32)

    def _totals(self, cohort: Cohort, positions: Ints, group_of: Ints) -> tuple[Floats, Floats]:
        totals, norms = np.zeros((0, 0)), np.empty(len(positions))
        for part in self.sums(cohort, positions, group_of):
            if not totals.size:
                totals = np.zeros((group_of.max() + 1, part.sums.shape[1]))
            totals[part.groups] += part.sums
            norms[part.places] = part.norms
        return totals, norms

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        return self._means[cells][None]

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        return self._means[source], self._means[target]

    def norm_quartiles(self, cells: Selection) -> list[float]:
        """Of the vectors' lengths, in a selection that came first in `summarise`."""
        quartiles = np.percentile(self._norms[cells], [0, 25, 50, 75, 100])
        return [float(f"{value:.6g}") for value in quartiles]
