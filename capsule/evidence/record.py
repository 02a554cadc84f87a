"""The base of every JSON file in a run folder."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from capsule.errors import InputError


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class RunFile(Record):
    FILE: ClassVar[str]

    def write(self, folder: Path) -> None:
        path = folder / self.FILE
        path.parent.mkdir(exist_ok=True)
        path.write_text(self.model_dump_json(indent=2) + "\n", encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls.model_validate_json((folder / cls.FILE).read_bytes())
        except (OSError, ValidationError) as error:
            raise InputError(
                f"{folder / cls.FILE} is missing or damaged. Name a folder from 'capsule run'."
            ) from error
