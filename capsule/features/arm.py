"""All that an analysis knows of an arm."""

from typing import Protocol

from capsule.arrays import Bools, Floats
from capsule.cohorts.cohort import Cohort
from capsule.plans.schema import Cap


class Arm(Protocol):
    name: str

    def fold_features(self, cohort: Cohort, cap: Cap, training: Bools) -> Floats:
        """Features for all donors, fitted in each fold on that fold's training donors alone.

        `training` is (folds, donors). The result is (folds, donors, features), or
        (1, donors, features) from an arm that fits nothing.
        """

    def transfer_features(self, source: Cohort, target: Cohort, cap: Cap) -> tuple[Floats, Floats]:
        """(donors, features) for each cohort, fitted on the source alone."""
