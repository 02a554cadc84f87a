"""What a fine-tuned model's folder says of itself. Needs no torch."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from capsule.errors import InputError

RECORD = "training.json"
UNFINISHED = ".unfinished"  # beside where the model will be: the state that resumes its training


@dataclass(frozen=True)
class TrainingRecord:
    origin: str  # in words: from which weights, and on which cells
    losses: list[float]  # of each step
    validation_f1: list[float]  # after each epoch
    epoch: int  # the one that was kept, from 1
    seen: list[str]  # a hash of each donor whose label shaped it
    files: dict[str, str]  # the SHA-256 of each

    def write(self, folder: Path) -> None:
        (folder / RECORD).write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def read(cls, folder: Path) -> Self:
        try:
            return cls(**json.loads((folder / RECORD).read_bytes()))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{folder / RECORD} is damaged. Copy the model's folder again, or run the study "
                "that trained it."
            ) from error
