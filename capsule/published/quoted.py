"""The published plan and values, in the shape that the verdict tests read."""

from pathlib import Path
from typing import Literal

from capsule.plans.fields import Section
from capsule.plans.loading import parse
from capsule.plans.schema import Plan
from capsule.stats.delong import Interval

PUBLISHED = "published"


class QuotedArm(Section):
    auc: float
    ci95: Interval
    brier: float | None = None


class QuotedGain(Section):
    delta: float
    ci95: Interval
    p_two_sided: float | None = None
    bootstrap_p_greater: float | None = None


class QuotedComparison(Section):
    estimator: Literal["registered"] = "registered"
    cap: str = "100"
    cases: int
    controls: int
    unchanged_donors: int = 0
    arms: dict[str, QuotedArm] = {}
    gains: dict[str, QuotedGain] = {}


class QuotedRecovery(Section):
    ari: float
    ci95: Interval | None = None


class QuotedSubtypes(Section):
    untestable: str | None = None
    arms: dict[str, QuotedRecovery] = {}


class Elsewhere(Section):
    """Geneformer's gain over a baseline, as another study gives it."""

    disease: str
    source: str
    donors: int
    delta: float
    ci95: Interval | None = None


class Quoted(Section):
    plan: Plan
    primary: QuotedComparison
    null_percentile95: float
    levels: list[QuotedComparison]
    transfer: dict[str, QuotedComparison]
    subtypes: QuotedSubtypes
    absent_cohorts: list[str]
    elsewhere: list[Elsewhere]
    warnings: list[str]
    remarks: list[str]


def is_published(folder: Path) -> bool:
    """A run folder of that name comes first."""
    return str(folder) == PUBLISHED and not (folder / "manifest.json").exists()


def read_quoted() -> Quoted:
    path = Path(__file__).with_name("pd-fm-bench.yaml")
    return parse(path.read_bytes(), Quoted, path)
