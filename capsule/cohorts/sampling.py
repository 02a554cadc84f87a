"""Choosing each donor's cells by their identity, so that the file's order plays no part."""

import hashlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from capsule.arrays import Floats, Ints
from capsule.plans.fields import Cap, cap_order


def sample_cells(cells: pd.DataFrame, cap: Cap, seed: int) -> pd.DataFrame:
    """Each donor's first `cap` cells in a seeded order, sorted by donor and that `rank`.

    A cell's place depends on its donor, sample and barcode alone, so a smaller sample is a subset
    of a larger one. Its library settles a tie. Cells that share all four share a rank.
    """
    lottery, library = _lottery(cells, seed), cells["library"].to_numpy()
    chosen, ranks = [], []
    for _, rows in sorted(cells.groupby("donor", observed=True).indices.items()):
        if cap != "all" and len(rows) > cap:
            rows = rows[lottery[rows] <= np.partition(lottery[rows], cap)[cap]]
        rows = rows[np.lexsort((library[rows], lottery[rows]))]
        rank = shared_ranks(np.diff(lottery[rows]) | np.diff(library[rows]))
        chosen.append(rows[rank < cap_order(cap)])
        ranks.append(rank[rank < cap_order(cap)])
    sample = cells.iloc[np.concatenate(chosen)].assign(rank=np.concatenate(ranks))
    texts = dict.fromkeys(sample.select_dtypes("category"), object)
    return sample.astype(texts).reset_index(drop=True)


def shared_ranks(steps: Ints) -> Ints:
    """0, 1, 2 and so on, but where the step from one to the next is zero, the same again."""
    return np.maximum.accumulate(np.r_[0, (steps != 0) * np.arange(1, len(steps) + 1)])


def donor_lottery(donors: Iterable[str], seed: int, purpose: str) -> Floats:
    """A number from 0 to 1 for each donor, which no other donor changes."""
    digests = (hashlib.sha256(f"{seed}\0{purpose}\0{one}".encode()).digest() for one in donors)
    return np.array([int.from_bytes(digest[:6]) / 2**48 for digest in digests])


def _lottery(cells: pd.DataFrame, seed: int) -> Ints:
    lottery, barcodes = np.empty(len(cells), np.int64), cells["barcode"].to_numpy()
    for (donor, sample), rows in cells.groupby(["donor", "sample"], observed=True).indices.items():
        start, digests = hashlib.blake2b(f"{seed}\0{donor}\0{sample}\0".encode(), digest_size=6), []
        for barcode in barcodes[rows].tolist():
            hashed = start.copy()
            hashed.update(barcode.encode())
            digests.append(hashed.digest())
        lottery[rows] = np.frombuffer(b"\0\0".join([*digests, b""]), "<i8")
    return lottery
