"""UMAP's layout (McInnes, Healy and Melville, 2018) of a few thousand cells, for a figure only.

umap-learn needs a minute to compile, and igraph's layout scatters even plain clusters. This takes
the same steps as umap-learn, with each epoch's moves added together.
"""

import numpy as np
from scipy.sparse import coo_array

from capsule.arrays import Floats, Ints

_A, _B = 0.583, 1.334  # the curve for scanpy's min_dist of 0.5
_EPOCHS, _REPELLED, _LONGEST_STEP, _START_SPAN = 200, 5, 4, 10


def layout(graph: coo_array, vectors: Floats, seed: int) -> Floats:
    """(cells, 2), starting from the two leading principal components of `vectors`."""
    random, cells = np.random.default_rng(seed), len(vectors)
    centred = np.pad(vectors - vectors.mean(axis=0), ((0, 0), (0, 1)))
    axes, spreads, _ = np.linalg.svd(centred, full_matrices=False)
    start = axes[:, :2] * spreads[:2]
    # As complex numbers, a step is one array operation.
    places = (start @ [1, 1j]) * _START_SPAN / max(np.abs(start).max(), 1e-30)
    places += random.normal(0, 1e-3, (cells, 2)) @ [1j, 1]

    def moves(ends: Ints, gaps: Floats, force: Floats) -> Floats:
        steps = (force * part for part in (gaps.real, gaps.imag))
        x, y = (np.bincount(ends, s.clip(-_LONGEST_STEP, _LONGEST_STEP), cells) for s in steps)
        return np.asarray(x + 1j * y)

    for rate in np.linspace(1, 0, _EPOCHS, endpoint=False):
        due = random.random(graph.nnz) * graph.data.max() < graph.data
        heads, tails = graph.row[due], graph.col[due]
        squares = np.abs(gaps := places[heads] - places[tails]) ** 2 + 1e-12
        pull = -2 * _A * _B * squares ** (_B - 1) / (1 + _A * squares**_B)
        total = moves(heads, gaps, pull) + moves(tails, -gaps, pull)
        heads = heads.repeat(_REPELLED)
        squares = (
            np.abs(gaps := places[heads] - places[random.integers(cells, size=len(heads))]) ** 2
        )
        total += moves(heads, gaps, 2 * _B / ((0.001 + squares) * (1 + _A * squares**_B)))
        places += rate / 4 * total  # a cell's moves overshoot when they come at once
    return np.column_stack([places.real, places.imag])
