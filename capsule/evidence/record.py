"""The base of every JSON file in a run folder, and the error for any file that cannot be read."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict

from capsule.errors import DamagedError


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # zip, zlib, NumPy and pydantic share no narrower base class
        raise DamagedError(path) from error


def numbered_files(folder: Path, name_of: Callable[[int], str]) -> Iterator[Path]:
    """From number 0, up to the first that is absent."""
    return takewhile(Path.exists, (folder / name_of(number) for number in count()))


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RunFile(Record):
    FILE: ClassVar[str]

    def as_text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def write(self, folder: Path) -> None:
        path = folder / self.FILE
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.as_text(), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        with reading(folder / cls.FILE):
            return cls.model_validate_json((folder / cls.FILE).read_bytes())
