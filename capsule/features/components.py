"""The leading eigenvectors of a scatter matrix."""

import numpy as np
from scipy.linalg import eigh
from scipy.linalg.blas import ssymv
from scipy.sparse.linalg import LinearOperator, eigsh
from threadpoolctl import ThreadpoolController

from capsule.arrays import Floats

_NOISE_FLOOR = 1e-5  # of the largest eigenvalue; float32 resolves nothing much smaller
_THREADS = ThreadpoolController()


def leading_axes(scatter: Floats, count: int, cells: int) -> Floats:
    """(genes, count) from the upper triangle of a float32, Fortran-ordered matrix.

    Axes that the cells do not span are zero: standardising would blow their rounding up.
    """
    size = len(scatter)
    axes = np.zeros((size, count))
    if size == 0:
        return axes
    if min(size, cells) > 8 * count + 100:
        # Lanczos, run to convergence: a randomised solver leaves the trailing axes arbitrary.
        product = LinearOperator(scatter.shape, lambda x: ssymv(1, scatter, x), dtype=np.float32)
        start = np.random.default_rng(0).standard_normal(size, np.float32)
        with _THREADS.limit(limits=1, user_api="blas"):  # threads cost more than they save here
            values, vectors = eigsh(product, count, which="LA", v0=start, tol=1e-6)
    else:
        span = (max(0, size - count), size - 1)
        values, vectors = eigh(scatter.astype(float), lower=False, subset_by_index=span)
    order = np.argsort(-values)[: (values > max(0, _NOISE_FLOOR * values.max())).sum()]
    vectors = vectors[:, order]
    largest = vectors[np.abs(vectors).argmax(axis=0), np.arange(len(order))]
    axes[:, : len(order)] = vectors * np.sign(largest)
    return axes
