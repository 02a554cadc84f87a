"""A column of `obs` as a fact about each donor: a number, or shares of groups."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capsule.cohorts.sources import Source
from capsule.cohorts.text import folded
from capsule.errors import InputError, listed

MOST_GROUPS = 500
_MOST_CODES = 12
_MISSING = {
    *("", "?", "-", ".", "na", "n/a", "nan", "none", "null", "unknown", "missing"),
    *("inf", "-inf", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"),
    *(f"not {word}" for word in ("applicable", "available", "recorded", "reported")),
}
_NAMES_GROUPS = re.compile(r"(batch|bank|\bsite|_site|pool|lane|chemistry)[_ ]?(id|no|number)?$")
# 73, 12,5, >89, 90+, 6 h, 73-year-old stage
_NUMBER = re.compile(r"[<>≤≥=~ ]*(-?\d+(?:[.,]\d+)?(?:e[-+]?\d+)?)[-+ ]*(?:([a-z])[a-z -]*)?")


@dataclass(frozen=True)
class Covariate:
    """Rows are donors, sorted by id. A few whole numbers may be amounts or codes, so are both."""

    name: str
    numbers: pd.Series | None  # the mean over a donor's cells; NaN where none has a value
    shares: pd.DataFrame | None  # of a donor's cells in each group; "" holds the missing


def read_covariate(source: Source, name: str, cells: pd.DataFrame) -> Covariate:
    texts, donors = _texts(source, name, cells), cells["donor"].to_numpy()
    numbers = None if _NAMES_GROUPS.search(name.lower()) else as_numbers(source, name, texts)
    if numbers is None:
        shares = _shares(source, name, texts, donors)
        _check_shared(source, name, shares)
        return Covariate(name, None, shares)
    means, distinct = numbers.groupby(donors).mean(), numbers.dropna().unique()
    coded = (distinct % 1 == 0).all() and 2 < len(distinct) <= min(_MOST_CODES, len(means) / 3)
    return Covariate(name, means, _shares(source, name, texts, donors) if coded else None)


def usual_group(source: Source, name: str, cells: pd.DataFrame) -> pd.Series:
    """The value that most of each donor's cells have."""
    texts = _texts(source, name, cells)
    return _shares(source, name, texts, cells["donor"].to_numpy()).idxmax(axis=1)


def _texts(source: Source, name: str, cells: pd.DataFrame) -> pd.Series:
    """One spelling for values that differ only in letter case, and "" for the missing."""
    texts = pd.Series(source.column(name, "covariates").array[cells["row"]], dtype=object)
    spellings: dict[str, str] = dict.fromkeys(_MISSING, "")
    texts = texts.map({t: spellings.setdefault(folded(t), t) for t in sorted(texts.unique())})
    if (texts == "").all():
        raise InputError(
            f"{source.name}: the column '{name}' has no value for any donor of the study. Fill it "
            "in, or remove it from the plan."
        )
    return texts


def as_numbers(source: Source, name: str, texts: pd.Series) -> pd.Series | None:
    """None unless every value is missing, or a number in the one unit."""
    spelled = {text: folded(text) for text in texts.unique()}
    matches = {text: _NUMBER.fullmatch(low) for text, low in spelled.items() if low not in _MISSING}
    found = {text: match for text, match in matches.items() if match}
    units = {match[2] for match in found.values()} - {None}
    if len(found) < len(matches) or len(units) > 1:
        return None
    _check_commas(source, name, texts)
    values = {text: float(match[1].replace(",", ".")) for text, match in found.items()}
    if any(80 < value < 90 for value in values.values()):
        # CELLxGENE's stage for ages withheld above 89, where the eighties have stages of their own
        values |= {text: 90 for text in values if text.startswith("80 year-old and over")}
    return texts.map(values).astype(float).replace([np.inf, -np.inf], np.nan)


def _check_commas(source: Source, name: str, texts: pd.Series) -> None:
    commas = [text for text in texts.unique() if "," in text]
    if commas and all(re.search(r"[1-9]\d*,\d{3}(?!\d)", text) for text in commas):
        raise InputError(
            f"{source.name}: in the column '{name}', the comma of '{commas[0]}' may mark "
            "thousands or decimals. Write the values as plain numbers, with a point for decimals."
        )


def _shares(source: Source, name: str, texts: pd.Series, donors: np.ndarray) -> pd.DataFrame:
    if (groups := texts.nunique()) > MOST_GROUPS:
        raise InputError(
            f"{source.name}: the column '{name}' has {groups:,} different values, and the limit is "
            f"{MOST_GROUPS} groups. Name a coarser column, or write its values as numbers."
        )
    return pd.crosstab(donors, texts.to_numpy(), normalize="index")


def _check_shared(source: Source, name: str, shares: pd.DataFrame) -> None:
    """A group of one donor says nothing of another, and regressing it out erases that donor."""
    present = shares > 0
    alone = ~present.loc[:, present.sum() > 1].any(axis=1)
    if alone.sum() > max(5, len(shares) / 2):
        matches = {text: _NUMBER.fullmatch(folded(text)) for text in shares.columns if text}
        of_each_form = {match[2] if match else "text": text for text, match in matches.items()}
        examples = listed(of_each_form.values(), 4)
        raise InputError(
            f"{source.name}: the covariate '{name}' holds neither numbers in one unit nor groups "
            f"that donors share. Its values include {examples}. Write them as plain "
            "numbers, or remove the column from 'covariates'."
        )
