"""An atlas as it lies in an `.h5ad` file or in memory, read only where it is asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import anndata
import h5py
import numpy as np
import pandas as pd
from anndata.abc import CSCDataset
from anndata.io import read_elem, sparse_dataset
from scipy.sparse import csr_array, hstack, vstack

from capsule.arrays import Ints
from capsule.errors import InputError, listed

_VALUES_A_READ = 20_000_000
_LONGEST_CITATION = 1_000
_CHUNK_CACHE_BYTES = 32 << 20  # so that neighbouring rows do not decompress one chunk twice


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    obs: pd.DataFrame
    # 'X', 'raw' and 'layers/NAME': each a cells-by-genes matrix and its `var`
    matrices: dict[str, tuple[Any, pd.DataFrame]]
    simulated: bool
    path: Path | None = None
    citation: str | None = None  # as CELLxGENE's files carry

    def column(self, name: str, key: str) -> pd.Series:
        if name not in self.obs:
            raise InputError(
                f"{self.name} has no column '{name}' in obs. Set '{key}' to one of: "
                f"{listed(self.obs.columns, 60)}."
            )
        return self.obs[name]

    def read(self, where: str, rows: Ints) -> csr_array:
        """The given rows, which must rise, with their values as stored."""
        matrix, _ = self.matrices[where]
        with _readable(self.name):
            if isinstance(matrix, CSCDataset):  # every column must be passed, but not at once
                step = max(1, _VALUES_A_READ * matrix.shape[1] // max(1, len(matrix.group["data"])))
                starts = range(0, matrix.shape[1], step)
                return csr_array(hstack([matrix[:, s : s + step][rows] for s in starts]))
            if not isinstance(matrix, h5py.Dataset | np.ndarray):
                return csr_array(matrix[rows])
            step = max(1, _VALUES_A_READ // matrix.shape[1])
            parts = (matrix[rows[start : start + step]] for start in range(0, len(rows), step))
            # SciPy's sparse matrices hold no half-precision values.
            widened = (part.astype(np.promote_types(part.dtype, np.float32)) for part in parts)
            return vstack([csr_array(part) for part in widened], "csr")


@contextmanager
def open_source(data: str | Path | anndata.AnnData, name: str = "The AnnData") -> Iterator[Source]:
    if isinstance(data, anndata.AnnData):
        matrices = {} if data.X is None else {"X": (data.X, data.var)}
        if data.raw is not None:
            matrices["raw"] = (data.raw.X, data.raw.var)
        matrices |= {f"layers/{key}": (data.layers[key], data.var) for key in data.layers if key}
        yield Source(name, data.obs, matrices, "simulated" in data.uns)
        return
    if not Path(data).is_file():
        raise InputError(f"{data} is not a file. Name an .h5ad file of raw counts.")
    with _readable(str(data)):
        # Without locking, since HDF5's locks fail on many network file systems.
        file = h5py.File(data, "r", locking=False, rdcc_nbytes=_CHUNK_CACHE_BYTES)
    with file:
        with _readable(str(data)):
            source = _from_file(str(data), file)
        yield source


def _from_file(name: str, file: h5py.File) -> Source:
    obs, var = read_elem(file["obs"]), read_elem(file["var"])
    places = {"X": ("X", var)} if "X" in file else {}
    if "raw/X" in file:
        places["raw"] = ("raw/X", read_elem(file["raw/var"]))
    places |= {f"layers/{key}": (f"layers/{key}", var) for key in file.get("layers", ())}
    matrices = {}
    for where, (path, genes) in places.items():
        stored = file[path]
        matrix = stored if isinstance(stored, h5py.Dataset) else sparse_dataset(stored)
        if not isinstance(obs, pd.DataFrame) or matrix.shape != (len(obs), len(genes)):
            raise ValueError(f"{path} does not match obs and var")
        matrices[where] = (matrix, genes)
    citation = read_elem(file["uns/citation"]) if "uns/citation" in file else None
    citation = " ".join(citation.split())[:_LONGEST_CITATION] if isinstance(citation, str) else None
    return Source(name, obs, matrices, "uns/simulated" in file, Path(name), citation)


@contextmanager
def _readable(name: str) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # h5py's and anndata's failures share no base class
        raise InputError(
            f"{name} cannot be read as .h5ad ({error}). If a download was cut short, fetch it "
            "again. For another format or version, read it and save it with anndata's write_h5ad."
        ) from error
