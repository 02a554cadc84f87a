"""An arm whose features are the mean, for each donor, of a vector for each cell."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.selection import Selection
from capsule.evidence.facts import ModelFacts
from capsule.plans.schema import ModelPlan


class CellMeans(ABC):
    def __init__(self, plan: ModelPlan) -> None:
        self.name, self.plan = plan.arm, plan
        self._means: dict[Selection, Floats] = {}
        self._norms: dict[Selection, list[Floats]] = defaultdict(list)

    @abstractmethod
    def vectors(self, cohort: Cohort, positions: Ints) -> Iterator[tuple[Ints, Floats]]:
        """Yield each of `positions` once, in runs, with their cells' vectors."""

    @abstractmethod
    def facts(self) -> ModelFacts: ...

    def summarise(self, selections: Sequence[Selection]) -> None:
        """One pass over the cells of these selections, which are all from one cohort."""
        first = selections[0]
        wanted = np.unique(np.concatenate([cells.positions for cells in selections]))
        sums: dict[Selection, Floats] = {}
        for positions, found in self.vectors(first.cohort, wanted):
            vectors, norms = self._scaled(found)
            self._norms[first].append(norms[first.holds(positions)])
            for cells in dict.fromkeys(selections):
                sums[cells] = cells.sum_by_donor(positions, vectors) + sums.get(cells, 0)
        for cells, total in sums.items():
            self._means[cells] = total / cells.cells_a_donor[:, None]

    def _scaled(self, found: Floats) -> tuple[Floats, Floats]:
        """The vectors as the plan wants them, and their lengths before that."""
        norms = np.linalg.norm(vectors := found.astype(float), axis=1)
        return vectors / norms[:, None].clip(min=1e-30) if self.plan.unit_length else vectors, norms

    def cell_vectors(self, cells: Selection) -> Floats:
        found = self.vectors(cells.cohort, cells.positions)
        runs = [(run, self._scaled(vectors)[0].astype(np.float32)) for run, vectors in found]
        positions, vectors = map(np.concatenate, zip(*runs, strict=True))
        return np.asarray(vectors[np.argsort(positions)])

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        return self._means[cells][None]

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        return self._means[source], self._means[target]

    def norm_quartiles(self, cells: Selection) -> list[float]:
        """Of the vectors' lengths, in a selection that came first in `summarise`."""
        quartiles = np.percentile(np.concatenate(self._norms[cells]), [0, 25, 50, 75, 100])
        return [float(f"{value:.6g}") for value in quartiles]
