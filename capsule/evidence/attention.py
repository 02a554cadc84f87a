"""The attention that genes drew in one cohort and cell type, summed for each donor."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.evidence.record import reading


def attention_file(number: int) -> str:
    return f"evidence/attention-{number}.npz"


@dataclass(frozen=True)
class Attention:
    cohort: str
    stratum: str
    cells: int
    labels: Bools  # by donor
    tokens: Ints  # by gene, as are the next three
    names: list[str]
    symbols: list[str]
    expression: Floats  # the sum over the cells of log counts a million
    entries: Ints  # (2, entries): a donor and a gene
    sums: Floats  # (3, entries): cells with the gene, and its attention after tuning and before

    def write(self, path: Path) -> None:
        np.savez_compressed(path, **vars(self))

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path), np.load(path) as stored:
            plain = ("cohort", "stratum", "cells", "names", "symbols")
            found = cls(**{k: v.tolist() if k in plain else v for k, v in stored.items()})
            if not (np.isfinite(found.sums).all() and np.isfinite(found.expression).all()):
                raise ValueError("a sum is not finite")
            return found
