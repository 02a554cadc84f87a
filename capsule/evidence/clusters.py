"""H2's cells: each one's donor, known subtype and marker, and its cluster in every arm."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.evidence.record import reading

CLUSTERS_FILE = "evidence/clusters.npz"


@dataclass(frozen=True)
class Clusters:
    donors: list[str]
    donor_of: Ints
    is_subtype: Bools
    marker: Floats
    arms: dict[str, Ints]
    drawn: Ints  # the cells that the figure shows
    places: dict[str, Floats]  # their UMAP, for the first few arms

    def write(self, folder: Path) -> None:
        np.savez_compressed(
            folder / CLUSTERS_FILE,
            donors=self.donors,
            donor_of=self.donor_of,
            is_subtype=self.is_subtype,
            marker=self.marker,
            arms=list(self.arms),
            clusters=list(self.arms.values()),
            drawn=self.drawn,
            places=list(self.places.values()),
        )

    @classmethod
    def read(cls, folder: Path) -> Self:
        with reading(folder / CLUSTERS_FILE), np.load(folder / CLUSTERS_FILE) as stored:
            arms, clusters, donor_of = (
                stored["arms"].tolist(),
                stored["clusters"],
                stored["donor_of"],
            )
            if not 0 <= clusters.min() <= clusters.max() < len(donor_of):
                raise ValueError("there are more clusters than cells")
            if not np.array_equal(np.unique(donor_of), np.arange(len(stored["donors"]))):
                raise ValueError("the cells do not fit the donors")
            return cls(
                stored["donors"].tolist(),
                donor_of,
                stored["is_subtype"],
                stored["marker"],
                dict(zip(arms, clusters, strict=True)),
                stored["drawn"],
                dict(zip(arms, stored["places"], strict=False)),
            )
