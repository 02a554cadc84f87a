"""Values of `obs` and `var` as text."""

import hashlib
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd


def as_groups(values: pd.Series | pd.Index) -> pd.Series:
    """Values as a person would type them (`7`, not `7.0`), and "" where there is none.

    The result is categorical, so work on millions of cells costs little more than on their values.
    """
    codes, unique = pd.factorize(values)
    if unique.dtype == np.float32:  # or 0.2 would become 0.20000000298
        unique = unique.to_numpy()
    names = [
        str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)
        for value in unique
    ]
    # A cast to text spells a missing value out.
    names = ["" if name in ("nan", "<NA>") else name.strip() for name in names]
    return from_codes(codes, names + [""] * bool((codes < 0).any()))


def as_text(values: pd.Series | pd.Index) -> pd.Series:
    return as_groups(values).astype(object)


def from_codes(codes: np.ndarray, names: list[str]) -> pd.Series:
    """Each code's name, as sorted categories. The names may repeat."""
    numbers, unique = pd.factorize(np.array(names, dtype=object), sort=True)
    return pd.Series(pd.Categorical.from_codes(numbers[codes], unique, validate=False))


def regrouped(groups: pd.Series, rename: Callable[[str], str]) -> pd.Series:
    return from_codes(groups.cat.codes.to_numpy(), list(map(rename, groups.cat.categories)))


def folded(text: str) -> str:
    """Equal for spellings that differ in case, spacing or the kind of apostrophe."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'").split())


def donor_key(donor: str) -> str:
    """Equal for ids that may be one person's: `P007` and `p7`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", folded(donor))


def donor_hash(donor: str) -> str:
    return hashlib.sha256(donor_key(donor).encode()).hexdigest()[:16]
