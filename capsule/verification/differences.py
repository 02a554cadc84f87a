"""Naming the values in which a stated file differs from what the evidence gives."""

import csv
import json
from collections.abc import Iterable, Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from capsule.evidence.record import reading
from capsule.evidence.tables import Row

TOLERANCE = 1e-9  # absolute; other processors and library versions round differently
_KEYS = ("analysis", "arm", "fold", "donor", "stratum", "gene")
_MOST_A_FILE = 8
_LONGEST_VALUE = 200


class Absent:
    def __repr__(self) -> str:
        return "absent"


class Difference(NamedTuple):
    key: str
    stated: str
    derived: str


def differences(stated: object, derived: object, key: str = "") -> Iterator[Difference]:
    """Between two values as JSON holds them."""
    if isinstance(stated, dict) and isinstance(derived, dict):
        for name in derived | stated:
            first, second = stated.get(name, Absent()), derived.get(name, Absent())
            yield from differences(first, second, f"{key}.{name}".lstrip("."))
    elif isinstance(stated, list) and isinstance(derived, list):
        for index, (first, second) in enumerate(zip_longest(stated, derived, fillvalue=Absent())):
            name = str(index)
            if isinstance(second, dict) and "outcome" in second:
                name = f"{second['id']}, {second['arm']}"
            yield from differences(first, second, f"{key}[{name}]")
    elif not _same(stated, derived):
        yield Difference(key, _shown(stated), _shown(derived))


def _same(stated: object, derived: object) -> bool:
    if isinstance(derived, float) and type(stated) in (int, float):
        return derived - TOLERANCE <= stated <= derived + TOLERANCE  # type: ignore[operator]
    return type(stated) is type(derived) and stated == derived


def _shown(value: object) -> str:
    text = repr(value) if isinstance(value, Absent) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def read_json(path: Path) -> object:
    with reading(path):
        return json.loads(path.read_bytes())


def table_differences(path: Path, rows: Iterable[Row]) -> Iterator[str]:
    """Stops at a row that is missing or added, since every later one would differ too."""
    rows = iter(rows)
    header = next(rows)
    key = header.index("donor" if "donor" in header else "gene")
    with reading(path), path.open(encoding="utf-8", newline="") as stream:
        stated = csv.reader(stream)
        if tuple(next(stated, ())) != header:
            yield f"the header is not {','.join(header)}"
            return
        for line, (theirs, ours) in enumerate(zip_longest(stated, rows, fillvalue=()), 2):
            if tuple(theirs) == ours:
                continue
            if len(theirs) != len(ours) or theirs[key] != ours[key]:
                found, expected = (_shown(",".join(row)) for row in (theirs, ours))
                yield f"line {line} is {found}; the evidence gives {expected}"
                return
            whose = ", ".join(f"{c} {v}" for c, v in zip(header, ours, strict=True) if c in _KEYS)
            for column, found, expected in zip(header, theirs, ours, strict=True):
                if found != expected:
                    values = f"{_shown(found)}; the evidence gives {_shown(expected)}"
                    yield f"line {line} ({whose}): {column} is {values}"


def first_few(file: str, lines: Iterable[str]) -> list[str]:
    found = [f"{file}: {line}" for line in islice(lines, _MOST_A_FILE + 1)]
    return [*found[:_MOST_A_FILE], f"{file}: and more"] if len(found) > _MOST_A_FILE else found
