"""The two kinds of failure that are not bugs."""

from collections.abc import Iterable


class InputError(Exception):
    """Something that the user can mend. The message names the cause and the remedy."""


class UnavailableError(InputError):
    """Weights or data that cannot be had. A study goes on without them and says so."""


def listed(values: Iterable[object], limit: int = 12) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(str(value)) for value in values]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return (", ".join(quoted[:limit]) or "none") + rest
