"""Long one-dimensional arrays on disk, read in many short ranges.

No file stays open, so a cohort may have thousands, and any number of threads may read at once.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from isal import isal_zlib

from capsule.arrays import Ints

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_LONGEST_READ = 1 << 24  # values


class Vector(Protocol):
    def take(self, starts: Ints, stops: Ints) -> np.ndarray:
        """The ranges, end to end."""


def open_hdf5(path: Path) -> h5py.File:
    # Without locking, since HDF5's locks fail on many network file systems.
    return h5py.File(path, "r", locking=False)


class Hdf5Array:
    """A dataset that is opened for each read."""

    def __init__(self, dataset: h5py.Dataset) -> None:
        self.path, self.key = Path(dataset.file.filename), dataset.name
        self.shape, self.dtype, self.chunks = dataset.shape, dataset.dtype, dataset.chunks

    def __getitem__(self, selection: slice | Ints) -> np.ndarray:
        with open_hdf5(self.path) as file:
            return np.asarray(file[self.key][selection])


@dataclass(frozen=True)
class SlicedVector:
    """Through the format's own library, a chunk at a time."""

    array: Any

    def take(self, starts: Ints, stops: Ints) -> np.ndarray:
        chunk = self.array.chunks[0] if self.array.chunks else 1 << 16
        out = np.empty((stops - starts).sum(), self.array.dtype)
        loaded, values = -1, out
        for number, first, part in _pieces(starts, stops, chunk, out):
            if number != loaded:
                loaded, values = number, self.array[number * chunk : (number + 1) * chunk]
            part[:] = values[first : first + len(part)]
        return out


@dataclass(frozen=True)
class FileVector:
    """Straight from the file's bytes, where HDF5 would hold a lock and inflate on one core."""

    file: Path | int  # or an open descriptor
    dtype: np.dtype[Any]
    chunk: int
    offsets: list[int]  # of each chunk in the file
    deflated: list[int] | None = None  # each chunk's size
    shuffled: bool = False

    @classmethod
    def flat(cls, file: Path | int, dtype: Any, size: int, offset: int = 0) -> "FileVector":
        width = np.dtype(dtype).itemsize
        offsets = range(offset, offset + size * width, _LONGEST_READ * width)
        return cls(file, np.dtype(dtype), _LONGEST_READ, list(offsets))

    def take(self, starts: Ints, stops: Ints) -> np.ndarray:
        out, width = np.empty((stops - starts).sum(), self.dtype), self.dtype.itemsize
        file = os.dup(self.file) if isinstance(self.file, int) else os.open(self.file, os.O_RDONLY)
        loaded, content = -1, np.empty(0, np.uint8)
        try:
            for number, first, part in _pieces(starts, stops, self.chunk, out):
                if self.deflated is None:
                    if (
                        os.preadv(
                            file, [part.view(np.uint8).data], self.offsets[number] + first * width
                        )
                        < part.nbytes
                    ):
                        raise EOFError("the file ends early")
                    continue
                if number != loaded:
                    stored = os.pread(file, self.deflated[number], self.offsets[number])
                    inflated = isal_zlib.decompress(stored, bufsize=self.chunk * width)
                    loaded, content = number, np.frombuffer(inflated, np.uint8)
                # Shuffling stores every value's first byte, then every second byte, and so on.
                values = (
                    content.reshape(width, -1).T if self.shuffled else content.reshape(-1, width)
                )
                part.view(np.uint8).reshape(-1, width)[:] = values[first : first + len(part)]
        finally:
            os.close(file)
        return out


def vector_of(stored: Any) -> Vector:
    """From an HDF5 dataset or a zarr array."""
    if not isinstance(stored, h5py.Dataset):
        return SlicedVector(stored)
    return _from_bytes(stored) or SlicedVector(Hdf5Array(stored))


def _from_bytes(dataset: h5py.Dataset) -> FileVector | None:
    """None for a layout or a filter that only HDF5 can undo."""
    path, layout = Path(dataset.file.filename), dataset.id.get_create_plist()
    filters = [layout.get_filter(index)[0] for index in range(layout.get_nfilters())]
    if dataset.file.userblock_size or filters not in ([], [_DEFLATE], [_SHUFFLE, _DEFLATE]):
        return None
    if dataset.chunks is None:
        offset = dataset.id.get_offset()
        return FileVector.flat(path, dataset.dtype, len(dataset), offset) if offset else None
    (chunk,), chunks = dataset.chunks, list[Any]()
    dataset.id.chunk_iter(chunks.append)
    places = [(one.chunk_offset[0], one.filter_mask) for one in chunks]
    if places != [(start, 0) for start in range(0, len(dataset), chunk)]:
        return None
    offsets = [one.byte_offset for one in chunks]
    sizes = [one.size for one in chunks] if filters else None
    return FileVector(path, dataset.dtype, chunk, offsets, sizes, _SHUFFLE in filters)


def _pieces(
    starts: Ints, stops: Ints, chunk: int, out: np.ndarray
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each stretch within one chunk: that chunk, its start there, and its part of `out`."""
    apart = starts[1:] != stops[:-1]
    firsts, lasts = np.r_[starts[:1], starts[1:][apart]], np.r_[stops[:-1][apart], stops[-1:]]
    filled = 0
    for start, stop in zip(firsts.tolist(), lasts.tolist(), strict=True):
        while start < stop:
            number, first = divmod(start, chunk)
            length = min(stop - start, chunk - first)
            yield number, first, out[filled : filled + length]
            start, filled = start + length, filled + length
