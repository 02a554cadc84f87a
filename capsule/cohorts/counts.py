"""Finding the raw counts in each library, and giving them one column a gene."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats, Ints
from capsule.cohorts.gene_columns import GeneColumns, gene_columns, shared_genes
from capsule.cohorts.sources import FILTER_PASS, Source, by_library
from capsule.cohorts.text import regrouped
from capsule.errors import InputError, Problems, listed
from capsule.genes import Genes
from capsule.readers.library import Library, readable
from capsule.readers.matrices import Matrix
from capsule.tasks import Lasting

BLOCK_CELLS = 4_096
_THREADS = min(8, os.cpu_count() or 1)


@dataclass(frozen=True)
class _Part:
    origin: str
    where: str
    matrix: Matrix
    barcodes: pd.Index | None  # for messages; too many to send to a worker
    own: GeneColumns
    gene_of_column: Ints  # among the cohort's genes

    def ready(self) -> Matrix:
        with readable(self.origin):
            return self.matrix.ready()

    def read(self, rows: Ints, genes: Genes) -> csr_array:
        with readable(self.origin):
            stored = self.ready().read(rows)
        self._check(stored, rows)
        columns = self.gene_of_column.take(stored.indices)
        values = stored.data.astype(np.float32, copy=False)
        if (self.gene_of_column < 0).any():
            values[columns < 0] = 0
            columns.clip(min=0, out=columns)
        counts = csr_array((values, columns, stored.indptr), (len(rows), len(genes.names)))
        if not values.all():
            counts.eliminate_zeros()
        if not counts.has_canonical_format:
            counts = counts.tocsc().tocsr()  # faster than sort_indices
            counts.sum_duplicates()
        return counts

    def _check(self, stored: csr_array, rows: Ints) -> None:
        if _are_counts(stored.data):
            return
        values = stored.data
        entry = int((~np.isfinite(values) | (values < 0) | (values != np.rint(values))).argmax())
        row = rows[np.searchsorted(stored.indptr, entry, "right") - 1]
        gene = self.own.gene_of_column[stored.indices[entry]]
        cell = f"in row {row + 1:,}" if self.barcodes is None else f"'{self.barcodes[row]}'"
        raise InputError(
            f"{self.origin}: {self.where} holds {values[entry]:g} for the cell {cell} and the gene "
            f"'{self.own.genes.names[gene] if gene >= 0 else ''}', which is not a count. "
            "Supply raw counts: whole numbers, none negative or missing."
        )


class Counts(Lasting):
    """Raw counts as float32 CSR. Format, storage and the order of columns leave no trace."""

    def __init__(self, source: Source, where: str | None = None, genes: str | None = None) -> None:
        if source.obs.shape[0] == 0:
            raise InputError(f"{source.name} holds no cells. Name a file that does.")
        self.source, self._stamps = source, {path: _stamp(path) for path in source.paths}
        found: dict[int, tuple[str, int]] = {}
        lists: dict[int, GeneColumns] = {}  # by the identity of `var`, which libraries share
        problems = Problems()
        for number, library in enumerate(source.libraries):
            if len(library.obs):
                with problems.noted():
                    var = library.matrices[place := _find_counts(library, where)][1]
                    if id(var) not in lists:
                        lists[id(var)] = gene_columns(var, genes, library.origin)
                    found[number] = place, id(var)
        problems.raise_any()
        self.genes, maps = shared_genes(list(lists.values()))
        mapped = dict(zip(lists, maps, strict=True))
        self._starts, self._parts = source.starts, dict[int, _Part]()
        for number, (place, key) in found.items():
            library = source.libraries[number]
            stored = library.matrices[place][0], library.obs.index
            self._parts[number] = _Part(library.origin, place, *stored, lists[key], mapped[key])
        self.where = " and ".join(sorted({place for place, _ in found.values()}))
        self.merged_columns = max(one.merged for one in lists.values())
        self.unnamed_columns = max(one.unnamed for one in lists.values())
        longest = max(len(one.genes.names) for one in lists.values())
        self.unshared_genes = longest - len(self.genes.names)

    def prepare(self) -> None:
        """Do now any slow work that a format needs before its first row is read."""
        for part in self._parts.values():
            part.ready()

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets where each row is, and nothing of `obs`."""
        parts = {n: replace(p, matrix=p.ready(), barcodes=None) for n, p in self._parts.items()}
        return {
            "genes": self.genes,
            "_starts": self._starts,
            "_parts": parts,
            "_stamps": self._stamps,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for path in (path for path, stamp in self._stamps.items() if _stamp(path) != stamp):
            raise InputError(
                f"A worker does not find {path} as it was when the run began. Keep it unchanged, "
                "on a file system that every node shares, and run again."
            )

    def read(self, rows: Ints) -> csr_array:
        """The given rows, in the given order."""
        values, columns = [np.zeros(0, np.float32)], [np.zeros(0, np.int32)]
        values, columns = values * (len(rows) + 1), columns * (len(rows) + 1)
        for places, counts in self.pieces(rows):
            for place, ends in zip(places.tolist(), pairwise(counts.indptr.tolist()), strict=True):
                entries = slice(*ends)
                values[place + 1], columns[place + 1] = (
                    counts.data[entries],
                    counts.indices[entries],
                )
        offsets = np.cumsum(list(map(len, values)), dtype=np.int32)
        parts = np.concatenate(values), np.concatenate(columns, dtype=np.int32), offsets
        return csr_array(parts, (len(rows), len(self.genes.names)))

    def pieces(self, rows: Ints) -> Iterator[tuple[Ints, csr_array]]:
        """Yield places in `rows` with their counts, in the order that is quickest to read."""
        tasks = []
        for number, places, theirs in by_library(self._starts, rows):
            step = (part := self._parts[number]).ready().rows_a_read
            spans = (slice(start, start + step) for start in range(0, len(places), step))
            tasks += [(places[span], part, theirs[span]) for span in spans]
        with ThreadPoolExecutor(_THREADS) as pool:
            ahead = []
            for places, part, theirs in tasks:
                ahead.append((places, pool.submit(part.read, theirs, self.genes)))
                if len(ahead) > _THREADS:
                    done, future = ahead.pop(0)
                    yield done, future.result()
            for done, future in ahead:
                yield done, future.result()


def _stamp(path: Path) -> tuple[int, int] | bool:
    return (
        ((state := path.stat()).st_size, int(state.st_mtime)) if path.is_file() else path.exists()
    )


def passes_filter(source: Source) -> Bools:
    """Geneformer's convention: with a `filter_pass` column, only cells marked 1 are used."""
    if FILTER_PASS not in source.obs:
        return np.ones(len(source.obs), bool)
    marked = regrouped(source.column(FILTER_PASS, ""), str.lower).isin(["1", "true"])
    with_column = [FILTER_PASS in library.obs for library in source.libraries]
    unjudged = ~np.repeat(with_column, np.diff(source.starts)) & any(with_column)
    return np.asarray(marked | unjudged)


def _are_counts(values: Floats) -> bool:
    if not 0 <= values.min(initial=0) <= values.max(initial=0) < np.inf:
        return False
    return values.dtype.kind in "iub" or bool((values == np.rint(values)).all())


def _find_counts(library: Library, chosen: str | None) -> str:
    places = list(library.matrices)
    if chosen is not None:
        if chosen not in places:
            raise InputError(
                f"{library.origin} has no matrix '{chosen}'. Set 'counts' to one of: "
                f"{listed(places)}."
            )
        return chosen

    @cache
    def largest_count(where: str) -> float:
        with readable(library.origin):
            values = library.matrices[where][0].probe()
        return float(values.max(initial=0)) if _are_counts(values) else -1

    usual = [where for where in ("X", "raw", "layers/counts") if where in places]
    # X is often cut to the variable genes, chosen on all donors, while raw keeps every gene.
    usual.sort(key=lambda where: -len(library.matrices[where][1]))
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
                f"{library.origin} has several layers of counts. Set 'counts' to one of: "
                f"{listed(layers)}."
            )
    raise InputError(
        f"{library.origin} has no raw counts: the values in {listed(places)} are not all whole and "
        "non-negative, so they look normalised. Save the raw counts in X, raw or a layer."
    )
