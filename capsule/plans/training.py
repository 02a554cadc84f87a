"""The sections of a plan that say how models are fine-tuned."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from capsule.choices import POOLED
from capsule.models.training.recipe import Recipe
from capsule.plans.fields import Section, Share, Text, Texts

MOST_STRATA = 50
Fraction = Annotated[float, Field(ge=1e-4, le=1)]
_Part = Annotated[float, Field(gt=0, lt=1)]


class Training(Section):
    """The defaults are H3's."""

    epochs: int = Field(default=1, ge=1, le=1_000)
    rate: float = Field(default=5e-5, gt=0, le=1)
    batch: int = Field(default=32, ge=1, le=100_000)
    layers: int | None = Field(default=None, ge=0)
    warm_up: float = Field(default=0.1, ge=0, le=0.5)
    weight_decay: Share = 0.01
    clip: float = Field(default=1, gt=0)
    dropout: float = Field(default=0.1, ge=0, le=0.9)

    @property
    def recipe(self) -> Recipe:
        return Recipe(**dict(self))


class SourceTraining(Training):
    epochs: int = Field(default=3, ge=1, le=1_000)
    rate: float = Field(default=2e-5, gt=0, le=1)
    batch: int = Field(default=16, ge=1, le=100_000)


class FewShotTraining(SourceTraining):
    epochs: int = Field(default=2, ge=1, le=1_000)


class AttentionPlan(Section):
    cells: int = Field(default=100, ge=4, le=10_000)
    top: int = Field(default=50, ge=1, le=1_000)
    min_cells: int = Field(default=10, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.min_cells > self.cells:
            raise ValueError("'min_cells' is more than 'cells', so no gene could be ranked")
        return self


class TransferPlan(Section):
    strata: dict[Text, Texts] = Field(default={}, max_length=MOST_STRATA)
    fractions: list[Fraction] = Field(default=[0.1], min_length=1, max_length=10)
    test: _Part = 0.3
    validation: _Part = 0.15
    min_test_donors: int = Field(default=3, ge=2)
    source: SourceTraining = SourceTraining()
    few_shot: FewShotTraining = FewShotTraining()
    cell_split: bool = True
    attention: AttentionPlan = AttentionPlan()

    @model_validator(mode="before")
    @classmethod
    def _strata_may_be_a_list(cls, value: object) -> object:
        if not (isinstance(value, dict) and isinstance(names := value.get("strata"), list)):
            return value
        return value | {"strata": {str(name): name for name in names}}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.fractions != sorted({round(share, 6) for share in self.fractions}):
            raise ValueError("'fractions' must rise, without repeats, to six decimals at most")
        if self.test + self.validation >= 1:
            raise ValueError("'test' and 'validation' leave no donor to train on")
        if POOLED in self.strata:
            raise ValueError(f"'{POOLED}' is always a stratum; remove it from 'strata'")
        types = [name.casefold() for names in self.strata.values() for name in names]
        if len(set(types)) < len(types):
            raise ValueError("'strata' names a cell type twice")
        return self
