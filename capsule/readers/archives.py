"""Unpacking tar, zip and gzip files into the cache, with the archives inside them."""

import shutil
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from capsule.errors import InputError
from capsule.files import check_room
from capsule.progress import note
from capsule.readers.library import readable
from capsule.readers.names import is_beside_the_point, kind_of
from capsule.readers.prepared import prepared
from capsule.readers.streams import open_bytes

DEEPEST, MOST_MEMBERS = 4, 200_000


def unpacked(archive: Path) -> Path:
    """A folder of the members that may hold counts. An inner archive becomes a folder."""

    def build(folder: Path) -> None:
        note(f"Unpacking {archive}, once, into {folder}")
        _unpack(archive, folder, str(archive), 1, iter(range(MOST_MEMBERS)))

    return prepared(f"members of {archive.name}", [archive], build)


def _unpack(archive: Path, folder: Path, origin: str, depth: int, allowed: Iterator[int]) -> None:
    inner = []
    with readable(origin):
        for name, size, content in _members(archive):
            if depth > DEEPEST or next(allowed, None) is None:
                raise InputError(
                    f"{origin} has archives more than {DEEPEST} deep, or over {MOST_MEMBERS:,} "
                    "members. Unpack it yourself, and name the folder."
                )
            member = PurePosixPath(name)
            if member.is_absolute() or ".." in member.parts:
                raise InputError(
                    f"{origin} has the member '{name}', which points outside the archive. Nothing "
                    "was unpacked. Get the archive from a source that you trust."
                )
            in_zarr = "zarr" in map(kind_of, (*member.parts, archive.stem))
            wanted = kind_of(member.name) and not any(map(is_beside_the_point, member.parts))
            if not (in_zarr or wanted):
                continue
            target = folder.joinpath(*member.parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            check_room(folder, size, f"Unpacking {origin}", "CAPSULE_CACHE")
            with target.open("wb") as stream:
                shutil.copyfileobj(content, stream, 1 << 20)
            if kind_of(member.name) == "archive":
                inner.append(target)
    for path in dict.fromkeys(inner):
        # The folder takes the archive's name, so that a library is named as its file is.
        moved = path.rename(path.with_name(f".{path.name}"))
        path.mkdir()
        _unpack(moved, path, f"{origin}/{path.relative_to(folder)}", depth + 1, allowed)
        moved.unlink()


def _members(archive: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """Files only. A tar's link gives the member that it names, and never a file outside."""
    name = archive.name.lower()
    if name.endswith(".zip"):
        with zipfile.ZipFile(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    with zipped.open(entry) as content:
                        yield entry.filename, entry.file_size, content
    elif name.endswith(".gz") and not name.endswith(".tar.gz"):
        with open_bytes(archive) as content:
            yield archive.stem.lstrip("."), archive.stat().st_size, content
    else:
        with tarfile.open(archive) as tar:
            for member in tar:
                wanted = member.isfile() or kind_of(member.name)
                if wanted and (extracted := tar.extractfile(member)) is not None:
                    yield member.name, member.size, extracted
            # tarfile takes a cut between two members for the end, which is a block of zeros.
            assert tar.fileobj
            tar.fileobj.seek(tar.offset)
            if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise EOFError("the archive ends early")
            while tar.fileobj.read(1 << 20):  # reaches a compressed archive's checksum
                pass
