"""The kinds of failure that are not bugs."""

from collections.abc import Iterable, Sequence
from pathlib import Path


class InputError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""


class UnavailableError(InputError):
    """Weights or data that cannot be had. A study goes on without them and says so."""


class DamagedError(InputError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is missing or damaged. Name a whole folder from 'capsule run'.")
        self.path = path


class MismatchError(Exception):
    """A run folder does not hold what it states. Each mismatch names its file."""

    def __init__(self, folder: Path | str, mismatches: Sequence[str]) -> None:
        super().__init__("\n  ".join([f"{folder} does not verify:", *mismatches]))
        self.mismatches = list(mismatches)


def listed(values: Iterable[object], limit: int = 12) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return (", ".join(quoted[:limit]) or "none") + rest
