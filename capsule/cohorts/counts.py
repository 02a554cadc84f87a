"""Finding the raw counts in a source, and giving them one column a gene."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.sources import Source
from capsule.cohorts.text import as_text
from capsule.errors import InputError, listed
from capsule.genes import Genes, ensembl_id

_ID_COLUMNS = ("ensembl_id", "gene_ids", "gene_id", "feature_id")
_SYMBOL_COLUMNS = ("feature_name", "gene_symbol", "gene_symbols", "gene_name", "symbol")
_PROBED_CELLS = 64


class Counts:
    """Raw counts as float32 CSR. Storage and the order of the file's columns leave no trace."""

    def __init__(self, source: Source, where: str | None = None, genes: str | None = None) -> None:
        if source.obs.shape[0] == 0:
            raise InputError(f"{source.name} holds no cells. Name a file that does.")
        self.source = source
        self.where = _find_counts(source, where)
        var = source.matrices[self.where][1]
        names, symbols = _name_genes(var, genes, source.name)
        is_gene = _is_gene(var)
        columns = np.flatnonzero(is_gene & (names != ""))
        if not len(columns):
            raise InputError(
                f"{source.name} names no genes in the index of var. Set 'genes' to the column "
                f"that does, one of: {listed(var.columns)}."
            )
        unique, first, target = np.unique(names[columns], return_index=True, return_inverse=True)
        self.genes = Genes(unique.tolist(), symbols[columns][first].tolist())
        self.merged_columns = len(columns) - len(unique)
        self.unnamed_columns = int(is_gene.sum()) - len(columns)
        self._column_names = names
        self._gene_of_column = np.full(len(var), -1, np.int32)
        self._gene_of_column[columns] = target

    def read(self, rows: Ints) -> csr_array:
        """The given rows, in the given order."""
        order = np.argsort(rows)
        stored = self.source.read(self.where, rows[order])
        if (wrong := _not_counts(stored.data)).any():
            entry = int(wrong.argmax())
            row = rows[order][np.searchsorted(stored.indptr, entry, "right") - 1]
            raise InputError(
                f"{self.source.name}: {self.where} holds {stored.data[entry]:g} for the cell "
                f"'{self.source.obs.index[row]}' and the gene "
                f"'{self._column_names[stored.indices[entry]]}', which is not a count. "
                "Supply raw counts: whole numbers, none negative or missing."
            )
        stored = stored[np.argsort(order)]
        genes = self._gene_of_column.take(stored.indices)
        values = stored.data.astype(np.float32, copy=False)
        values[genes < 0] = 0
        counts = csr_array(
            (values, genes.clip(min=0, out=genes), stored.indptr),
            (len(rows), len(self.genes.names)),
        )
        counts.eliminate_zeros()
        if not counts.has_sorted_indices:
            counts = counts.tocsc().tocsr()  # faster than sort_indices
        counts.sum_duplicates()
        return counts


def passes_filter(source: Source) -> Bools:
    """Geneformer's convention: with a `filter_pass` column, only cells marked 1 are used."""
    if "filter_pass" not in source.obs:
        return np.ones(len(source.obs), bool)
    return np.array(as_text(source.obs["filter_pass"]).str.lower().isin(["1", "true"]))


def _not_counts(values: Floats) -> Bools:
    if values.dtype.kind in "iu":
        return values < 0
    whole: Bools = values == np.rint(values)
    return ~(whole & np.isfinite(values) & (values >= 0))


def _find_counts(source: Source, chosen: str | None) -> str:
    places = list(source.matrices)
    if chosen is not None:
        if chosen not in places:
            raise InputError(
                f"{source.name} has no matrix '{chosen}'. Set 'counts' to one of: {listed(places)}."
            )
        return chosen
    rows = np.unique(np.linspace(0, len(source.obs) - 1, _PROBED_CELLS).astype(np.intp))

    @cache
    def largest_count(where: str) -> float:
        values = source.read(where, rows).data
        return -1 if _not_counts(values).any() else float(values.max(initial=0))

    usual = [where for where in ("X", "raw", "layers/counts") if where in places]
    # X is often cut to the variable genes, chosen on all donors, while raw keeps every gene.
    usual.sort(key=lambda where: -len(source.matrices[where][1]))
    others = [where for where in places if where not in usual]
    for least in (2, 0):  # a matrix of zeros and ones is the last resort
        for where in usual:
            if largest_count(where) >= least:
                return where
        layers = [where for where in others if largest_count(where) >= least]
        if len(layers) == 1:
            return layers[0]
        if layers:
            raise InputError(
                f"{source.name} has several layers of counts. Set 'counts' to one of: "
                f"{listed(layers)}."
            )
    raise InputError(
        f"{source.name} has no raw counts: the values in {listed(places)} are not all whole and "
        "non-negative, so they look normalised. Save the raw counts in X, raw or a layer."
    )


def _is_gene(var: pd.DataFrame) -> Bools:
    """10x multiome files hold peaks and antibodies beside the genes."""
    kinds = var.get("feature_types", pd.Series("", var.index))
    expression = np.asarray(kinds == "Gene Expression")
    return expression if expression.any() else np.ones(len(var), bool)


def _name_genes(var: pd.DataFrame, chosen: str | None, file: str) -> tuple[np.ndarray, np.ndarray]:
    """Each column's name (its Ensembl id if it has one) and its symbol."""
    if chosen is not None and chosen not in var:
        raise InputError(
            f"{file} has no column '{chosen}' in var. Set 'genes' to one of: {listed(var.columns)}."
        )

    index = as_text(var.index)
    if index.str.isdecimal().all():  # row numbers would pair two cohorts' genes by position
        index[:] = ""

    def present(names: tuple[str, ...]) -> list[pd.Series]:
        if chosen is not None:
            return [as_text(var[chosen])]
        return [*(as_text(var[name]) for name in names if name in var), index]

    symbols = [next(filter(None, row), "") for row in zip(*present(_SYMBOL_COLUMNS), strict=True)]
    names = [
        next(filter(None, map(ensembl_id, row)), symbol)
        for symbol, *row in zip(symbols, *present(_ID_COLUMNS), strict=True)
    ]
    return np.array(names, dtype=object), np.array(symbols, dtype=object)
