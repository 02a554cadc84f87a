"""Cell Ranger's `.h5` files, of version 2 and later."""

from pathlib import Path

import h5py
import pandas as pd

from capsule.errors import InputError, listed
from capsule.readers.compressed import compressed_matrix
from capsule.readers.library import GENE_EXPRESSION, NOT_GENES, Library
from capsule.readers.vectors import open_hdf5


def matrix_groups(file: h5py.File) -> list[str]:
    groups = (name for name, item in file.items() if isinstance(item, h5py.Group))
    return [name for name in groups if {"barcodes", "indptr", "shape"} <= file[name].keys()]


def read_tenx(path: Path, origin: str) -> Library:
    with open_hdf5(path) as file:
        groups = matrix_groups(file)
        if len(groups) != 1:
            raise InputError(
                f"{origin} holds a matrix for each of {listed(groups)}. Save the human one alone."
            )
        group = file[groups[0]]
        keys = ("features/id", "features/name", "features/feature_type")
        columns = [group[key].asstr()[:] for key in (*keys, "genes", "gene_names") if key in group]
        var = feature_table(pd.DataFrame(dict(enumerate(columns))))
        obs = pd.DataFrame(index=group["barcodes"].asstr()[:])
        if group["shape"][:].tolist() != [len(var), len(obs)]:
            raise ValueError("its matrix does not match its features and barcodes")
    # Genes by cells in CSC is cells by genes in CSR.
    matrix = compressed_matrix(origin, path, groups[0], (len(obs), len(var)), by_row=True)
    return Library(origin, obs, {"X": (matrix, var)})


def feature_table(features: pd.DataFrame) -> pd.DataFrame:
    """`var` from a list whose first column names the features. Later ones are told by content."""
    first, *others = (column.reset_index(drop=True) for _, column in features.iloc[:, :3].items())
    var = pd.DataFrame({"gene_ids": first, "gene_symbols": first})
    for column in reversed(others):
        if column.isin([GENE_EXPRESSION, *NOT_GENES]).any():
            var["feature_types"] = column.astype("category")
        elif column.nunique() > len(column) / 2 and not column.str.fullmatch(r"[\d.]*").all():
            # An id goes before a symbol, whichever column holds it.
            swapped = column.str.startswith("ENS").mean() > first.str.startswith("ENS").mean()
            var["gene_ids" if swapped else "gene_symbols"] = column
    if (genes := var.get("feature_types", first) == GENE_EXPRESSION).any():
        var.loc[~genes, ["gene_ids", "gene_symbols"]] = ""  # each file has its own 100,000 peaks
    return var
