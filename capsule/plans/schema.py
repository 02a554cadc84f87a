"""Every key of a plan. A lock covers only the keys that are written, so no default may change."""

import unicodedata
from collections import Counter
from pathlib import PurePath
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from capsule.choices import (
    BASELINE,
    BOOTSTRAP_DRAWS,
    DEFAULT_SEED,
    UNTRAINED,
    Analysis,
    Control,
    Layer,
    Outcome,
    Pooling,
    Precision,
    StratumKind,
)

MOST_DONORS = 2_000
FEWEST_IN_A_CLASS = 3  # with one held out, every inner fold must still train on both classes


def _printable(text: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise ValueError("must not hold control characters")
    return text


Text = Annotated[str, Field(min_length=1, max_length=200), AfterValidator(_printable)]
PathText = Annotated[str, Field(min_length=1, max_length=4_096), AfterValidator(_printable)]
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


def covariate_arm(column: str) -> str:
    return f"covariate-{column}"


def adjusted_arm(arm: str) -> str:
    return f"adjusted-{arm}"


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, str_strip_whitespace=True
    )


class Simulation(Section):
    cases: int = Field(ge=1, le=MOST_DONORS)
    controls: int = Field(ge=1, le=MOST_DONORS)
    cells: int = Field(default=100, ge=1, le=100_000)
    genes: int = Field(default=2_000, ge=20, le=100_000)
    cell_types: int = Field(default=4, ge=1, le=100)
    depth: int = Field(default=1_000, ge=10, le=1_000_000)
    effect: Spread = 0
    donor_spread: Spread = 0.15
    batches: int = Field(default=2, ge=1, le=100)
    batch_spread: Spread = 0.1
    confounding: Share = 0
    seed: Seed = 0
    biology_seed: Seed = 0


class CohortPlan(Section):
    role: Literal["primary", "external"] = "primary"
    path: PathText | None = None
    simulate: Simulation | None = None
    donor: Text
    label: Text
    case: Text
    control: Text
    sample: Text | None = None
    cell_type: Text | None = None
    region: Text | None = None
    covariates: list[Text] = Field(default=[], max_length=50)
    genes: Text | None = None
    counts: Text | None = None
    exclude_donors: list[Text] = []
    own_donor_ids: bool = False
    credit: PathText | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.path is None) == (self.simulate is None):
            raise ValueError("needs either 'path' or 'simulate'")
        if self.case.casefold() == self.control.casefold():
            raise ValueError("'case' and 'control' must differ")
        if len(set(self.covariates)) < len(self.covariates):
            raise ValueError("'covariates' names a column twice")
        return self


class ModelPlan(Section):
    ref: PathText
    name: Text | None = None
    layer: Layer = "last"
    pooling: Pooling | None = None
    precision: Precision = "auto"

    @property
    def untrained(self) -> bool:
        return self.ref.startswith(UNTRAINED)

    @property
    def arm(self) -> str:
        """The name in every table and figure. Untrained weights always show in it."""
        name = self.name or PurePath(self.ref.removeprefix(UNTRAINED)).name.lower() or "model"
        unlabelled = self.untrained and "untrained" not in name.lower()
        return f"untrained-{name}" if unlabelled else name

    @property
    def twin(self) -> "ModelPlan":
        """The same tokeniser, architecture and settings, with random weights."""
        return self.model_copy(
            update={"ref": UNTRAINED + self.ref, "name": f"untrained-{self.arm}"}
        )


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


class Hypotheses(Section):
    h1: H1 | None = Field(default=None, alias="H1")
    h1c: H1c | None = Field(default=None, alias="H1c")
    h4: H4 | None = Field(default=None, alias="H4")
    h5: H5 | None = Field(default=None, alias="H5")

    @property
    def rules(self) -> dict[str, Rule]:
        return {name.capitalize(): rule for name, rule in self if rule is not None}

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
        return self


class Plan(Section):
    format: int = Field(default=1, ge=1, le=1)
    name: Text
    title: Text | None = None
    seed: Seed = DEFAULT_SEED
    cells: Cap = 100
    cohorts: dict[Text, CohortPlan] = Field(min_length=1, max_length=20)
    models: list[ModelPlan] = Field(default=[], max_length=20)
    baseline: BaselinePlan = BaselinePlan()
    classifier: ClassifierPlan = ClassifierPlan()
    controls: list[Control] = list(get_args(Control))
    permutation: PermutationPlan = PermutationPlan()
    strata: StrataPlan = StrataPlan()
    sampling_seeds: list[Seed] = Field(default=[], max_length=100)
    bootstrap_draws: Draws = BOOTSTRAP_DRAWS
    hypotheses: Hypotheses
    verdicts: PathText | None = None
    pseudonyms: bool = False
    replicates: Literal["pd-fm-bench"] | None = None

    @property
    def primary(self) -> str:
        return next(name for name, cohort in self.cohorts.items() if cohort.role == "primary")

    @property
    def external(self) -> list[str]:
        return [name for name, cohort in self.cohorts.items() if cohort.role == "external"]

    @property
    def levels(self) -> list[Cap]:
        return self.hypotheses.h4.levels if self.hypotheses.h4 else []

    @property
    def has_registered(self) -> bool:
        return bool(self.hypotheses.h1c) or self.permutation.analysis == "registered"

    @property
    def has_published_values(self) -> bool:
        return bool(self.replicates) or self.name in ("pd-fm-bench", "pd-fm-bench-full")

    def in_full(self) -> dict[str, Any]:
        """As JSON, with the defaults filled in."""
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)

    def twin_of(self, model: ModelPlan) -> ModelPlan | None:
        """A trained model's untrained control, which may be one of the plan's own models."""
        if model.untrained or "untrained" not in self.controls:
            return None
        wanted = model.twin.model_dump(exclude={"name"})
        listed = (other for other in self.models if other.model_dump(exclude={"name"}) == wanted)
        return next(listed, model.twin)

    def _arm_names(self) -> list[str]:
        main = [BASELINE, *(model.arm for model in self.models)]
        twins = (self.twin_of(model) for model in self.models)
        return [
            *main,
            *(twin.arm for twin in twins if twin and twin not in self.models),
            *("covariates", "depth", "composition", "pseudobulk"),
            *map(covariate_arm, self.cohorts[self.primary].covariates),
            *map(adjusted_arm, main),
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if "/" in self.name or self.name.startswith("."):
            raise ValueError("'name' becomes a folder's name: no '/' and no leading '.'")
        if len(self.cohorts) - len(self.external) != 1:
            raise ValueError("'cohorts' needs one primary cohort; give the others 'role: external'")
        if not self.hypotheses.rules:
            raise ValueError("'hypotheses' needs at least one of H1, H4 and H5")
        if self.external and not self.hypotheses.h5:
            raise ValueError("'hypotheses' needs H5, or the external cohorts go unused")
        if repeated := [arm for arm, count in Counter(self._arm_names()).items() if count > 1]:
            raise ValueError(f"'models' gives two arms the name '{repeated[0]}'; set each 'name'")
        if len({self.seed, *self.sampling_seeds}) <= len(self.sampling_seeds):
            raise ValueError("'sampling_seeds' must differ from each other and from 'seed'")
        if self.sampling_seeds and self.cells == "all":
            raise ValueError("'sampling_seeds' has nothing to vary when 'cells' is 'all'")
        return self
