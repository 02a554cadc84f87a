"""Giving an atlas's cells the facts that a sample sheet holds."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from capsule.cohorts.matching import Match, find_match
from capsule.cohorts.sources import BARCODE, Source
from capsule.cohorts.text import donor_key, folded, from_codes, regrouped
from capsule.errors import InputError, listed
from capsule.evidence.facts import SheetFacts
from capsule.plans.sections import SheetPlan
from capsule.readers.sheets import read_sheet

_MOST_NAMED = 30


def with_sheet(
    source: Source,
    path: Path,
    plan: SheetPlan,
    used: Collection[str],
    *,
    donor: str | None,
    sample: str | None,
) -> Source:
    """`used` are the columns that the study reads. The sheet's replace any of the same name."""
    wanted = {folded(name) for name in (*used, plan.column) if name}
    sheet = read_sheet(path, lambda name: folded(name) in wanted, plan.tab)
    plan = plan.model_copy(update={"path": str(path)})
    keys = [name for name in (sample, donor) if name]
    match = find_match(source, sheet, plan, keys, sample)
    group = _groups(sheet[match.column], match)
    unlisted, unused = _leftovers(source, sheet, group, match, path)

    added, replaced = {}, []
    for name in sheet:
        if name == match.column and folded(name) == folded(match.matches):
            continue
        if (
            values := _one_a_group(sheet, name, group, match, folded(name) in wanted, path)
        ) is None:
            continue
        added[name] = from_codes(match.rows, [*values, ""])
        if (own := source.spelling(name)) is not None and folded(name) in wanted:
            before, after = (regrouped(x, folded) for x in (source.column(own, ""), added[name]))
            changed = before.to_numpy(object) != after.to_numpy(object)
            replaced += [name] * bool(changed[match.rows >= 0].any())
    kept = source.obs.drop(columns=list(filter(None, map(source.spelling, added))))
    facts = SheetFacts(
        file=path.name,
        column=match.column,
        matches=match.matches,
        replaced=replaced,
        unlisted=unlisted[:_MOST_NAMED],
        unused=unused[:_MOST_NAMED],
        unused_rows=len(unused),
    )
    obs = kept.assign(**{name: values.array for name, values in added.items()})
    return replace(source, obs=obs, sheet=facts, unlisted=np.flatnonzero(match.rows < 0))


def _groups(keys: pd.Series, match: Match) -> np.ndarray:
    """For each row, the first that has its key. Another spelling that no cell uses counts too."""
    texts = keys.tolist()
    first = {text: row for row, text in reversed(list(enumerate(texts)))}
    if match.matches != BARCODE:
        used = set(match.rows.tolist()) - {-1}
        loose = {donor_key(texts[row]): row for row in used}
        first = {
            t: row if row in used else loose.get(donor_key(t), row) for t, row in first.items()
        }
    return np.array([first[text] for text in texts])


def _leftovers(
    source: Source, sheet: pd.DataFrame, group: np.ndarray, match: Match, path: Path
) -> tuple[list[str], list[str]]:
    """What has no row, and the rows that name nothing. Both at once are taken for a slip."""
    filled = (sheet != "").sum(axis=1) > 1  # a note under the table has one cell
    idle = sheet[match.column][filled & ~np.isin(group, match.rows)]
    unused = [key for key in idle.unique() if key]
    if match.matches == BARCODE:
        if match.share < 1 and len(unused) > len(sheet) / 2:
            raise InputError(
                f"Most rows of {path}, such as {listed(unused, 3)}, name no cell of {source.name}. "
                "Check that the two belong together, and spell the ids alike."
            )
        return [], unused
    values = source.column(match.matches, "sheet.matches")[match.rows < 0]
    unlisted = sorted(set(values.unique()) - {""})
    if unlisted and unused:
        raise InputError(
            f"{path}: the column '{match.column}' has no row for the {match.matches} "
            f"{listed(unlisted, 5)} of {source.name}, and its {listed(unused, 5)} match nothing "
            "there. Correct the spelling. To leave a sample out, give it a row without a label."
        )
    return unlisted, unused


def _one_a_group(
    sheet: pd.DataFrame, name: str, group: np.ndarray, match: Match, needed: bool, path: Path
) -> list[str] | None:
    """Each row's value, filled in from the rows with its key. None if those disagree."""
    values = sheet[name]
    if len(np.unique(group)) == len(group):
        return list(values)
    given = values.mask((values == "") | ~np.isin(group, match.rows))
    if not (torn := given.map(folded, na_action="ignore").groupby(group).nunique() > 1).any():
        return list(given.groupby(group).transform("first").fillna(""))
    if needed and name != match.column:
        row = torn.idxmax()
        raise InputError(
            f"{path}: '{sheet[match.column][row]}' has more than one '{name}': "
            f"{listed(given[group == row].dropna().unique())}. Correct it, or set the sheet's "
            "'column' to one that tells those rows apart."
        )
    return None
