"""Quality limits, applied to a donor's cells in their sampling order until enough have passed.

That gives the sample that filtering every cell first would, without reading the whole atlas.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools
from capsule.cohorts.counts import Counts
from capsule.cohorts.sampling import sample_cells, shared_ranks
from capsule.errors import InputError
from capsule.plans.fields import Cap, cap_order
from capsule.plans.sections import Quality
from capsule.progress import progress

# The 13 proteins of the human mitochondrial genome, for files that give no symbols.
MITOCHONDRIAL_IDS = {
    f"ENSG00000{number}"
    for number in (
        *(198888, 198763, 198804, 198712, 228253, 198899, 198938),
        *(198840, 212907, 198886, 198786, 198695, 198727),
    )
}


def sample_passing(
    cells: pd.DataFrame, cap: Cap, seed: int, counts: Counts, limits: Quality | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The sample, and the cells that failed on the way: each with its `fault`, and the `rank`
    that it would have had."""
    if limits is None or not limits.model_dump(exclude={"min_cells"}, exclude_none=True):
        sample = sample_cells(cells, cap, seed)
        return sample, sample.iloc[:0].assign(fault="")
    mitochondrial = _mitochondrial(counts, limits)
    queue = sample_cells(cells, "all", seed)
    donor, rank = pd.factorize(queue["donor"])[0], queue["rank"].to_numpy()
    fault, seen = np.full(len(queue), "", dtype=object), np.zeros(len(queue), bool)
    reach = cap_order(cap)
    while True:
        short = np.bincount(donor, seen & (fault == "")) < cap_order(cap)
        if not (waiting := short[donor] & ~seen).any():
            break
        wanted = np.flatnonzero(waiting & (rank < reach))
        with progress("Applying the quality limits", len(wanted)) as advance:
            for places, block in counts.pieces(queue["row"].to_numpy()[wanted]):
                for reason, failing in _faults(block, limits, mitochondrial):
                    fault[wanted[places[failing]]] = reason
                advance(len(places))
        seen[wanted], reach = True, 2 * reach

    met = queue.assign(fault=fault)[seen]
    passed = met["fault"] == ""
    ranks = (passed.groupby(met["donor"]).cumsum() - passed).to_numpy(copy=True)
    ranks[passed] = met[passed].groupby("donor")["rank"].transform(_again)
    met = met.assign(rank=ranks)[ranks < cap_order(cap)]
    return met[met["fault"] == ""].drop(columns="fault").reset_index(drop=True), met[
        met["fault"] != ""
    ]


def _again(ranks: pd.Series) -> np.ndarray:
    return shared_ranks(np.diff(ranks))


def _faults(block: csr_array, limits: Quality, mitochondrial: Bools) -> Iterator[tuple[str, Bools]]:
    """A later fault outranks an earlier one."""
    genes, totals = np.diff(block.indptr), block.sum(axis=1, dtype=float)
    if (share := limits.max_mito) is not None:
        found = block @ mitochondrial.astype(float) / np.maximum(totals, 1)
        yield f"over {100 * share:g}% mitochondrial counts", found > share
    for noun, values, least, most in (
        ("counts", totals, limits.min_counts, limits.max_counts),
        ("detected genes", genes, limits.min_genes, limits.max_genes),
    ):
        if most is not None:
            yield f"over {most:,} {noun}", values > most
        if least is not None:
            yield f"under {least:,} {noun}", values < least


def _mitochondrial(counts: Counts, limits: Quality) -> Bools:
    genes = zip(counts.genes.names, counts.genes.symbols, strict=True)
    found = [
        name in MITOCHONDRIAL_IDS or symbol.upper().startswith("MT-") for name, symbol in genes
    ]
    if limits.max_mito is not None and not any(found):
        raise InputError(
            f"{counts.source.name} has no mitochondrial gene (MT-…), so 'max_mito' would pass "
            "every cell. Remove it, or limit a column of obs with 'bounds'."
        )
    return np.array(found)
