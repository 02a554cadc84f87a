"""Adjusting for several tests."""

from collections.abc import Sequence


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's step-down adjustment. An undefined p stays so, and still counts as a test.

    >>> holm([0.01, None, 0.25])
    [0.03, None, 0.5]
    """
    adjusted: list[float | None] = [None] * len(p_values)
    defined = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    highest = 0.0
    for rank, (p, index) in enumerate(defined):
        adjusted[index] = highest = max(highest, min(1.0, p * (len(p_values) - rank)))
    return adjusted
