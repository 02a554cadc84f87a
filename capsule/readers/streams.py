"""Opening a file that may be gzipped."""

import csv
import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, BinaryIO, cast

from isal.igzip import IGzipFile

from capsule.errors import InputError
from capsule.readers.library import readable


def open_bytes(path: Path) -> BinaryIO:
    return (
        cast(BinaryIO, IGzipFile(path, "rb")) if path.suffix.lower() == ".gz" else path.open("rb")
    )


@contextmanager
def text_of(path: Path) -> Iterator[IO[str]]:
    with readable(path), io.TextIOWrapper(open_bytes(path), encoding="utf-8-sig") as text:
        try:
            yield text
        except (UnicodeDecodeError, csv.Error) as error:
            raise InputError(f"{path} is not a UTF-8 table. Save it as 'CSV UTF-8'.") from error
