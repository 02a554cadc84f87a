"""AnnData, as an `.h5ad` file, a `.zarr` folder or an object in memory."""

from functools import partial
from pathlib import Path
from typing import Any

import anndata
import h5py
import pandas as pd
from anndata.io import read_elem
from scipy.sparse import issparse

from capsule.errors import InputError
from capsule.readers.compressed import compressed_matrix, open_store
from capsule.readers.library import Library, Wanted
from capsule.readers.matrices import Matrix, Sliced
from capsule.readers.vectors import Hdf5Array

_LONGEST_CITATION = 1_000


def from_memory(data: anndata.AnnData, origin: str) -> Library:
    found = {} if data.X is None else {"X": (data.X, data.var)}
    if data.raw is not None:
        found["raw"] = (data.raw.X, data.raw.var)
    found |= {f"layers/{key}": (data.layers[key], data.var) for key in data.layers if key}
    matrices = {where: (_in_memory(matrix), var) for where, (matrix, var) in found.items()}
    obsm = {key: partial(_in_memory, matrix) for key, matrix in data.obsm.items()}
    return Library(origin, data.obs, matrices, obsm, "simulated" in data.uns)


def read_annotated(path: Path, origin: str, wanted: Wanted = None) -> Library:
    with open_store(path) as store:
        if path.is_dir():
            _refuse_pickles(store, origin)
        (obs, unread), var = _read_obs(store["obs"], wanted), read_elem(store["var"])
        if not isinstance(obs, pd.DataFrame):
            raise ValueError("it is in the form of anndata 0.6 or earlier")
        places = {"X": ("X", var)} if "X" in store else {}
        if "raw/X" in store:
            places["raw"] = ("raw/X", read_elem(store["raw/var"]))
        places |= {f"layers/{key}": (f"layers/{key}", var) for key in store.get("layers", ())}
        matrices = {}
        for where, (key, genes) in places.items():
            matrices[where] = (matrix := _stored(path, origin, key), genes)
            if matrix.shape != (len(obs), len(genes)):
                raise ValueError(f"{key} does not match obs and var")
        obsm = {key: partial(_stored, path, origin, f"obsm/{key}") for key in store.get("obsm", ())}
        credit = read_elem(store["uns/citation"]) if "uns/citation" in store else None
        citation = " ".join(credit.split())[:_LONGEST_CITATION] if isinstance(credit, str) else None
        return Library(origin, obs, matrices, obsm, "uns/simulated" in store, citation, unread)


def _read_obs(stored: Any, wanted: Wanted) -> tuple[pd.DataFrame, list[str]]:
    """With the columns that were left unread. One of text takes as long as sampling the atlas."""
    if wanted is None or stored.attrs.get("encoding-version") != "0.2.0":
        return read_elem(stored), []
    names = list(stored.attrs["column-order"])
    columns = {name: read_elem(stored[name]) for name in names if wanted(name)}
    obs = pd.DataFrame(columns, index=read_elem(stored[stored.attrs["_index"]]))
    return obs, [name for name in names if name not in columns]


def _in_memory(matrix: Any) -> Matrix:
    if isinstance(matrix, pd.DataFrame):
        if others := [name for name, kind in matrix.dtypes.items() if kind.kind not in "fiub"]:
            raise InputError(f"The column '{others[0]}' of obsm's table is not numbers. Remove it.")
        return Sliced(matrix.to_numpy(float))
    return Sliced(matrix.tocsr() if issparse(matrix) else matrix)


def _stored(path: Path, origin: str, key: str) -> Matrix:
    with open_store(path) as store:
        stored = store[key]
        if hasattr(stored, "dtype"):
            return Sliced(Hdf5Array(stored) if isinstance(stored, h5py.Dataset) else stored)
        kind = stored.attrs.get("encoding-type") or f"{stored.attrs['h5sparse_format']}_matrix"
        if kind not in ("csr_matrix", "csc_matrix"):
            return _in_memory(read_elem(stored))
        rows, columns = map(int, stored.attrs.get("shape", stored.attrs.get("h5sparse_shape")))
        return compressed_matrix(origin, path, key, (rows, columns), by_row=kind == "csr_matrix")


def _refuse_pickles(store: Any, origin: str) -> None:
    """zarr would hand such an array's bytes to an unrestricted unpickler."""
    for name, member in store.members(max_depth=None):
        about = member.metadata.to_dict()
        codecs = [about.get(key) for key in ("compressor", "filters", "codecs")]
        if "pickle" in str(codecs).lower():
            raise InputError(
                f"{origin}: the array '{name}' is pickled, and loading it could run any code. "
                "Save the store again without it."
            )
