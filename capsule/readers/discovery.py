"""Finding the libraries in files, folders and archives, and naming each."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

import h5py
import pandas as pd

from capsule.errors import InputError, Problems, listed
from capsule.readers.annotated import read_annotated
from capsule.readers.archives import MOST_MEMBERS, unpacked
from capsule.readers.library import Library, Wanted, readable
from capsule.readers.lists import ListFinder
from capsule.readers.market import read_market
from capsule.readers.names import (
    Kind,
    is_beside_the_point,
    is_no_matrix,
    is_unfiltered,
    kind_of,
    own_part,
)
from capsule.readers.tenx import matrix_groups, read_tenx
from capsule.readers.vectors import open_hdf5

MOST_LIBRARIES, MOST_CELLS, _DEEPEST = 10_000, 50_000_000, 16
_LISTS: tuple[Kind, Kind] = ("features", "barcodes")


@dataclass(frozen=True)
class _File:
    path: Path
    origin: Path  # as the user would find it, with an archive taken for a folder
    kind: Kind

    @property
    def trail(self) -> tuple[str, ...]:
        """Equal for two forms of one library, such as Cell Ranger's `.h5` and its folder."""
        parts = [own_part(part) for part in Path(os.path.normpath(self.origin.absolute())).parts]
        return tuple(part for at, part in enumerate(parts) if part and part != parts[at - 1])


def open_libraries(paths: Sequence[Path], wanted: Wanted = None) -> list[Library]:
    """In the order of their names. Every file that cannot be read is reported."""
    # A pattern also catches what lies beside the counts.
    wanted_paths = [path for path in paths if not (paths[1:] and is_no_matrix(path))]
    files = [file for path in wanted_paths for file in _files_at(path)]
    finder = ListFinder([file.path for file in files if file.kind == "features"])
    chosen = _one_form_each([file for file in files if file.kind in ("zarr", "hdf5", "matrix")])
    if not 0 < len(chosen) <= MOST_LIBRARIES:
        raise InputError(
            f"{listed(paths, 3)} holds {len(chosen):,} matrices of counts. Name from 1 to "
            f"{MOST_LIBRARIES:,} .h5ad, .zarr, 10x .h5 or .mtx files, or folders or "
            "archives of them. A file's ending tells its format."
        )
    libraries: list[Library] = []
    problems, tables, cells = Problems(), list[pd.DataFrame](), 0
    for name, file in sorted(zip(_names(chosen), chosen, strict=True), key=lambda pair: pair[0]):
        with problems.noted(), readable(file.origin):
            library = _read(file, finder, wanted)
            shared = {k: (m, _shared(var, tables)) for k, (m, var) in library.matrices.items()}
            libraries.append(replace(library, name=name, matrices=shared))
            cells += len(library.obs)
        if cells > MOST_CELLS:
            raise InputError(
                f"{listed(paths, 3)} holds over {MOST_CELLS:,} barcodes, which is the limit. Name "
                "the filtered matrices in place of the raw ones."
            )
    problems.raise_any()
    return libraries


def _files_at(path: Path) -> Iterator[_File]:
    if not path.exists():
        raise InputError(f"{path} does not exist. Name a file or a folder of raw counts.")
    if path.is_file() and kind_of(path.name) not in ("archive", "matrix", "features", "barcodes"):
        if kind_of(path.name) is None and not h5py.is_hdf5(path):
            raise InputError(
                f"{path} is none of .h5ad, .zarr, 10x .h5, .mtx or an archive of those. For "
                "another format, read it and save it with anndata's write_h5ad."
            )
        yield _File(path, path, "hdf5")
        return
    for count, file in enumerate(_walk(path, path, ())):
        if count > MOST_MEMBERS:
            raise InputError(f"{path} holds over {MOST_MEMBERS:,} files. Name a narrower folder.")
        if file.kind != "hdf5" or _holds_counts(file):
            yield file


def _walk(path: Path, origin: Path, above: tuple[Path, ...]) -> Iterator[_File]:
    kind = kind_of(path.name)
    if not path.is_dir():
        if kind == "archive":
            yield from _walk(unpacked(path), origin, above)
        elif kind:
            yield _File(path, origin, kind)
    elif any((path / name).exists() for name in ("zarr.json", ".zgroup")):
        yield _File(path, origin, "zarr")
    elif len(above) > _DEEPEST:
        raise InputError(f"{origin} is over {_DEEPEST} folders deep. Name a narrower folder.")
    elif (real := path.resolve()) not in above:  # a link may lead back up
        for child in sorted(path.iterdir()):
            pooled = child.name == "multi" and (path / "per_sample_outs").is_dir()
            if not (is_beside_the_point(child.name) or pooled):
                yield from _walk(child, origin / child.name, (*above, real))


def _holds_counts(file: _File) -> bool:
    with suppress(OSError), open_hdf5(file.path) as stored:
        embeddings = "uns/capsule/dimensions" in stored
        return not embeddings and bool("obs" in stored or matrix_groups(stored))
    return True  # so that reading it reports the damage


def _one_form_each(files: list[_File]) -> list[_File]:
    """The filtered matrix before the raw one, and then the form that is quickest to read."""
    forms = defaultdict(list)
    for file in {file.origin.absolute(): file for file in files}.values():
        forms[file.trail].append(file)

    def preference(file: _File) -> tuple[int, bool, bool]:
        raw = sum(map(is_unfiltered, file.origin.parts))
        return raw, file.kind == "matrix", file.path.suffix == ".gz"

    chosen = []
    for same in forms.values():
        first, *others = sorted(same, key=preference)
        for other in others:
            annotated = any(f.kind == "zarr" or f.path.suffix == ".h5ad" for f in (first, other))
            copy = other.path.name == first.path.name and other.origin != other.path
            if annotated or (preference(other) == preference(first) and not copy):
                raise InputError(
                    f"{first.origin} and {other.origin} look like two forms of one library. Name "
                    "one of them, or rename one if they hold different cells."
                )
        chosen.append(first)
    return chosen


def _names(files: list[_File]) -> list[str]:
    """What is left of each trail after the part that all of them share."""
    trails = [file.trail for file in files]
    shared = len(
        list(
            takewhile(
                lambda parts: len(set(parts)) == 1, zip(*(t[:-1] for t in trails), strict=False)
            )
        )
    )
    return ["/".join(trail[shared:]) for trail in trails]


def _read(file: _File, finder: ListFinder, wanted: Wanted) -> Library:
    origin = str(file.origin)
    if file.kind == "matrix":
        lists = (finder.find(file.path, file.origin, kind) for kind in _LISTS)
        return read_market(file.path, next(lists), next(lists), origin)
    if file.kind == "hdf5":
        with open_hdf5(file.path) as stored:
            if "obs" not in stored and matrix_groups(stored):
                return read_tenx(file.path, origin)
    return read_annotated(file.path, origin, wanted)


def _shared(var: pd.DataFrame, tables: list[pd.DataFrame]) -> pd.DataFrame:
    """One copy of a table of genes, however many libraries have it."""
    for known in tables:
        if known is var or known.equals(var):
            return known
    tables[:] = [var, *tables[:3]]
    return var
