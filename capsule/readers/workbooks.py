"""Excel workbooks, with each cell as the text that its author sees."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from capsule.errors import InputError
from capsule.readers.library import readable

_MOST_UNPACKED_BYTES, _MOST_CELLS = 100_000_000, 5_000_000


def read_tabs(path: Path) -> dict[str, list[list[str]]]:
    """The visible tabs that hold anything."""
    import openpyxl

    too_large = InputError(f"{path} is too large to read as a workbook. Save the tab as CSV.")
    with readable(path), warnings.catch_warnings(action="ignore"):  # of styles that it lacks
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED_BYTES:
                raise too_large
        book = openpyxl.load_workbook(path, data_only=True)
    tabs = {}
    for tab in (tab for tab in book.worksheets if tab.sheet_state == "visible"):
        # Not `iter_rows`, which makes a cell for every place up to the last formatted one.
        texts = {place: text for place, cell in tab._cells.items() if (text := _shown(cell))}
        for merged in tab.merged_cells.ranges:
            if first := texts.get((merged.min_row, merged.min_col)):
                rows = range(merged.min_row, merged.max_row + 1)
                texts |= {(row, merged.min_col): first for row in rows}
        rows_used, columns = (sorted({place[axis] for place in texts}) for axis in (0, 1))
        if len(rows_used) * len(columns) > _MOST_CELLS:
            raise too_large
        if texts:
            tabs[tab.title] = [[texts.get((r, c), "") for c in columns] for r in rows_used]
    return tabs


def _shown(cell: Any) -> str:
    value = cell.value
    if value is None or cell.data_type == "e":  # such as #N/A
        return ""
    if type(value) in (int, float) and value % 1 == 0:
        padded = re.fullmatch("0+", cell.number_format)  # the id 007 is stored as 7
        return str(int(value)).zfill(len(padded[0]) if padded else 0)
    return str(value).strip()
