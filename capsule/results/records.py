"""`results.json`. An undefined value is null."""

from typing import Annotated, ClassVar, Literal

from pydantic import JsonValue

from capsule.evidence.facts import ControlFacts, Facts, StratumFacts
from capsule.evidence.record import Record, RunFile
from capsule.plans.fields import IF_ANY
from capsule.plans.locking import Entry
from capsule.published.quoted import Elsewhere
from capsule.stats.calibration import CalibrationBin
from capsule.stats.delong import Interval

# Which method gave the unprefixed values of a comparison.
Estimator = Literal["calibrated", "registered", "external"]


class ArmResult(Record):
    auc: float
    ci95: Interval | None
    variance: float | None
    p_greater: float | None  # against an AUC of one half
    pooled_auc: float  # of the scores in predictions.csv
    delong_ci95: Interval | None
    brier: float


class Gain(Record):
    """One arm's AUC minus another's: a model's minus the baseline's, unless stated."""

    delta: float
    ci95: Interval | None
    variance: float | None
    p_two_sided: float | None
    p_greater: float | None
    p_holm: float | None  # two-sided; across the models, and in a stratum across all strata too
    pooled_delta: float
    delong_ci95: Interval | None
    delong_p_two_sided: float | None
    bootstrap_ci95: Interval | None
    bootstrap_p_greater: float | None


class HeadToHead(Gain):
    """The first model's AUC minus the second's. Holm's adjustment is across all such pairs."""

    first: str
    second: str


class Cluster(Record):
    cells: int
    subtype_share: float
    marker_mean: float  # of log counts a million
    largest_donor_share: float
    donors: dict[str, int]  # each one's cells in it


class Recovery(Record):
    ari: float
    ci95: Interval | None
    chosen: int  # the cluster with the highest mean of the marker
    clusters: list[Cluster]


class Subtypes(Record):
    untestable: str | None = None  # why
    cells: int = 0
    subtype_cells: int = 0
    donors: dict[str, int] = {}  # each one's cells
    arms: dict[str, Recovery] = {}


class Comparison(Record):
    cohort: str
    estimator: Estimator
    cap: str
    cases: int
    controls: int
    cells: int
    median_cells: float
    short_donors: dict[str, int]  # those with fewer cells than the cap, and how many they have
    arms: dict[str, ArmResult]
    gains: dict[str, Gain]


class Level(Comparison):
    unchanged_donors: int  # whose cells are the same as at the level below


class Curves(Record):
    false_positive_rate: list[float]
    true_positive_rate: list[float]
    case_probabilities: list[float]
    control_probabilities: list[float]
    calibration: list[CalibrationBin]


class Lead(Record):
    """A main arm's AUC minus a control's."""

    delta: float
    ci95: Interval | None


class ControlResult(ControlFacts, ArmResult):
    leads: dict[str, Lead]  # of each main arm that it is held against
    rivals: list[str]  # those that it explains the label about as well as


class ArmNull(Record):
    observed: float  # the pooled AUC, by the null's classifier
    mean: float
    percentile95: float
    p: float
    histogram: list[int]  # equal bins from 0 to 1


class NullResult(Record):
    draws: int
    movable_donors: int
    arms: dict[str, ArmNull]


class StratumResult(StratumFacts):
    comparison: Comparison | None  # None with too few donors
    p_holm: dict[str, float | None]  # each arm's p against one half, across all arms and strata


class Removal(Record):
    donors: list[str]  # more than one only in a class of over 100
    label: int
    delta: float


class Prospect(Record):
    """What one number of donors can detect."""

    donors: int
    detectable_gain: float | None
    chances: list[float]  # at each of the outlook's gains


class Outlook(Record):
    """The chance of passing all of H1. Detectable and needed mean a chance of `wanted`."""

    noise: Literal["assumed", "observed"]
    cases: int
    controls: int
    baseline_auc: float
    gain_spread: float
    wanted: float
    gains: list[float]
    donors_needed: list[int | None]  # at each gain
    own: Prospect  # with this cohort's donors
    others: list[Prospect]
    ruled_out_above: float | None  # the observed gain's upper 95% bound

    @property
    def rules_any_out(self) -> bool:
        """A gain cannot take an AUC above 1, so a bound beyond that excludes nothing."""
        return self.ruled_out_above is not None and self.ruled_out_above < 1 - self.baseline_auc


class Beside(Record):
    """A value of this run, and the one quoted from the study that it replicates."""

    quantity: str
    ours: float | None
    our_ci95: Interval | None
    quoted: float
    quoted_ci95: Interval | None


class FineTuned(Record):
    """One model on one of H3's cohorts, by its donors' mean scores."""

    cases: int
    controls: int
    cells: int
    tuned: ArmResult
    from_random_weights: ArmResult
    gain: Gain


class Outline(RunFile):
    """What every kind of study states."""

    FILE: ClassVar[str] = "results.json"
    simulated: bool
    untrained: bool
    exploratory: bool
    warnings: list[str]
    facts: Facts
    plan: dict[str, JsonValue]  # with its defaults filled in
    history: list[Entry]

    @property
    def marks(self) -> list[str]:
        """What every page and figure must say of the data and the weights."""
        mixed = not all(model.untrained for model in self.facts.models.values())
        weights = "Includes an untrained control" if mixed else "Untrained weights"
        return ["Simulated data"] * self.simulated + [weights] * self.untrained


class Results(Outline):
    primary: Comparison
    registered: Comparison | None
    levels: list[Level]
    transfer: dict[str, Comparison]
    head_to_head: list[HeadToHead] = []
    subtypes: Annotated[Subtypes | None, IF_ANY] = None
    fine_tuned: Annotated[dict[str, dict[str, FineTuned]], IF_ANY] = {}  # by model and cohort
    curves: dict[str, Curves]
    permutation: NullResult | None
    controls: dict[str, ControlResult]
    adjusted_gains: dict[str, Gain]  # with the covariates regressed out of both arms
    strata: list[StratumResult]
    removals: dict[str, list[Removal]]  # each model's gain without each donor, lowest first
    resampled: dict[int, Comparison]  # by cell-sampling seed
    power: dict[str, Outlook | None]  # by model; None where the gain has no variance
    quoted: list[Elsewhere]  # other studies' gains; none is ours
    beside_published: list[Beside]

    @property
    def checks_covariates(self) -> bool:
        return any(one.kind in ("covariates", "adjusted") for one in self.controls.values())
