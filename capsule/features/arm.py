"""All that an analysis knows of an arm."""

from typing import Protocol

from capsule.arrays import Bools, Floats
from capsule.cohorts.selection import Selection


class Arm(Protocol):
    @property
    def name(self) -> str: ...

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        """Features for all donors, fitted in each fold on that fold's training donors alone.

        `training` is (folds, donors). The result is (folds, donors, features), or
        (1, donors, features) from an arm that fits nothing.
        """


class MainArm(Arm, Protocol):
    """The baseline or a model. A control is only an `Arm`."""

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        """(donors, features) for each cohort, fitted on the source alone."""

    def cell_vectors(self, cells: Selection) -> Floats:
        """(cells, features), fitted on these cells alone."""
