"""The keys of each built-in hypothesis."""

from typing import ClassVar, Literal, Self

from pydantic import Field, model_validator

from capsule.choices import Analysis, Outcome
from capsule.models.training.recipe import Recipe
from capsule.plans.fields import Cap, Draws, Penalty, Section, Share, Text, Texts, cap_order
from capsule.plans.training import Fraction, Training


class Rule(Section):
    """A hypothesis's thresholds. The rule itself is its file in `verdicts/`."""

    version: ClassVar[int] = 2
    expect: Outcome = "supported"


class H1(Rule):
    min_auc: Share = 0.75
    min_gain: Share = 0.05
    alpha: Share = 0.05
    analysis: Analysis = "primary"


class H1c(Rule):
    """H1's thresholds on the calibrated analysis, where H1 itself honours a registration."""

    version: ClassVar[int] = 1


class H2(Rule):
    version: ClassVar[int] = 1
    marker: Text
    column: Text
    subtype: Texts
    cohort: Text | None = None
    donors: Literal["cases", "controls", "all"] = "cases"
    keep: dict[Text, Texts] = {}
    cells: Cap = 1_000
    neighbours: int = Field(default=15, ge=2, le=200)
    resolution: float = Field(default=0.6, gt=0, le=10)
    bootstrap_draws: Draws = 1_000
    min_ari: Share = 0.4


class H3(Rule):
    version: ClassVar[int] = 1
    source: Text
    min_auc: Share = 0.7
    min_gain: Share = 0.1
    cohorts: Texts | None = None
    cells: Cap | None = None
    training: Training | None = None

    @property
    def recipe(self) -> Recipe:
        return (self.training or Training()).recipe


class H4(Rule):
    levels: list[Cap] = Field(min_length=2, max_length=10)
    max_span: Share = 0.05
    bootstrap_draws: Draws = 1_000

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.levels != sorted(set(self.levels), key=cap_order):
            raise ValueError("'levels' must rise, without repeats")
        return self


class H5(Rule):
    min_auc: Share = 0.65
    min_lower_bound: Share = 0.5
    c: Penalty = 1
    cohorts: Texts | None = None


class TransferRule(Rule):
    version: ClassVar[int] = 1


class T1(TransferRule):
    fraction: Fraction = 0.1
    min_f1: Share = 0.9
    min_share: Share = 0.5


class T2(TransferRule):
    gene: Text


class T4(TransferRule):
    fraction: Fraction = 0.1


class Hypotheses(Section):
    h1: H1 | None = Field(default=None, alias="H1")
    h1c: H1c | None = Field(default=None, alias="H1c")
    h2: H2 | None = Field(default=None, alias="H2")
    h3: H3 | None = Field(default=None, alias="H3")
    h4: H4 | None = Field(default=None, alias="H4")
    h4s: H4 | None = Field(default=None, alias="H4s")
    h5: H5 | None = Field(default=None, alias="H5")
    t1: T1 | None = Field(default=None, alias="T1")
    t2: T2 | None = Field(default=None, alias="T2")
    t3: TransferRule | None = Field(default=None, alias="T3")
    t4: T4 | None = Field(default=None, alias="T4")

    @property
    def rules(self) -> dict[str, Rule]:
        return {name.capitalize(): rule for name, rule in self if rule is not None}

    @property
    def over_levels(self) -> H4 | None:
        """The rule whose levels are run. Substitutes take the place of H4's."""
        return self.h4s or self.h4

    @property
    def versions(self) -> dict[str, int]:
        return {name: rule.version for name, rule in self.rules.items()}

    @model_validator(mode="before")
    @classmethod
    def _bare_names_take_the_defaults(cls, value: object) -> object:
        return (
            {key: rule or {} for key, rule in value.items()} if isinstance(value, dict) else value
        )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.h1 and self.h1.analysis == "registered") != bool(self.h1c):
            raise ValueError(
                "needs both 'H1: {analysis: registered}' and H1c, which checks it on the "
                "calibrated analysis, or neither"
            )
        if self.h4s and not self.h4:
            raise ValueError("needs H4 beside H4s, to say which levels the substitutes replace")
        return self


BUILT_IN = {str(field.alias) for field in Hypotheses.model_fields.values()}
