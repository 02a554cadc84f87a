"""A plan's keys. A lock covers only the keys that are written, so no default may change."""

from collections import Counter
from itertools import combinations
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, model_validator

from capsule.choices import (
    BASELINE,
    BOOTSTRAP_DRAWS,
    DEFAULT_SEED,
    Control,
)
from capsule.plans.analysis import (
    BaselinePlan,
    ClassifierPlan,
    ModelPlan,
    PermutationPlan,
    StrataPlan,
)
from capsule.plans.fields import (
    IF_ANY,
    Cap,
    Draws,
    Paths,
    PathText,
    Section,
    Seed,
    Share,
    Spread,
    Text,
    Texts,
    cap_order,
)
from capsule.plans.hypotheses import Hypotheses, TransferRule
from capsule.plans.sections import Bounds, CensusPlan, Downloads, Expected, Quality, SheetPlan
from capsule.plans.training import TransferPlan

MOST_DONORS = 2_000
_CENSUS_COLUMNS = "donor_id", "disease", "dataset_id"
_NOT_FOR_TRANSFER = ("controls", "permutation", "strata", "sampling_seeds", "replicates")
FEWEST_IN_A_CLASS = 3  # with one held out, every inner fold must still train on both classes


def covariate_arm(column: str) -> str:
    return f"covariate-{column}"


def adjusted_arm(arm: str) -> str:
    return f"adjusted-{arm}"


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
    subtype: Annotated[Share, IF_ANY] = 0
    type_spread: Annotated[Spread, Field(exclude_if=lambda spread: spread == 1.2)] = 1.2
    enriched: Annotated[Spread, IF_ANY] = 0
    seed: Seed = 0
    biology_seed: Seed = 0


class CohortPlan(Section):
    role: Literal["primary", "external"] = "primary"
    path: Paths | None = None
    download: Downloads | None = None
    simulate: Simulation | None = None
    census: CensusPlan | None = None
    sheet: SheetPlan | None = None
    donor: Text
    label: Text
    case: Texts
    control: Texts
    sample: Text | None = None
    cell_type: Text | None = None
    region: Text | None = None
    dataset: Text | None = None
    covariates: list[Text] = Field(default=[], max_length=50)
    genes: Text | None = None
    counts: Text | None = None
    exclude_donors: list[Text] = []
    merge: Annotated[dict[Text, Texts], IF_ANY] = {}
    keep: Annotated[dict[Text, Texts], IF_ANY] = {}
    drop: Annotated[dict[Text, Texts], IF_ANY] = {}
    bounds: Annotated[dict[Text, Bounds], IF_ANY] = {}
    quality: Quality | None = None
    expect: Expected | None = None
    own_donor_ids: bool = False
    credit: PathText | None = None

    @property
    def columns(self) -> dict[str, str]:
        """Each column that the cohort names, and a key that names it."""
        keys = ("dataset", "region", "cell_type", "sample", "label", "donor")
        several = ("bounds", "drop", "keep", "covariates")
        found = {name: key for key in several for name in getattr(self, key)}
        return found | {name: key for key in keys if (name := getattr(self, key))}

    @model_validator(mode="after")
    def _check(self) -> Self:
        if [self.path, self.simulate, self.census].count(None) != 2:
            raise ValueError("needs either 'path' or 'simulate', or else 'census'")
        if self.census and (self.donor, self.label, self.dataset) != _CENSUS_COLUMNS:
            raise ValueError(
                "with 'census', needs 'donor: {}', 'label: {}' and 'dataset: {}'".format(
                    *_CENSUS_COLUMNS
                )
            )
        if set(map(str.casefold, self.case)) & set(map(str.casefold, self.control)):
            raise ValueError("'case' and 'control' must differ")
        merged = [part for parts in self.merge.values() for part in parts]
        if len(set(merged)) < len(merged):
            raise ValueError("'merge' gives one id to two donors")
        for donor in (
            one for one, parts in self.merge.items() if one in merged and one not in parts
        ):
            raise ValueError(f"'merge' makes '{donor}' both a donor and a part of another")
        if len(set(self.covariates)) < len(self.covariates):
            raise ValueError("'covariates' names a column twice")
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
    transfer: TransferPlan | None = None
    hypotheses: Hypotheses
    overlaps: Annotated[list[dict[Text, Text]], IF_ANY] = []
    deviations: Annotated[list[PathText], Field(max_length=100), IF_ANY] = []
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
        return rule.levels if (rule := self.hypotheses.over_levels) else []

    @property
    def clustered(self) -> str:
        """H2's cohort."""
        return (self.hypotheses.h2 and self.hypotheses.h2.cohort) or self.primary

    def columns_of(self, cohort: str) -> list[str]:
        """All that the study may read of its cells."""
        names = [*self.cohorts[cohort].columns, self.permutation.within]
        if (rule := self.hypotheses.h2) and cohort == self.clustered:
            names += [rule.column, *rule.keep]
        return list(filter(None, names))

    @property
    def deciding_h5(self) -> list[str]:
        """The other external cohorts are shown beside these."""
        return (self.hypotheses.h5 and self.hypotheses.h5.cohorts) or self.external

    @property
    def deciding_h3(self) -> list[str]:
        if (rule := self.hypotheses.h3) is None:
            return []
        return rule.cohorts or [name for name in self.deciding_h5 if name != rule.source]

    @property
    def trained_and_tested(self) -> list[tuple[str, str]]:
        """The pairs of cohorts that may share no donor."""
        if self.transfer:
            return list(combinations([self.primary, *self.external], 2))
        pairs = [(self.primary, name) for name in self.external]
        if rule := self.hypotheses.h3:
            pairs += [(rule.source, name) for name in self.deciding_h3 if name != self.primary]
        return list(dict.fromkeys(pairs))

    @property
    def lead_fraction(self) -> float:
        """The share of labels that the transfer study's figures and split by cell are at."""
        rule = self.hypotheses.t1 or self.hypotheses.t4
        return rule.fraction if rule else (self.transfer or TransferPlan()).fractions[0]

    def census_siblings(self, cohort: str) -> list[str]:
        """The cohorts that draw on the same cells of the Census, and so share its donors out."""
        pools = {n: (c.census.version, c.census.where) for n, c in self.cohorts.items() if c.census}
        return [name for name in pools if pools[name] == pools[cohort]]

    def shared_donors(self, cohort: str, other: str) -> list[str]:
        """The ids in `cohort` of those declared to be in `other` too."""
        return [one[cohort] for one in self.overlaps if {cohort, other} <= one.keys()]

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
        if model.untrained or model.supplied or self.transfer or "untrained" not in self.controls:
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
            raise ValueError("'hypotheses' needs at least one of H1 to H5, or of T1 to T4")
        if self.external and not (self.hypotheses.h5 or self.transfer):
            raise ValueError("'hypotheses' needs H5, or the external cohorts go unused")
        if repeated := [arm for arm, count in Counter(self._arm_names()).items() if count > 1]:
            raise ValueError(f"'models' gives two arms the name '{repeated[0]}'; set each 'name'")
        if len({self.seed, *self.sampling_seeds}) <= len(self.sampling_seeds):
            raise ValueError("'sampling_seeds' must differ from each other and from 'seed'")
        if self.sampling_seeds and self.cells == "all":
            raise ValueError("'sampling_seeds' has nothing to vary when 'cells' is 'all'")
        return self

    @model_validator(mode="after")
    def _check_cohort_names(self) -> Self:
        rules = self.hypotheses
        named = {name: "overlaps" for one in self.overlaps for name in one}
        named |= {self.clustered: "H2"}
        named |= {rules.h3.source: "H3"} if rules.h3 else {}
        named |= dict.fromkeys(self.deciding_h3, "H3")
        for name in named.keys() - self.cohorts.keys():
            raise ValueError(f"'{named[name]}' names '{name}', which is not among the 'cohorts'")
        for name in set(self.deciding_h5) - set(self.external):
            raise ValueError(f"'H5' names '{name}', which is not a cohort with 'role: external'")
        if rules.h3 and rules.h3.source in self.deciding_h3:
            raise ValueError(f"'H3' cannot test '{rules.h3.source}', which it trains on")
        if rules.h3 and cap_order(rules.h3.cells or 0) > cap_order(self.cells):
            raise ValueError("'cells' of 'H3' is more than the plan's 'cells'")
        if any(len(one) < 2 for one in self.overlaps):
            raise ValueError("each of 'overlaps' needs two cohorts: {first: id, second: id}")
        return self

    @model_validator(mode="before")
    @classmethod
    def _a_bare_transfer_takes_the_defaults(cls, value: object) -> object:
        bare = isinstance(value, dict) and value.get("transfer", True) is None
        return value | {"transfer": {}} if isinstance(value, dict) and bare else value

    @model_validator(mode="after")
    def _check_transfer(self) -> Self:
        for name, rule in self.hypotheses.rules.items():
            if isinstance(rule, TransferRule) != bool(self.transfer):
                needs = "cannot be in a plan with" if self.transfer else "needs the section"
                raise ValueError(f"'{name}' {needs} 'transfer'")
            if self.transfer and getattr(rule, "fraction", None) not in (
                None,
                *self.transfer.fractions,
            ):
                raise ValueError(f"the 'fraction' of '{name}' is not among 'transfer: fractions'")
        if not self.transfer:
            return self
        unused = self.model_fields_set.intersection(_NOT_FOR_TRANSFER)
        for key in unused | (self.classifier.model_fields_set - {"c_grid"}):
            raise ValueError(f"'{key}' does nothing in a plan with 'transfer'; remove it")
        if len(self.models) != 1 or self.models[0].supplied:
            raise ValueError("'transfer' needs one of 'models', with weights to fine-tune")
        for name, cohort in self.cohorts.items():
            if "/" in name or not cohort.cell_type:
                raise ValueError(
                    f"with 'transfer', '{name}' needs 'cell_type', and no '/' in its name"
                )
        return self

    @model_validator(mode="after")
    def _check_cohorts(self) -> Self:
        for name, cohort in self.cohorts.items():
            if cohort.quality and (cohort.quality.min_cells or 0) > cap_order(self.cells):
                raise ValueError(f"'min_cells' of '{name}' is more than 'cells' lets a donor give")
            naming = {cohort.donor.casefold(), (cohort.sample or "").casefold(), "library"}
            within = self.hypotheses.h2.keep if self.hypotheses.h2 else {}
            for column in (*cohort.keep, *cohort.drop, *within) * self.pseudonyms:
                if column.casefold() in naming or column.startswith("barcode"):
                    raise ValueError(
                        f"with 'pseudonyms', a filter on '{column}' would show ids in the report; "
                        "use 'exclude_donors', 'path' or a column of the sample sheet"
                    )
        return self
