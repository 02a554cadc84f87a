"""scanpy's neighbours and Leiden clusters, in a process of its own.

scanpy takes its edge weights from umap-learn, which numba would spend a minute compiling. With the
compiler off, those few loops take a second for 3,000 cells. That switch is global, hence
the process.
"""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, load_npz, save_npz


def cluster(
    tables: Iterable[NDArray[Any]], neighbours: int, resolution: float, seed: int
) -> Iterator[tuple[NDArray[Any], coo_array]]:
    """For each table of cells by features: the cells' clusters, largest first, and their graph."""
    with TemporaryDirectory() as scratch:
        paths = []
        for number, vectors in enumerate(tables):
            paths.append(Path(scratch, f"{number}.npy"))
            # Distances between vectors that lie close together are lost in float32 without this.
            np.save(paths[-1], (vectors - vectors.mean(axis=0, dtype=float)).astype(np.float32))
        subprocess.run(
            [sys.executable, "-P", __file__, str(neighbours), repr(resolution), str(seed), *paths],
            env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
            check=True,
        )
        for path in paths:
            yield np.load(path), coo_array(load_npz(path.with_suffix(".npz")))


def _replace_by_clusters(path: Path, neighbours: int, resolution: float, seed: int) -> None:
    import anndata
    import scanpy

    cells = anndata.AnnData(np.load(path))
    # Exact neighbours at any size; scanpy's approximate ones need the compiler.
    scanpy.pp.neighbors(cells, neighbours, use_rep="X", transformer="sklearn", random_state=seed)
    scanpy.tl.leiden(cells, resolution, flavor="igraph", n_iterations=2, random_state=seed)
    found = cells.obs["leiden"].cat.codes.to_numpy()
    np.save(path, np.argsort(np.argsort(-np.bincount(found), kind="stable"))[found])
    save_npz(path.with_suffix(".npz"), cells.obsp["connectivities"], compressed=False)


if __name__ == "__main__":
    for name in sys.argv[4:]:
        _replace_by_clusters(Path(name), int(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
