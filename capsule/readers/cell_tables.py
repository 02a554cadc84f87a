"""A vector for each cell, from a text table or an AnnData file. Only wanted rows are parsed."""

import csv
from collections.abc import Container, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from capsule.arrays import Floats, Ints
from capsule.delimited import HEAD_LINES
from capsule.errors import InputError
from capsule.readers.annotated import read_annotated
from capsule.readers.library import readable
from capsule.readers.matrices import Matrix
from capsule.readers.names import kind_of
from capsule.readers.streams import text_of

_ROWS_A_PART = 1_024


def rows_of(matrix: Matrix, rows: Ints, labels: Ints) -> Iterator[tuple[Ints, Floats]]:
    """Dense parts of the rising `rows`, each with its share of `labels`."""
    for start in range(0, len(rows), _ROWS_A_PART):
        part = slice(start, start + _ROWS_A_PART)
        yield labels[part], matrix.read(rows[part]).toarray()


def read_vectors(path: Path, wanted: Container[str]) -> Iterator[tuple[list[str], Floats]]:
    """Yield ids with their vectors. A heading or a title is a row whose id nobody wants."""
    if kind_of(path.name) in ("hdf5", "zarr"):
        with readable(path):
            library = read_annotated(path, str(path), lambda column: False)
            ids = library.obs.index.astype(str)
            rows = np.flatnonzero([name in wanted for name in ids])
            for part, vectors in rows_of(library.matrices["X"][0], rows, rows):
                yield list(ids[part]), vectors
        return
    with text_of(path) as text:
        longest = max(islice(text, HEAD_LINES), key=len, default="")
        delimiter = next((mark for mark in "\t;," if mark in longest), " ")
        text.seek(0)
        lines = (line for line in text if line.partition(delimiter)[0].strip('" \n') in wanted)
        # A line at a time, so that a stray quote cannot take in the rows below it.
        rows_read = (
            next(csv.reader([s], delimiter=delimiter, skipinitialspace=True)) for s in lines
        )
        table = (row for row in rows_read if row[0].strip() in wanted)
        while part_rows := list(islice(table, _ROWS_A_PART)):
            found = [_numbers(row, delimiter, path) for row in part_rows]
            vectors = np.full((len(found), max(map(len, found))), np.nan)
            for vector, values in zip(vectors, found, strict=True):
                vector[: len(values)] = values
            yield [row[0].strip() for row in part_rows], vectors


def _numbers(row: list[str], delimiter: str, path: Path) -> Floats:
    cells = row[1:]
    while cells and not cells[-1].strip():
        cells.pop()
    # Only where commas do not separate the columns can one be a decimal mark.
    cells = cells if delimiter == "," else [cell.replace(",", ".") for cell in cells]
    try:
        return np.array(cells, float)
    except ValueError as error:
        raise InputError(
            f"{path}, the row of '{row[0]}': {error}. After the cell's id, every column must hold "
            "a number."
        ) from error
