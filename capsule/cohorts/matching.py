"""Finding which column of a sample sheet names the libraries, donors or cells of an atlas."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from capsule.arrays import Ints
from capsule.cohorts.sources import BARCODE, LIBRARY, PREFIX, Source
from capsule.cohorts.text import as_groups, donor_key, folded, regrouped
from capsule.errors import InputError, listed
from capsule.plans.sections import SheetPlan
from capsule.readers.names import own_part

_LIKE_AN_ID = re.compile(
    "sample|library|donor|patient|subject|individual|ident|gsm|accession|run|channel|lane|id$"
)
_MOST_LOOSE = 100_000  # more values than this are cells, whose ids nobody types


@dataclass(frozen=True, eq=False)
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
    own = [name for name in (*keys, LIBRARY) if source.has(name)]
    namesakes = [name for name in sheet if source.has(name) and _LIKE_AN_ID.search(folded(name))]
    ours = (
        [plan.matches] if plan.matches else list(dict.fromkeys([*own, *namesakes, BARCODE, PREFIX]))
    )

    def readings(columns: Sequence[str]) -> list[Match]:
        every = (
            _readings(source, name, sheet[columns], sample, bool(plan.column)) for name in ours
        )
        return [one for some in every for one in some if one.share > 0]

    if plan.column:
        found = readings([names[folded(plan.column)]])
    else:
        rows = sheet[(sheet != "").sum(axis=1) > 1].drop_duplicates()
        distinct = [name for name in sheet if rows[name][rows[name] != ""].is_unique]
        distinct += [name for name in sheet if folded(name) in map(folded, own)]
        repeating = [name for name in sheet if name not in distinct]
        # A sample may have a row for each of its runs. Repeated numbers are measures, not ids.
        found = readings(list(dict.fromkeys(distinct))) or readings(
            [name for name in repeating if name in namesakes or not _are_numbers(rows[name])]
        )
    if not found:
        examples = source.column(ours[0], "sheet.matches").cat.categories
        raise InputError(
            f"No column of {plan.path} names the {listed(ours)} of {source.name}. The first of "
            f"those has values such as {listed(examples, 3)}. Give the sheet a column of them, "
            "with one row for each, or set the sheet's 'column' and 'matches' (in init, "
            "--sheet-column and --sheet-matches)."
        )
    most = max(one.share for one in found)
    found = [one for one in found if one.share > most / 2]
    whole = [one for one in found if one.whole]
    named = [
        one for one in whole if one.matches in keys and folded(one.column) == folded(one.matches)
    ]
    found = (
        [one for one in whole if one in named or not _are_numbers(sheet[one.column])]
        if named
        else whole or found
    )
    # The finest key tells most: a row for each library, before the first row of its donor.
    best = max(found, key=lambda one: len(np.unique(one.rows[one.rows >= 0])))
    for other in found:
        both = (best.rows >= 0) & (other.rows >= 0)
        keys_there = sheet[other.column].to_numpy()
        if other.matches != BARCODE:
            keys_there = regrouped(as_groups(sheet[other.column]), donor_key).cat.codes.to_numpy()
        if (keys_there[best.rows[both]] != keys_there[other.rows[both]]).any():
            raise InputError(
                f"{plan.path} fits {source.name} in two ways that disagree: its '{best.column}' to "
                f"'{best.matches}', and its '{other.column}' to '{other.matches}'. Correct it, or "
                "set the sheet's 'column' and 'matches' (in init, --sheet-column and "
                "--sheet-matches) to the right pair."
            )
    return best


def _are_numbers(values: pd.Series) -> bool:
    return bool(values.drop_duplicates().str.fullmatch(r"[\d.,]*").all())


def _readings(
    source: Source, name: str, sheet: pd.DataFrame, sample: str | None, asked: bool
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
        texts = sheet[column].drop_duplicates()
        first = {text: row for row, text in texts.items() if text}
        rows = _rows_of(values, first)
        whole = (rows >= 0).mean() > 0.5
        partly = name == LIBRARY and derived and (rows < 0).any() and len(first) < _MOST_LOOSE
        # Any name may hold a 1, and many a 'PD', so neither says which library is meant.
        if partly and (asked or not _are_numbers(texts) or texts.str.fullmatch(r"(\d{3,})?").all()):
            within = np.where(rows < 0, _rows_within(values, first), rows)
            apart = len(set(within[within >= 0])) == (within >= 0).sum()
            if asked or apart or sheet[column][sheet[column] != ""].is_unique:
                rows = within
        yield Match(column, name, rows[codes], whole or not partly)


def _rows_of(values: list[str], first: Mapping[str, int]) -> Ints:
    """As typed, or else whatever the case and leading zeros, which a spreadsheet drops."""
    if max(len(values), len(first)) > _MOST_LOOSE:
        return np.array([first.get(value, -1) for value in values])
    spare, loose = first.keys() - set(values), dict[str, int]()
    for text in sorted(spare, key=first.__getitem__):
        loose.setdefault(donor_key(text), first[text])
    return np.array([first.get(value, loose.get(donor_key(value), -1)) for value in values])


def _rows_within(libraries: list[str], first: Mapping[str, int]) -> Ints:
    """`GSM1_A10` takes the row of `GSM1`, of `A10` or of its file's name: the longest that fits."""
    words = {text: _words(text) for text in first}
    ends_of_paths = Counter(parts[-1] for parts in words.values())
    row_of: dict[str, int] = {}
    for text, parts in words.items():
        row_of.setdefault(_joined(sum(parts, ())), first[text])
        if ends_of_paths[parts[-1]] == 1:  # a path from another machine
            row_of.setdefault(_joined(parts[-1]), first[text])
    rows = []
    for own in (sum(_words(library), ()) for library in libraries):
        ends = combinations_with_replacement(range(len(own)), 2)
        runs = {run for start, last in ends if _joined(run := own[start : last + 1]) in row_of}
        longest = [run for run in runs if len(run) == max(map(len, runs))]
        rows.append(row_of[_joined(longest[0])] if len(longest) == 1 else -1)
    return np.array(rows)


def _joined(words: tuple[str, ...]) -> str:
    """`PD_1` is `PD1`, but `PD1_1` is not `PD11`."""
    return re.sub(r"(?<=\D) (?=\d)", "", " ".join(words))


def _words(name: str) -> list[tuple[str, ...]]:
    """Of each part of a path that says anything."""
    parts = (re.findall(r"[^\W_]+", donor_key(own_part(p))) for p in re.split(r"[/\\]", name))
    return [tuple(words) for words in parts if words] or [()]
