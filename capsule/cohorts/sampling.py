"""Choosing each donor's cells by their identity, so that the file's order plays no part."""

import hashlib

import numpy as np
import pandas as pd

from capsule.plans.schema import Cap, cap_order


def sample_cells(cells: pd.DataFrame, cap: Cap, seed: int) -> pd.DataFrame:
    """Each donor's first `cap` cells in a seeded order, sorted by donor and that `rank`.

    A cell's place depends on its donor, sample and barcode alone, so a smaller sample is a subset
    of a larger one. Cells that share all three cannot be told apart and share a rank.
    """
    identities = zip(cells["donor"], cells["sample"], cells["barcode"], strict=True)
    digests = b"".join(
        hashlib.blake2b("\0".join((str(seed), *identity)).encode(), digest_size=6).digest()
        + b"\0\0"
        for identity in identities
    )
    lottery = pd.Series(np.frombuffer(digests, "<i8"), cells.index)
    rank = lottery.groupby(cells["donor"]).rank(method="min").astype(int) - 1
    chosen = cells.assign(rank=rank)[rank < cap_order(cap)]
    return chosen.sort_values(["donor", "rank"]).reset_index(drop=True)
