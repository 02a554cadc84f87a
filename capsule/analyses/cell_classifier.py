"""Logistic regression on cells: the baseline, and the probe of a model's frozen embeddings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.cohorts.selection import Cells
from capsule.cohorts.splits import Split
from capsule.features.baseline import Baseline
from capsule.features.tuning import Tuning, vectors_of
from capsule.plans.analysis import BaselinePlan
from capsule.plans.schema import Plan
from capsule.progress import Advance
from capsule.stats.holdout import holdout_log_odds

Features = tuple[list[Floats], Floats | None]  # of each set; and any log-odds of the last, as it is


@dataclass(frozen=True)
class PrincipalComponents:
    plan: BaselinePlan

    def __call__(self, unlabelled: Cells, sets: Sequence[Cells], advance: Advance) -> Features:
        """They need no label, so they are fitted on every training cell."""
        found = Baseline(self.plan).fitted_cell_vectors(unlabelled, sets)
        advance(sum(map(len, sets)))
        return found, None


@dataclass(frozen=True)
class Embeddings:
    tuning: Tuning

    def __call__(self, unlabelled: Cells, sets: Sequence[Cells], advance: Advance) -> Features:
        tuned = self.tuning.tuned()
        found = [np.concatenate(list(vectors_of(cells, tuned, advance))) for cells in sets]
        return found, tuned.log_odds(found[-1])


@dataclass(frozen=True)
class Probed:
    log_odds: list[Floats]  # of the test cells, for each set of labels
    unchanged: Floats | None  # by a fine-tuned model's own head


@dataclass(frozen=True)
class Probing:
    features: PrincipalComponents | Embeddings
    unlabelled: Cells
    sets: list[Cells]  # the most training cells, the most validation cells, and the test cells
    labelled: list[tuple[Bools, Bools]]  # which of the first two each fit has
    c_grid: Sequence[float]

    @classmethod
    def of(
        cls,
        features: PrincipalComponents | Embeddings,
        whole: Split,
        nested: Sequence[Split],
        plan: Plan,
    ) -> Self:
        most = nested[-1]
        labelled = [
            (few.train.holds(most.train.positions), few.validation.holds(most.validation.positions))
            for few in nested
        ]
        sets = [cells.light for _, cells in most]
        return cls(features, whole.train.light, sets, labelled, plan.classifier.c_grid)

    @property
    def cost(self) -> int:
        return sum(map(len, self.sets))

    def __call__(self, advance: Advance) -> Probed:
        (train, validation, test), unchanged = self.features(self.unlabelled, self.sets, advance)
        known, checking = (cells.labels for cells in self.sets[:2])
        fits = [
            holdout_log_odds((train[a], known[a]), (validation[b], checking[b]), test, self.c_grid)
            for a, b in self.labelled
        ]
        return Probed(fits, unchanged)
