"""Values of `obs` and `var` as text."""

import re
import unicodedata

import numpy as np
import pandas as pd


def as_text(values: pd.Series | pd.Index) -> pd.Series:
    """Values as a person would type them (`7`, not `7.0`), and "" where there is none."""
    codes, unique = pd.factorize(values)
    names = [
        str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)
        for value in unique
    ]
    # A cast to text spells a missing value out.
    names = ["" if name in ("nan", "<NA>") else name.strip() for name in names]
    return pd.Series(np.array([*names, ""], dtype=object)[codes], dtype=object)


def folded(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def donor_key(donor: str) -> str:
    """Equal for ids that may be one person's: `P007` and `p7`."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", folded(donor))
