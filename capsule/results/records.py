"""`results.json`. An undefined value is null."""

from typing import ClassVar

from capsule.evidence.facts import Facts
from capsule.evidence.record import Record, RunFile
from capsule.stats.calibration import CalibrationBin
from capsule.stats.delong import Interval


class ArmResult(Record):
    auc: float
    ci95: Interval | None
    brier: float


class Gain(Record):
    """A model's AUC minus the baseline's."""

    delta: float
    delong_ci95: Interval | None
    delong_p_two_sided: float | None
    delong_p_holm: float | None
    bootstrap_ci95: Interval | None
    bootstrap_p_greater: float | None


class Comparison(Record):
    cohort: str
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


class Results(RunFile):
    FILE: ClassVar[str] = "results.json"

    simulated: bool
    untrained: bool
    exploratory: bool
    warnings: list[str]
    primary: Comparison
    levels: list[Level]
    transfer: dict[str, Comparison]
    curves: dict[str, Curves]
    facts: Facts

    @property
    def marks(self) -> list[str]:
        """What every page and figure must say of the data and the weights."""
        mixed = not all(model.untrained for model in self.facts.models.values())
        weights = "Includes an untrained control" if mixed else "Untrained weights"
        return ["Simulated data"] * self.simulated + [weights] * self.untrained
