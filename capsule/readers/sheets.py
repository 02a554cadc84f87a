"""Sample sheets: CSV, TSV, Excel and GEO's SOFT, as tables of text."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import IO

import pandas as pd

from capsule.delimited import HEAD_LINES, Header, find_header, header_among
from capsule.errors import InputError, listed
from capsule.readers.soft import read_series_matrix, read_soft
from capsule.readers.streams import text_of
from capsule.readers.workbooks import read_tabs

_MOST_BYTES, _MOST_COLUMNS = 5_000_000_000, 5_000


def read_sheet(
    path: Path, is_wanted: Callable[[str], bool], tab: str | None = None
) -> pd.DataFrame:
    """Stripped text, "" where empty. `is_wanted` knows names that the header should hold."""
    name = path.name.lower().removesuffix(".gz")
    if not path.is_file() or path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is not a file of under 5 GB. Name a sample sheet.")
    if name.endswith((".xls", ".ods", ".numbers")):
        raise InputError(f"{path} is in a format that capsule lacks. Save it as .xlsx or as CSV.")
    if name.endswith((".xlsx", ".xlsm")):
        header, rows = _from_workbook(path, is_wanted, tab)
    else:
        with text_of(path) as text:
            lines = list(islice(text, HEAD_LINES))
            if any(re.match(r"\^(DATABASE|SERIES|SAMPLE) ?=", line) for line in lines[:5]):
                text.seek(0)
                return read_soft(text)
            if any(line.startswith("!Series_title\t") for line in lines[:5]):
                text.seek(0)
                return read_series_matrix(text)
            header = find_header(lines, is_wanted)
            text.seek(0)
            rows = _rows_under(header, text, path)
    return _tidied(header, rows, path)


def _rows_under(header: Header, text: IO[str], path: Path) -> pd.DataFrame:
    reader = csv.reader(text, delimiter=header.delimiter, skipinitialspace=True)
    rows, parts = islice(reader, header.row + 1, None), []
    # In parts, since a sheet may have a row for each of millions of cells.
    while part := list(islice(rows, 50_000)):
        if max(map(len, part)) > _MOST_COLUMNS:
            raise InputError(
                f"{path} has over {_MOST_COLUMNS:,} columns, so it is no sample sheet."
            )
        shared: dict[str, str] = {}
        cells = [[shared.setdefault(cell, cell.strip()) for cell in row] for row in part]
        for cell in (cell for cell in shared if "\n" in cell):
            if cell.count(header.delimiter) >= len(header.names):
                raise InputError(
                    f"{path}: the quote before '{cell.splitlines()[0][:40]}' is not closed on its "
                    "row, so it takes in the rows below. Close or remove it."
                )
        parts.append(pd.DataFrame(cells, dtype=object))
    return pd.concat(parts, ignore_index=True).fillna("") if parts else pd.DataFrame()


def _from_workbook(
    path: Path, is_wanted: Callable[[str], bool], tab: str | None
) -> tuple[Header, pd.DataFrame]:
    tabs = read_tabs(path)
    headers = {name: header_among(rows[:HEAD_LINES], is_wanted) for name, rows in tabs.items()}
    wanted = {name: sum(map(is_wanted, header.names)) for name, header in headers.items()}
    best = [name for name in tabs if wanted[name] == max(wanted.values())]
    chosen = [name for name in tabs if name.strip().casefold() == tab.casefold()] if tab else best
    if len(chosen) != 1:
        raise InputError(
            f"{path}: set the sheet's 'tab' (or --tab) to the one that lists the samples, one of: "
            f"{listed(tabs)}."
        )
    header = headers[chosen[0]]
    return header, pd.DataFrame(tabs[chosen[0]][header.row + 1 :], dtype=object)


def _tidied(header: Header, rows: pd.DataFrame, path: Path) -> pd.DataFrame:
    names = header.names
    rows = rows.reindex(columns=range(max(len(names), rows.shape[1])), fill_value="")
    rows = rows[(rows != "").any(axis=1)]
    if rows.empty:
        raise InputError(f"{path} has no rows under a header. Give each sample one.")
    beyond = (rows.iloc[:, len(names) :] != "").any(axis=1)
    # R's write.table names no first column. With commas, the extra value may be a decimal part.
    one_more = rows.shape[1] == len(names) + 1 and beyond.all() and rows[0].is_unique
    if one_more and header.delimiter != ",":
        names, beyond = ["", *names], beyond[:0]
    if beyond.any():
        raise InputError(
            f"{path}: the row that starts '{rows[0][beyond].iloc[0]}' has more values than the "
            f"header has columns. Quote any value that holds {header.delimiter!r}, write "
            "decimals with a point, and name every column."
        )
    rows = rows.iloc[:, : len(names)]
    rows = rows[(rows != names).any(axis=1)]  # the header again, where two tables were joined
    names = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in names]
    # A column without a name holds row numbers, or the ids that R and pandas write first.
    unnamed = not names[0] and not rows[0].str.fullmatch(r"\d*").all()
    rows.columns = names = ["index" if unnamed else names[0], *names[1:]]
    counted = Counter(name.casefold() for name in names if name)
    for name in (name for name in names if counted[name.casefold()] > 1):
        same = rows.loc[:, [other.casefold() == name.casefold() for other in names]]
        if (same.nunique(axis=1) > 1).any():
            raise InputError(f"{path} has two columns named '{name}'. Rename one.")
    return rows.loc[:, (rows.columns != "") & ~rows.columns.duplicated()].reset_index(drop=True)
