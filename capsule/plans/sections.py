"""The sections of a cohort that say where its files come from, and which of its cells count."""

from pathlib import PurePosixPath
from typing import Annotated, Self
from urllib.parse import unquote, urlsplit

from pydantic import AfterValidator, Field, model_validator

from capsule.plans.fields import PathText, Section, Share, Text, Texts

Count = Annotated[int, Field(ge=0)]


def _hexadecimal(digits: int) -> AfterValidator:
    def checked(text: str) -> str:
        if len(text) != digits or set(text.lower()) - set("0123456789abcdef"):
            raise ValueError(f"must be {digits} hexadecimal digits")
        return text.lower()

    return AfterValidator(checked)


class Download(Section):
    url: PathText
    name: Text | None = None
    bytes: Count | None = None
    sha256: Annotated[str, _hexadecimal(64)] | None = None
    md5: Annotated[str, _hexadecimal(32)] | None = None

    @property
    def file(self) -> str:
        return self.name or unquote(urlsplit(self.url).path.rpartition("/")[2])

    @model_validator(mode="before")
    @classmethod
    def _an_address_alone(cls, value: object) -> object:
        return {"url": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (address := urlsplit(self.url)).scheme not in ("http", "https") or not address.hostname:
            raise ValueError("'url' must start with https:// or http://")
        if "/" in self.file or self.file[:1] in ("", ".") or not self.file.isprintable():
            raise ValueError("needs a 'name' for the file, with no '/' and no leading '.'")
        return self


class Downloads(Section):
    into: PathText = "."
    files: list[Download] = Field(min_length=1, max_length=10_000)

    @model_validator(mode="after")
    def _check(self) -> Self:
        folder = PurePosixPath(self.into)
        if folder.is_absolute() or any(part[0] in ".~" for part in folder.parts):
            raise ValueError("'into' must be a plain folder inside the data folder; see --data")
        if len({one.file for one in self.files}) < len(self.files):
            raise ValueError("two 'files' have one name; give one of them a 'name'")
        return self


class CensusPlan(Section):
    version: str = Field(pattern=r"^\d{4}-\d\d-\d\d$")
    where: dict[Annotated[str, Field(pattern=r"^[a-z_]+$")], Texts] = Field(min_length=1)
    cells: int = Field(default=20_000, ge=10, le=1_000_000)


class SheetPlan(Section):
    path: PathText
    tab: Text | None = None
    column: Text | None = None
    matches: Text | None = None

    @model_validator(mode="before")
    @classmethod
    def _a_path_alone(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str) else value


class Bounds(Section):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("needs 'min', 'max' or both")
        _check_order(self.min, self.max, "'min' is above 'max'")
        return self


class Quality(Section):
    min_genes: Count | None = None
    max_genes: Count | None = None
    min_counts: Count | None = None
    max_counts: Count | None = None
    max_mito: Share | None = None
    min_cells: Count | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        _check_order(self.min_genes, self.max_genes, "'min_genes' is above 'max_genes'")
        _check_order(self.min_counts, self.max_counts, "'min_counts' is above 'max_counts'")
        return self


class Expected(Section):
    cases: Count
    controls: Count


def _check_order(low: float | None, high: float | None, problem: str) -> None:
    if low is not None and high is not None and low > high:
        raise ValueError(problem)
