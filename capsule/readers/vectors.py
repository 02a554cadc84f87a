"""Long one-dimensional arrays on disk, read in many short ranges.

No file stays open, so a cohort may have thousands, and any number of threads may read at once.
"""

import os
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
from isal import isal_zlib

from capsule.arrays import Ints

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_LONGEST_READ = 1 << 24  # values
# Threads that each make thousands of short calls would mostly hand Python's lock back and forth.
_SHORT_READS = threading.Lock()


class Vector(Protocol):
    def take(self, starts: Ints, stops: Ints) -> np.ndarray:
        """The ranges, end to end."""


def open_hdf5(path: Path) -> h5py.File:
    # Without locking, since HDF5's locks fail on many network file systems.
    try:
        return h5py.File(path, "r", locking=False)
    except OSError as error:
        if "locking" not in str(error):
            raise
        return h5py.File(path, "r")  # this process has it open with locks, as a backed AnnData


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
        _fill(out, starts, stops, chunk, lambda n: self.array[n * chunk : (n + 1) * chunk])
        return out


@dataclass(frozen=True)
class FileVector:
    """Straight from the file's bytes, where HDF5 would hold a lock and inflate on one core."""

    file: Path
    dtype: np.dtype[Any]
    chunk: int
    offsets: Ints  # of each chunk in the file
    deflated: Ints | None = None  # each chunk's size
    shuffled: bool = False

    @classmethod
    def flat(cls, file: Path, dtype: Any, size: int, offset: int = 0) -> "FileVector":
        width = np.dtype(dtype).itemsize
        offsets = np.arange(offset, offset + size * width, _LONGEST_READ * width)
        return cls(file, np.dtype(dtype), _LONGEST_READ, offsets)

    def take(self, starts: Ints, stops: Ints) -> np.ndarray:
        out = np.empty((stops - starts).sum(), self.dtype)
        file = os.open(self.file, os.O_RDONLY)
        try:
            (self._copy if self.deflated is None else self._inflate)(file, starts, stops, out)
        finally:
            os.close(file)
        return out

    def _copy(self, file: int, starts: Ints, stops: Ints, out: np.ndarray) -> None:
        numbers, firsts, lengths = _pieces(starts, stops, self.chunk)
        places, sizes = self.offsets[numbers] + firsts * out.itemsize, lengths * out.itemsize
        spans, room, filled = (
            list(zip(places.tolist(), sizes.tolist(), strict=True)),
            out.view("u1").data,
            0,
        )
        with _SHORT_READS:
            _announce(file, spans)
            for place, size in spans:
                if os.preadv(file, [room[filled : filled + size]], place) < size:
                    raise EOFError("the file ends early")
                filled += size

    def _inflate(self, file: int, starts: Ints, stops: Ints, out: np.ndarray) -> None:
        assert self.deflated is not None
        numbers, width = np.unique(_pieces(starts, stops, self.chunk)[0]), out.itemsize
        places = zip(self.offsets[numbers].tolist(), self.deflated[numbers].tolist(), strict=True)
        spans = dict(zip(numbers.tolist(), places, strict=True))
        _announce(file, list(spans.values()))

        def load(number: int) -> np.ndarray:
            place, size = spans[number]
            content = isal_zlib.decompress(os.pread(file, size, place), bufsize=self.chunk * width)
            values = np.frombuffer(content, "u1")
            # Shuffling stores every value's first byte, then every second byte, and so on.
            return values.reshape(width, -1).T if self.shuffled else values.reshape(-1, width)

        _fill(out.view("u1").reshape(-1, width), starts, stops, self.chunk, load)


def _announce(file: int, spans: list[tuple[int, int]]) -> None:
    """The disk then works on all of them at once, and reads no further ahead."""
    if sys.platform == "linux":
        for place, size in spans:
            os.posix_fadvise(file, place, size, os.POSIX_FADV_WILLNEED)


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
    (chunk,), numbers = dataset.chunks, list[int]()
    dataset.id.chunk_iter(lambda about: numbers.extend(about[0] + about[1:]))
    firsts, skipped_filters, offsets, sizes = np.array(numbers, np.int64).reshape(-1, 4).T
    if skipped_filters.any() or not np.array_equal(firsts, np.arange(0, len(dataset), chunk)):
        return None
    deflated = sizes if filters else None
    return FileVector(path, dataset.dtype, chunk, offsets, deflated, _SHUFFLE in filters)


def _pieces(starts: Ints, stops: Ints, chunk: int) -> tuple[Ints, Ints, Ints]:
    """The ranges, joined where they touch and cut at chunks: each one's chunk, start and length."""
    starts, stops = starts[stops > starts], stops[stops > starts]
    apart = starts[1:] != stops[:-1]
    starts, stops = np.r_[starts[:1], starts[1:][apart]], np.r_[stops[:-1][apart], stops[-1:]]
    counts = (stops - 1) // chunk - starts // chunk + 1
    numbers = (starts // chunk - counts.cumsum() + counts).repeat(counts) + np.arange(counts.sum())
    firsts, ends = (
        (edges.repeat(counts) - numbers * chunk).clip(0, chunk) for edges in (starts, stops)
    )
    return numbers, firsts, ends - firsts


def _fill(
    out: np.ndarray, starts: Ints, stops: Ints, chunk: int, load: Callable[[int], np.ndarray]
) -> None:
    loaded, values, filled = -1, out, 0
    for number, first, length in np.column_stack(_pieces(starts, stops, chunk)).tolist():
        if number != loaded:
            loaded, values = number, load(number)
        out[filled : filled + length] = values[first : first + length]
        filled += length
