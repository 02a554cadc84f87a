"""The lists of features and barcodes of a Matrix Market file: finding and reading them."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from capsule.errors import InputError
from capsule.readers.names import Kind, is_beside_the_point, kind_of, prefix_of
from capsule.readers.streams import text_of

_HEADING = re.compile(r"|x|v?\d|(gene|feature|barcode|cell|symbol|ensembl|id|name|index)[a-z_. ]*")


class ListFinder:
    """`features` are all the lists of features that were found among a cohort's files."""

    def __init__(self, features: Sequence[Path]) -> None:
        self._folders: dict[Path, dict[Kind | None, dict[str, list[Path]]]] = {}
        self._homes = list(dict.fromkeys(path.parent for path in features))
        self._for_the_series: list[Path] | None = None

    def find(self, matrix: Path, origin: Path, kind: Kind) -> Path:
        """The list with the matrix's prefix, or else the one that a whole series shares."""
        beside = self._in(matrix.parent)
        if own := beside[kind].get(prefix_of(matrix.name)):
            return min(own, key=lambda path: ("cells" in path.name.lower(), len(path.name)))
        alone = len(beside["matrix"]) == 1
        choices = [self._spare(matrix.parent, kind)] if kind == "features" or alone else []
        if kind == "features":
            if self._for_the_series is None:
                self._for_the_series = [p for home in self._homes for p in self._spare(home, kind)]
            choices.append(self._for_the_series)
            choices += [self._spare(up.parent, kind) for up in origin.parents if up.is_file()]
        if found := next((paths for paths in choices if len(paths) == 1), None):
            return found[0]
        raise InputError(
            f"{origin} has no list of {kind} of its own. Put one beside it, named as the matrix "
            f"is, with '{kind}.tsv' in place of 'matrix.mtx'."
        )

    def _spare(self, folder: Path, kind: Kind) -> list[Path]:
        there = self._in(folder)
        return [p for key in there[kind].keys() - there["matrix"] for p in there[kind][key]]

    def _in(self, folder: Path) -> dict[Kind | None, dict[str, list[Path]]]:
        """By kind, then by prefix."""
        if folder not in self._folders:
            found = self._folders[folder] = defaultdict(dict)
            for path in sorted(folder.iterdir()) if folder.is_dir() else ():
                if not is_beside_the_point(path.name):
                    found[kind_of(path.name)].setdefault(prefix_of(path.name), []).append(path)
        return self._folders[folder]


def read_list(path: Path) -> pd.DataFrame:
    with text_of(path) as text:
        lines = [line for line in text.read().splitlines() if line.strip()]
        last = lines[-1] if lines else ""
        delimiter = "," if ".csv" in path.name.lower() else "\t"
        if delimiter not in last and last.startswith('"'):  # as R's write.table saves by default
            delimiter = " "
        rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=delimiter)]
    return pd.DataFrame(rows, dtype=object).fillna("")


def entries_of(table: pd.DataFrame, count: int) -> pd.DataFrame | None:
    """Without a heading or row numbers. None unless that leaves `count` entries."""
    if len(table) == count + 1 and _HEADING.fullmatch(table.iloc[0, 0].lower()):
        table = table.iloc[1:]
    if len(table) != count or not count:
        return None
    numbered = table.shape[1] > 1 and table.iloc[0, 0] in ("0", "1")
    return table.iloc[:, 1:] if numbered and table.iloc[:, 0].str.isdecimal().all() else table
