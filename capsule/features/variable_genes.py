"""Seurat's dispersion ranking, as scanpy applies it by default, from sums over cells."""

import numpy as np
import pandas as pd

from capsule.arrays import Bools, Floats

_BINS = 20


def variable_genes(sums: Floats, squares: Floats, cells: int, wanted: int) -> Bools:
    """Mark the `wanted` most variable genes, and any tied with the last.

    `sums` and `squares` add up each gene's counts a million, and their squares, over `cells`.
    """
    mean = sums / cells
    variance = (squares / cells - mean**2) * (cells / (cells - 1))
    varies = variance > 0
    dispersion = np.log(variance[varies] / mean[varies])
    bins = pd.cut(np.log1p(mean), _BINS, labels=False)[varies]

    sizes = np.bincount(bins)
    centre = np.bincount(bins, dispersion)[bins] / sizes[bins]
    deviation = dispersion - centre
    spread = np.sqrt(np.bincount(bins, deviation**2) / np.maximum(sizes - 1, 1))[bins]
    score = np.divide(deviation, spread, out=np.zeros_like(spread), where=spread > 0)
    score[sizes[bins] == 1] = 1  # a gene alone in its bin

    chosen = varies.copy()
    if len(score) > wanted:
        chosen[varies] = score >= np.partition(score, -wanted)[-wanted]
    return chosen
