"""An atlas as one table of cells, over however many libraries hold them."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import anndata
import numpy as np
import pandas as pd

from capsule.arrays import Ints
from capsule.cohorts.text import as_groups, folded, from_codes
from capsule.errors import InputError, listed
from capsule.evidence.facts import SheetFacts
from capsule.locations import matching
from capsule.readers.annotated import from_memory
from capsule.readers.discovery import open_libraries
from capsule.readers.library import Library

Data: TypeAlias = str | Path | Sequence[str | Path] | anndata.AnnData

LIBRARY, BARCODE, PREFIX, SUFFIX = "library", "barcode", "barcode_prefix", "barcode_suffix"
FILTER_PASS = "filter_pass"
_AROUND_THE_BASES = re.compile(r"(.*?)[-_.:#]*(?<![A-Z])[ACGTN]{12,}(?:[-_.:#]+(.*))?")
_LAST_SEPARATOR = re.compile(r"(.*)[-_.:#](.*)")


@dataclass(frozen=True)
class Source:
    name: str  # for messages
    obs: pd.DataFrame
    libraries: Sequence[Library] = ()
    paths: Sequence[Path] = ()
    sheet: SheetFacts | None = None
    unlisted: np.ndarray = field(default_factory=lambda: np.zeros(0, np.intp))  # in the sheet

    @property
    def simulated(self) -> bool:
        return any(library.simulated for library in self.libraries)

    @property
    def citation(self) -> str | None:
        return next((library.citation for library in self.libraries if library.citation), None)

    @cached_property
    def starts(self) -> Ints:
        """Each library's first row, and then the number of rows."""
        return np.cumsum([0, *(len(library.obs) for library in self.libraries)])

    @cached_property
    def barcodes(self) -> np.ndarray:
        return np.asarray(self.obs.index.astype(str), dtype=object)

    @property
    def library_names(self) -> pd.Series:
        codes = np.arange(len(self.libraries)).repeat(np.diff(self.starts))
        return from_codes(codes, [library.name for library in self.libraries])

    def spelling(self, name: str) -> str | None:
        """The column's name in `obs`, where it may differ in case and spacing."""
        if name in self.obs:
            return name
        return next((other for other in self.obs if folded(str(other)) == folded(name)), None)

    def has(self, name: str) -> bool:
        return self.spelling(name) is not None or name in (LIBRARY, BARCODE, PREFIX, SUFFIX)

    def column(self, name: str, key: str) -> pd.Series:
        """As categories of text. `key` is the plan's that names it."""
        if (spelled := self.spelling(name)) is not None:
            return as_groups(self.obs[spelled])
        if name == LIBRARY:
            return self.library_names
        if name == BARCODE:
            return as_groups(self.obs.index)
        if name in (PREFIX, SUFFIX):
            return as_groups(pd.Index([_ends(code)[name == SUFFIX] for code in self.barcodes]))
        where = f"in obs or in {self.sheet.file}" if self.sheet else "in obs"
        names = [*self.obs.columns, *(name for one in self.libraries for name in one.unread)]
        if not names:
            raise InputError(
                f"{self.name} says nothing of its cells, so it has no column '{name}' for '{key}'. "
                "Name a sample sheet with 'sheet', or in 'capsule init' with --sheet."
            )
        raise InputError(
            f"{self.name} has no column '{name}' {where}. Set '{key}' to one of: "
            f"{listed(dict.fromkeys(names + [LIBRARY] * (len(self.libraries) > 1)), 60)}."
        )

    def cell_ids(self, sample: str | None = None) -> Iterator[np.ndarray]:
        """The ways in which another table may name these cells, the plainest first."""
        yield self.barcodes
        groups = [self.library_names] * (len(self.libraries) > 1)
        for names in groups + ([self.column(sample, "sample")] if sample else []):
            yield names.to_numpy(object) + "_" + self.barcodes
            yield self.barcodes + "-" + names.to_numpy(object)


def by_library(starts: Ints, rows: Ints) -> Iterator[tuple[int, Ints, Ints]]:
    """Yield a library's number, where its rows are in `rows`, and those rows in it, rising."""
    order = np.argsort(rows)
    cuts = np.searchsorted(rows[order], starts)
    for number in np.flatnonzero(np.diff(cuts)).tolist():
        places = order[cuts[number] : cuts[number + 1]]
        yield number, places, rows[places] - starts[number]


def open_source(
    data: Data, name: str | None = None, columns: Collection[str] | None = None
) -> Source:
    """From an AnnData, or from files, folders, archives and patterns such as `runs/*.h5`.

    With `columns`, no other column of `obs` need be read.
    """
    if isinstance(data, anndata.AnnData):
        name = name or "The AnnData"
        return Source(name, data.obs, [from_memory(data, name)])
    written = [str(one) for one in ([data] if isinstance(data, str | Path) else data)]
    paths = [path for one in written for path in matching(Path(), one) or [Path(one)]]
    wanted = {FILTER_PASS, *map(folded, columns or ())}
    libraries = open_libraries(paths, None if columns is None else lambda n: folded(n) in wanted)
    name = name or written[0] + f" (with {len(written) - 1} more)" * (len(written) > 1)
    return Source(name, _stacked([library.obs for library in libraries]), libraries, paths)


def _stacked(tables: list[pd.DataFrame]) -> pd.DataFrame:
    if len(tables) == 1:
        return tables[0]
    spellings: dict[str, str] = {}
    for name in (name for table in tables for name in table):
        spellings.setdefault(folded(str(name)), name)

    def alike(table: pd.DataFrame) -> pd.DataFrame:
        usual = {name: spellings[folded(str(name))] for name in table}
        return table.rename(columns={old: new for old, new in usual.items() if new not in table})

    return pd.concat([alike(table) for table in tables if len(table)] or tables[:1])


def _ends(barcode: str) -> tuple[str, str]:
    """What comes before the bases and after them, or else on each side of the last separator."""
    found = _AROUND_THE_BASES.fullmatch(barcode) or _LAST_SEPARATOR.fullmatch(barcode)
    return (found[1], found[2] or "") if found else ("", "")
