"""Which gene each column of a library holds, and the genes that a cohort's libraries share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capsule.arrays import Bools, Ints
from capsule.cohorts.text import as_text
from capsule.errors import InputError, listed
from capsule.genes import Genes, common_genes, ensembl_id
from capsule.readers.library import GENE_EXPRESSION, NOT_GENES

_ID_COLUMNS = ("ensembl_id", "gene_ids", "gene_id", "feature_id")
_SYMBOL_COLUMNS = ("feature_name", "gene_symbol", "gene_symbols", "gene_name", "symbol")
_FEWEST_SHARED = 0.25  # of the longest list


@dataclass(frozen=True)
class GeneColumns:
    origin: str
    genes: Genes
    gene_of_column: Ints  # -1 for a column that is left out
    merged: int
    unnamed: int


def gene_columns(var: pd.DataFrame, chosen: str | None, origin: str) -> GeneColumns:
    candidates = np.flatnonzero(_is_gene(var, origin))
    names, symbols = _name_genes(var.iloc[candidates], chosen, origin)
    if not (named := names != "").any():
        raise InputError(
            f"{origin} names no genes in the index of var. Set 'genes' to the column that does, "
            f"one of: {listed(var.columns)}."
        )
    unique, first, target = np.unique(names[named], return_index=True, return_inverse=True)
    gene_of_column = np.full(len(var), -1, np.int32)
    gene_of_column[candidates[named]] = target
    genes = Genes(unique.tolist(), symbols[named][first].tolist())
    return GeneColumns(
        origin, genes, gene_of_column, len(target) - len(unique), int((~named).sum())
    )


def shared_genes(lists: Sequence[GeneColumns]) -> tuple[Genes, list[Ints]]:
    """The genes of every list, and for each list the shared gene of each column, or -1.

    Zeros for a gene that some libraries lack would mark those libraries, and often a class too.
    """
    longest = max(lists, key=lambda one: len(one.genes.names))
    everywhere, pairs = np.ones(len(longest.genes.names), bool), []
    for one in lists:
        pairs.append(common_genes(longest.genes, one.genes))
        everywhere &= np.isin(np.arange(len(everywhere)), pairs[-1][0])
        if everywhere.mean() < _FEWEST_SHARED:
            raise InputError(
                f"With {one.origin}, the cohort's files share only {everywhere.sum():,} of the "
                f"{len(everywhere):,} genes of {longest.origin}. One has names like "
                f"'{one.genes.names[0]}', the other like '{longest.genes.names[0]}'. Use files "
                "that were counted against one reference, with no genes filtered out."
            )
    number = np.where(everywhere, everywhere.cumsum() - 1, -1)
    maps: list[Ints] = []
    for one, (ours, theirs) in zip(lists, pairs, strict=True):
        of_gene = np.full(len(one.genes.names) + 1, -1, np.int32)  # the last answers for -1
        of_gene[theirs] = number[ours]
        maps.append(of_gene[one.gene_of_column])
    kept = np.flatnonzero(everywhere)
    names, symbols = longest.genes.names, longest.genes.symbols
    return Genes([names[n] for n in kept], [symbols[n] for n in kept]), maps


def _is_gene(var: pd.DataFrame, origin: str) -> Bools:
    """10x multiome files hold peaks and antibodies beside the genes."""
    kinds = var.get("feature_types", pd.Series("", var.index))
    if len(var) and kinds.isin(NOT_GENES).all():
        raise InputError(
            f"{origin} holds {listed(kinds.unique())} and no genes. Leave it out of 'path'."
        )
    expression = np.asarray(kinds == GENE_EXPRESSION)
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
    if chosen is not None and (usual := next((n for n in _SYMBOL_COLUMNS if n in var), None)):
        # A column of ids names the genes, and scGPT and H2 still need their symbols.
        pairs = zip(symbols, as_text(var[usual]), strict=True)
        symbols = [(symbol or own) if ensembl_id(own) else own for own, symbol in pairs]
    return np.array(names, dtype=object), np.array(symbols, dtype=object)
