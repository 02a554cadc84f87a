"""Cells-by-genes matrices that give any of their rows without loading the rest."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from capsule.arrays import Ints
from capsule.readers.vectors import Vector

_PROBED_CELLS = 64
_DENSE_VALUES_A_READ = 10_000_000


class Matrix(ABC):
    shape: tuple[int, int]
    rows_a_read = 512

    @abstractmethod
    def read(self, rows: Ints) -> csr_array:
        """The rising `rows`, with their values as stored, in arrays that the caller may change."""

    def probe(self) -> np.ndarray:
        """Enough of the values to tell counts from anything else."""
        rows = np.linspace(0, self.shape[0] - 1, min(self.shape[0], _PROBED_CELLS))
        return np.asarray(self.read(rows.astype(np.intp)).data)

    def ready(self) -> "Matrix":
        """After any slow preparation, which must not start in several threads."""
        return self


class Sliced(Matrix):
    """Whatever takes a list of rows: a dense array on disk, or any matrix in memory."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape
        if not issparse(array):
            band = (getattr(array, "chunks", None) or (0,))[0]  # rows that are inflated together
            most = _DENSE_VALUES_A_READ // max(1, self.shape[1])
            self.rows_a_read = max(1, min(most, max(band, self.rows_a_read)))

    def read(self, rows: Ints) -> csr_array:
        part = self._array[rows]
        # SciPy's sparse matrices hold no half-precision values.
        return csr_array(part.astype(np.promote_types(part.dtype, np.float32), copy=False))


class RowMajor(Matrix):
    """CSR on disk. Row `i` is the range from `starts[i]` to `stops[i]` of both vectors."""

    def __init__(
        self, shape: tuple[int, int], starts: Ints, stops: Ints, columns: Vector, values: Vector
    ) -> None:
        self.shape, self._starts, self._stops = shape, starts, stops
        self._columns, self._values = columns, values

    def read(self, rows: Ints) -> csr_array:
        starts, stops = self._starts[rows], self._stops[rows]
        columns, values = self._columns.take(starts, stops), self._values.take(starts, stops)
        if len(columns) and not 0 <= columns.min() <= columns.max() < self.shape[1]:
            raise ValueError("an entry lies outside the matrix")
        parts = (
            values.astype(np.promote_types(values.dtype, np.float32), copy=False),
            columns.astype(np.int32, copy=False),
            np.r_[0, (stops - starts).cumsum()].astype(np.int32),
        )
        return csr_array(parts, (len(rows), self.shape[1]))


class Deferred(Matrix):
    """A matrix that is costly to open, and may never be needed."""

    def __init__(
        self, shape: tuple[int, int], make: Callable[[], Matrix], probe: Callable[[], np.ndarray]
    ) -> None:
        self.shape, self._make, self._probe = shape, make, probe

    @cached_property
    def _made(self) -> Matrix:
        return self._make()

    def ready(self) -> Matrix:
        return self._made

    def read(self, rows: Ints) -> csr_array:
        return self._made.read(rows)

    def probe(self) -> np.ndarray:
        return self._probe()


def checked_offsets(offsets: np.ndarray, lines: int, entries: int) -> Ints:
    """A compressed matrix's `indptr`, in 64 bits."""
    offsets = offsets.astype(np.int64)
    rising = len(offsets) == lines + 1 and offsets[0] == 0 and (np.diff(offsets) >= 0).all()
    if not rising or offsets[-1] > entries:
        raise ValueError("its offsets do not fit its entries, as when they overflow 32 bits")
    return offsets
