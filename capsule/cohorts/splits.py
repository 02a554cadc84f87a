"""Dealing a selection's donors, or its cells, into training, validation and test."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.choices import Role
from capsule.cohorts.sampling import donor_lottery
from capsule.cohorts.selection import Selection

_FEWEST_CELLS_IN_A_CLASS = 2


@dataclass(frozen=True)
class Split:
    train: Selection
    validation: Selection
    test: Selection

    def __iter__(self) -> Iterator[tuple[Role, Selection]]:
        return ((role, getattr(self, role)) for role in get_args(Role))

    def within(self, cells: Selection) -> "Split":
        return Split(*(part.where(cells.holds(part.positions)) for _, part in self))

    def few(self, fraction: float, seed: int) -> "Split":
        """The labels that choose the epoch count too, so both are cut down."""
        train, validation = (thinned(p, fraction, seed) for p in (self.train, self.validation))
        return Split(train, validation, self.test)


def by_donor(cells: Selection, test: float, validation: float, seed: int) -> Split:
    """Each class on its own, and each matched group of datasets evenly over the roles."""
    groups = cells.cells.groupby("donor")["matched"].first().to_numpy()
    order = np.lexsort((donor_lottery(cells.donors, seed, "split"), groups))
    roles = _dealt(order, cells.labels, test, validation)[cells.donor_of(cells.positions)]
    return Split(*(cells.where(roles == role) for role in range(3)))


def by_cell(cells: Selection, test: float, validation: float, seed: int) -> Split:
    """A donor's cells fall on every side, which is the leak that this split is there to show."""
    order = np.random.default_rng(seed).permutation(len(cells.positions))
    roles = _dealt(order, cells.cell_labels, test, validation)
    return Split(*(cells.where(roles == role) for role in range(3)))


def thinned(cells: Selection, fraction: float, seed: int) -> Selection:
    """That share of each class, evenly over its donors. A smaller share is a subset of a larger."""
    donor, labels = cells.donor_of(cells.positions), cells.cell_labels
    first = (cells.cells_a_donor.cumsum() - cells.cells_a_donor)[donor]
    jitter = donor_lottery(cells.donors, seed, "thinning")[donor]
    turn: Floats = (np.arange(len(donor)) - first + jitter) / cells.cells_a_donor[donor]
    chosen = np.zeros(len(donor), bool)
    for members in (np.flatnonzero(labels), np.flatnonzero(~labels)):
        wanted = max(_FEWEST_CELLS_IN_A_CLASS, _rounded(fraction * len(members)))
        chosen[members[np.argsort(turn[members])[:wanted]]] = True
    return cells.where(chosen)


def _dealt(order: Ints, labels: Bools, test: float, validation: float) -> Ints:
    """0, 1 or 2 for training, validation or test, each at even steps along `order`."""
    roles = np.zeros(len(labels), int)
    for members in (order[labels[order]], order[~labels[order]]):
        for role, share in ((2, test), (1, validation)):
            free = members[roles[members] == 0]
            count = min(len(free), max(share > 0, _rounded(share * len(members))))
            roles[free[((np.arange(count) + 0.5) * len(free) / max(1, count)).astype(int)]] = role
    return roles


def _rounded(value: float) -> int:
    return math.floor(value + 0.5 + 1e-9)
