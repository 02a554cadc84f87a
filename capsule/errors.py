"""The kinds of failure that are not bugs."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


class InputError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""


class UnavailableError(InputError):
    """Weights or data that cannot be had. A study goes on without them and says so."""


class SeveralErrors(InputError):
    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("\n  ".join([f"{len(problems)} problems.", *problems]))
        self.problems = list(problems)


class Problems(list[str]):
    """Gathers faults in the input, so that a user can mend them all at once."""

    @contextmanager
    def noted(self) -> Iterator[None]:
        """An `InputError` ends the block and nothing else."""
        try:
            yield
        except InputError as error:
            found = error.problems if isinstance(error, SeveralErrors) else [str(error)]
            self.extend(problem for problem in found if problem not in self)

    def raise_any(self) -> None:
        if self:
            raise SeveralErrors(self) if self[1:] else InputError(self[0])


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
