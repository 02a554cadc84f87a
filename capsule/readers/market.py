"""Matrix Market counts of any size, with their lists of features and barcodes."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from scipy.io import mmread
from scipy.sparse import coo_array

from capsule.errors import InputError
from capsule.readers.library import Library
from capsule.readers.lists import entries_of, read_list
from capsule.readers.matrices import Deferred, Matrix
from capsule.readers.row_store import Entries, stored_by_row
from capsule.readers.streams import open_bytes
from capsule.readers.tenx import feature_table

_BYTES_A_READ, _BYTES_A_PROBE, _LONGEST_LINE = 48 << 20, 1 << 20, 1 << 16


@dataclass(frozen=True)
class _Header:
    rows: int
    columns: int
    entries: int
    listed: bool  # each entry has a line, so the file can be parsed in pieces


def read_market(path: Path, features: Path, barcodes: Path, origin: str) -> Library:
    with open_bytes(path) as stream:
        header = _read_header(stream, origin)
    all_genes, all_cells = read_list(features), read_list(barcodes)
    shapes = (header.columns, header.rows), (header.rows, header.columns)
    for shape in shapes:
        cells, genes = entries_of(all_cells, shape[0]), entries_of(all_genes, shape[1])
        if cells is not None and genes is not None:
            break
    else:
        raise InputError(
            f"{origin} is {header.rows:,} by {header.columns:,}, but {features.name} lists "
            f"{len(all_genes):,} features and {barcodes.name} {len(all_cells):,} barcodes. Put the "
            "lists that belong to this matrix beside it, with the same prefix."
        )

    def entries(step: int = _BYTES_A_READ) -> Iterator[Entries]:
        for part in _parts(path, origin, step):
            yield (*(part.coords[::-1] if shape == shapes[0] else part.coords), part.data)

    def make() -> Matrix:
        key = f"Matrix Market, {'transposed' if shape == shapes[0] else 'upright'}"
        return stored_by_row(origin, [path], key, shape, header.entries, entries)

    def probe() -> np.ndarray:
        return next((values for _, _, values in entries(_BYTES_A_PROBE)), np.zeros(0))

    obs = pd.DataFrame(index=cells.iloc[:, 0].to_numpy(object))
    return Library(origin, obs, {"X": (Deferred(shape, make, probe), feature_table(genes))})


def _read_header(stream: BinaryIO, origin: str) -> _Header:
    banner = stream.readline(_LONGEST_LINE).lower().split()
    if banner[:1] != [b"%%matrixmarket"] or banner[3] in (b"pattern", b"complex"):
        raise InputError(
            f"{origin} is not a Matrix Market file of counts, which starts with a line such as "
            "'%%MatrixMarket matrix coordinate integer general'. Get the file again."
        )
    while (line := stream.readline(_LONGEST_LINE)).startswith(b"%") or line.isspace():
        pass
    rows, columns, *entries = map(int, line.split())
    listed = (banner[2], banner[4]) == (b"coordinate", b"general")
    return _Header(rows, columns, entries[0] if listed else rows * columns, listed)


def _parts(path: Path, origin: str, step: int) -> Iterator[coo_array]:
    """SciPy parses each piece, under a header of its own."""
    with open_bytes(path) as stream:
        header, seen = _read_header(stream, origin), 0
        if not header.listed:
            yield coo_array(mmread(path, spmatrix=False))
            return
        while piece := stream.read(step) + stream.readline(_LONGEST_LINE):
            if lines := piece.strip():
                seen += (count := lines.count(b"\n") + 1)
                sizes = f"{header.rows} {header.columns} {count}"
                start = f"%%MatrixMarket matrix coordinate real general\n{sizes}\n".encode()
                yield mmread(io.BytesIO(b"".join((start, lines, b"\n"))), spmatrix=False)
    if seen != header.entries:
        raise EOFError(f"it holds {seen:,} entries, and its header says {header.entries:,}")
