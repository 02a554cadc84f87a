"""Finding the header of a table as people save it: under a title, with any usual separator."""

import csv
from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

HEAD_LINES = 100  # where the header must lie


class Header(NamedTuple):
    row: int
    names: list[str]
    delimiter: str = ","


def find_header(lines: Sequence[str], is_wanted: Callable[[str], bool]) -> Header:
    """`lines` start a text table. The header also settles the delimiter."""
    found = []
    for delimiter in ",;\t|":
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        found.append(
            header_among(list(islice(reader, HEAD_LINES)), is_wanted)._replace(delimiter=delimiter)
        )
    return max(found, key=lambda header: _merit(header.names, is_wanted))


def header_among(rows: Sequence[Sequence[str]], is_wanted: Callable[[str], bool]) -> Header:
    """The row with the most wanted names, or else the first that is about as wide as any."""
    names = [[cell.strip() for cell in row] for row in rows] or [[]]
    merits = [_merit(row, is_wanted) for row in names]
    wanted, width = best = max(merits)
    # R and pandas leave the first column's name out.
    enough = best if wanted else (0, min(width, max(2, width - 1)))
    index = next(index for index, merit in enumerate(merits) if merit >= enough)
    return Header(index, names[index])


def _merit(names: Sequence[str], is_wanted: Callable[[str], bool]) -> tuple[int, int]:
    return sum(map(is_wanted, set(names))), sum(map(bool, names))
