"""Finding which column of a sample sheet names the libraries, donors or cells of an atlas."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from capsule.arrays import Ints
from capsule.cohorts.sources import BARCODE, LIBRARY, PREFIX, Source
from capsule.cohorts.text import donor_key, folded
from capsule.errors import InputError, listed
from capsule.plans.sections import SheetPlan
from capsule.readers.names import own_part

_MOST_LOOSE = 100_000  # more values than this are cells, whose ids nobody types


@dataclass(frozen=True)
class Match:
    column: str  # of the sheet
    matches: str  # of the atlas
    rows: Ints  # each cell's first row in the sheet, or -1
    whole: bool = True  # and not by a part of a library's name

    @property
    def share(self) -> float:
        return float((self.rows >= 0).mean())


def find_match(
    source: Source, sheet: pd.DataFrame, plan: SheetPlan, keys: Sequence[str], sample: str | None
) -> Match:
    """`keys` are the plan's columns of samples and donors. Two readings that differ are refused."""
    names = {folded(name): name for name in sheet}
    if plan.column and folded(plan.column) not in names:
        raise InputError(
            f"{plan.path} has no column '{plan.column}'. Set the sheet's 'column' to one of: "
            f"{listed(sheet, 60)}."
        )
    in_both = [name for name in (*keys, LIBRARY) if source.has(name) and folded(name) in names]
    if plan.column:
        theirs = [names[folded(plan.column)]]
    else:
        distinct = sheet[(sheet != "").sum(axis=1) > 1].drop_duplicates()
        theirs = [name for name in sheet if distinct[name][distinct[name] != ""].is_unique]
        theirs += [names[folded(name)] for name in in_both if names[folded(name)] not in theirs]
    namesakes = [name for name in theirs if source.has(name)]
    ours = [*(name for name in keys if source.has(name)), *namesakes, LIBRARY, BARCODE, PREFIX]
    ours = [plan.matches] if plan.matches else list(dict.fromkeys(ours))

    found = [one for name in ours for one in _readings(source, name, sheet[theirs], sample)]
    found = [one for one in found if one.share > 0]
    if not found:
        examples = source.column(ours[0], "sheet.matches").cat.categories
        raise InputError(
            f"No column of {plan.path} names the {listed(ours)} of {source.name}. The first of "
            f"those has values such as {listed(examples, 3)}. Give the sheet a column of them, "
            "with one row for each, or set the sheet's 'column' and 'matches'."
        )
    most = max(one.share for one in found)
    found = [one for one in found if one.share > most / 2]
    whole = [one for one in found if one.whole]
    found = [one for one in whole if folded(one.column) == folded(one.matches)] or whole or found
    # The finest key tells most: a row for each library, before the first row of its donor.
    best = max(found, key=lambda one: (len(np.unique(one.rows[one.rows >= 0])), one.share))
    for other in found:
        both = (best.rows >= 0) & (other.rows >= 0)
        keys_there = sheet[other.column].map(donor_key).to_numpy()
        if (keys_there[best.rows[both]] != keys_there[other.rows[both]]).any():
            raise InputError(
                f"{plan.path} fits {source.name} in two ways that disagree: its '{best.column}' to "
                f"'{best.matches}', and its '{other.column}' to '{other.matches}'. Correct it, or "
                "set the sheet's 'column' and 'matches' to the right pair."
            )
    return best


def _readings(
    source: Source, name: str, sheet: pd.DataFrame, sample: str | None
) -> Iterator[Match]:
    derived = source.spelling(name) is None
    if name == BARCODE and derived:
        ids = source.cell_ids(sample if sample and source.has(sample) else None)
        for spelled in (index for index in map(pd.Index, ids) if index.is_unique):
            for column in sheet:
                rows, cells = np.full(len(spelled), -1), spelled.get_indexer(sheet[column])
                rows[cells[cells >= 0][::-1]] = np.flatnonzero(cells >= 0)[::-1]
                yield Match(column, name, rows)
        return
    groups = source.column(name, "sheet.matches").cat
    values, codes = groups.categories.tolist(), groups.codes.to_numpy()
    for column in sheet:
        texts = sheet[column].tolist()
        rows = _rows_of(values, texts)
        yield Match(column, name, rows[codes])
        if name == LIBRARY and derived and (rows < 0).any() and len(texts) < _MOST_LOOSE:
            rows = np.where(rows < 0, _rows_within(values, texts), rows)
            yield Match(column, name, rows[codes], whole=False)


def _rows_of(values: list[str], texts: list[str]) -> Ints:
    """As typed, or else whatever the case and leading zeros, which a spreadsheet drops."""
    first = {text: row for row, text in reversed(list(enumerate(texts))) if text}
    if max(len(values), len(first)) > _MOST_LOOSE:
        return np.array([first.get(value, -1) for value in values])
    spare, loose = first.keys() - set(values), dict[str, int]()
    for text in sorted(spare, key=first.__getitem__):
        loose.setdefault(donor_key(text), first[text])
    return np.array([first.get(value, loose.get(donor_key(value), -1)) for value in values])


def _rows_within(libraries: list[str], texts: list[str]) -> Ints:
    """`GSM1_A10` takes the row of `GSM1`, of `A10` or of its file's name: the longest that fits."""
    ends_of_paths = Counter(_words(text)[-1] for text in set(texts))
    first: dict[tuple[str, ...], int] = {}
    for row, parts in enumerate(map(_words, texts)):
        first.setdefault(sum(parts, ()), row)
        if ends_of_paths[parts[-1]] == 1:  # a path from another machine
            first.setdefault(parts[-1], row)
    rows = []
    for words in (sum(_words(library), ()) for library in libraries):
        ends = combinations_with_replacement(range(len(words)), 2)
        runs = {run for start, last in ends if (run := words[start : last + 1]) in first}
        longest = [run for run in runs if len(run) == max(map(len, runs))]
        rows.append(first[longest[0]] if len(longest) == 1 else -1)
    return np.array(rows)


def _words(name: str) -> list[tuple[str, ...]]:
    """Of each part of a path that says anything."""
    parts = (re.findall(r"[^\W_]+", donor_key(own_part(p))) for p in re.split(r"[/\\]", name))
    return [tuple(words) for words in parts if words] or [()]
