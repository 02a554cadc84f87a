"""How numbers are written, in the report and on the terminal."""

from collections.abc import Sequence

UNDEFINED = "undefined"
MOST_NAMED = 3  # in one sentence; more are counted


def number(value: float | None, *, signed: bool = False) -> str:
    if value is None:
        return UNDEFINED
    return f"{value:{'+' if signed else ''}z.3f}".replace("-", "−")


def signed(value: float | None) -> str:
    return number(value, signed=True)


def interval(bounds: Sequence[float] | None, *, signed: bool = False) -> str:
    if bounds is None:
        return UNDEFINED
    return " to ".join(number(bound, signed=signed) for bound in bounds)


def p_value(value: float | None) -> str:
    return "< 0.001" if value is not None and value < 0.001 else number(value)


def percent(share: float) -> str:
    return "> 99%" if share > 0.99 else "< 1%" if share < 0.01 else f"{share:.0%}"


def exact_percent(share: float) -> str:
    return f"{100 * share:g}%"


def some(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_bytes(size: float) -> str:
    unit, scale = next(
        (pair for pair in (("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3)
    )
    return f"{size / scale:,.{int(size < 100 * scale)}f} {unit}"


def duration(seconds: float) -> str:
    units = (("days", 86_400), ("h", 3_600), ("min", 60))
    unit, scale = next((pair for pair in units if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(1, seconds / scale):,.0f} {unit}"


def joined(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def named_or_counted(names: Sequence[str], noun: str) -> str:
    return joined(names) if len(names) <= MOST_NAMED else some(len(names), noun)


def p_equals(value: float | None) -> str:
    shown = p_value(value)
    return (f"p {shown}" if shown.startswith("<") else f"p = {shown}").replace(" ", "\N{NBSP}")
