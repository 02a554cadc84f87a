"""The kinds of value that a plan's keys take."""

import unicodedata
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer

# Left out of every file while it is empty, so that run folders from before the key still verify.
IF_ANY = Field(exclude_if=lambda value: not value)


def _printable(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("must not hold control characters")
    return text


Text = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
PathText = Annotated[str, Field(min_length=1, max_length=4_096), AfterValidator(_printable)]
# `first` or `[first, second]`
_ONE_OR_MORE = (
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    PlainSerializer(lambda values: values[0] if len(values) == 1 else values),
)
Texts = Annotated[list[Text], Field(min_length=1), *_ONE_OR_MORE]
Paths = Annotated[list[PathText], Field(min_length=1), *_ONE_OR_MORE]
Share = Annotated[float, Field(ge=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Draws = Annotated[int, Field(ge=100, le=1_000_000)]
Spread = Annotated[float, Field(ge=0, le=10)]
Penalty = Annotated[float, Field(ge=1e-6, le=1e4)]


def _cell_cap(value: object) -> object:
    text = str(value).lower() if isinstance(value, str | int) else ""
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise ValueError("must be a positive whole number of cells, in digits alone, or 'all'")
    return text if text == "all" else int(text)


Cap = Annotated[int | Literal["all"], BeforeValidator(_cell_cap)]


def cap_order(cap: Cap) -> float:
    return float("inf") if cap == "all" else cap


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True
    )
