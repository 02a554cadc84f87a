"""The sections of a plan that set its arms, its classifier, its null and its strata."""

from pathlib import PurePath
from typing import Annotated, Self

from pydantic import Field, model_validator

from capsule.choices import (
    SUPPLIED,
    UNTRAINED,
    Analysis,
    Layer,
    Pooling,
    Precision,
    StratumKind,
)
from capsule.plans.fields import (
    PathText,
    Penalty,
    Section,
    Seed,
    Text,
)


class ModelPlan(Section):
    ref: PathText
    name: Text | None = None
    layer: Layer = "last"
    pooling: Pooling | None = None
    precision: Precision = "auto"
    unit_length: Annotated[bool, Field(exclude_if=bool)] = True

    @property
    def supplied(self) -> bool:
        """Whether the user brings the embeddings."""
        return self.ref.startswith(SUPPLIED)

    @property
    def untrained(self) -> bool:
        return self.ref.startswith(UNTRAINED)

    @property
    def arm(self) -> str:
        """The name in every table and figure. Untrained weights always show in it."""
        if self.supplied:
            kind, _, where = self.ref.partition(":")
            return self.name or (where if kind == "obsm" else PurePath(where).name.split(".")[0])
        name = self.name or PurePath(self.ref.removeprefix(UNTRAINED)).name.lower() or "model"
        unlabelled = self.untrained and "untrained" not in name.lower()
        return f"untrained-{name}" if unlabelled else name

    @property
    def twin(self) -> "ModelPlan":
        """The same tokeniser, architecture and settings, with random weights."""
        return self.model_copy(
            update={"ref": UNTRAINED + self.ref, "name": f"untrained-{self.arm}"}
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ref.removeprefix(UNTRAINED).startswith(SUPPLIED):
            if self.untrained or self.model_fields_set & {"layer", "pooling", "precision"}:
                raise ValueError("an embedding that you supply takes only 'name' and 'unit_length'")
            if not self.arm:
                raise ValueError("'ref' needs a key or a file after the colon, as in obsm:X_scVI")
        return self


class BaselinePlan(Section):
    genes: int = Field(default=2_000, ge=2, le=10_000)
    components: int = Field(default=50, ge=1, le=500)


class ClassifierPlan(Section):
    c_grid: list[Penalty] = Field(default=[0.01, 0.1, 1, 10, 100], min_length=1, max_length=25)
    inner_folds: int = Field(default=5, ge=2, le=20)
    standardise: bool = True
    balanced: bool = True


class PermutationPlan(Section):
    draws: int | None = Field(default=None, ge=0, le=100_000)
    seed: Seed = 0
    within: Text | None = None
    c: Penalty | None = None
    analysis: Analysis = "primary"

    def draws_for(self, donors: int) -> int:
        """By default 1,000, and fewer past 200 donors, where each takes seconds."""
        usual = min(1_000, max(100, 40_000_000 // donors**2))
        return usual if self.draws is None else self.draws


class StrataPlan(Section):
    by: list[StratumKind] = ["cell_type", "region"]
    min_cells: int = Field(default=5, ge=1)
