"""The analyses that score cells: each test cell's log-odds in every arm, and who had which role."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsule.arrays import Bools, Floats, Ints
from capsule.choices import BASELINE, Role
from capsule.evidence.facts import GroupFacts
from capsule.evidence.record import numbered_files, reading
from capsule.evidence.scores import Donor
from capsule.wording import exact_percent

FINE_TUNED, ZERO_SHOT, FEW_SHOT = "fine-tuned", "zero-shot", "few-shot"
PRETRAINED_ONLY, FROM_RANDOM, PROBE = "pretrained-only", "from-random", "probe"
ARMS = (FINE_TUNED, ZERO_SHOT, FEW_SHOT, PRETRAINED_ONLY, FROM_RANDOM, PROBE, BASELINE)


def fine_tuning_analysis(cohort: str) -> str:
    return f"fine-tuning-{cohort}"


def tuned_arm(model: str) -> str:
    return f"{FINE_TUNED}-{model}"


def from_random_arm(model: str) -> str:
    return f"{FROM_RANDOM}-{model}"


def group_analysis(group: GroupFacts, fraction: float = 1, *, by_cell: bool = False) -> str:
    split = "cell-split" if by_cell else "donor-split"
    return f"{split}/{group.cohort}/{exact_percent(fraction)}/{group.stratum}"


@dataclass(frozen=True)
class CellScores:
    members: Sequence[tuple[Role, Donor]]
    donor_of: Ints  # of each test cell, among `tested`
    arms: Mapping[str, Floats]

    @property
    def tested(self) -> list[Donor]:
        return [donor for role, donor in self.members if role == "test"]

    @property
    def labels(self) -> Bools:
        return np.array([donor.label for donor in self.tested])

    def donor_scores(self, arm: str) -> Floats:
        """The mean of each tested donor's cells."""
        means: Floats = np.bincount(self.donor_of, self.arms[arm]) / np.bincount(self.donor_of)
        return means


def cell_scores_file(number: int) -> str:
    return f"evidence/cells-{number}.npz"


def write_cell_scores(folder: Path, analyses: Mapping[str, CellScores]) -> None:
    for number, (name, analysis) in enumerate(analyses.items()):
        roles, members = zip(*analysis.members, strict=True)
        cohorts, donors, labels = zip(*members, strict=True)
        np.savez_compressed(
            folder / cell_scores_file(number),
            analysis=name,
            roles=roles,
            cohorts=cohorts,
            donors=donors,
            labels=labels,
            donor_of=analysis.donor_of,
            arms=list(analysis.arms),
            scores=list(analysis.arms.values()),
        )


def read_cell_scores(folder: Path) -> dict[str, CellScores]:
    analyses = {}
    for path in numbered_files(folder, cell_scores_file):
        with reading(path), np.load(path) as stored:
            columns = (stored[key].tolist() for key in ("roles", "cohorts", "donors", "labels"))
            found = CellScores(
                [(role, Donor(*donor)) for role, *donor in zip(*columns, strict=True)],
                stored["donor_of"],
                dict(zip(stored["arms"].tolist(), stored["scores"], strict=True)),
            )
            analyses[name := str(stored["analysis"])] = found
            _check(name, found)
    return analyses


def _check(name: str, found: CellScores) -> None:
    if not all(np.isfinite(scores).all() for scores in found.arms.values()):
        raise ValueError("a score is not finite")
    if not np.array_equal(np.unique(found.donor_of), np.arange(len(found.tested))):
        raise ValueError("the cells do not fit the donors")
    donors = [donor[:2] for _, donor in found.members]
    if len(set(donors)) < len(donors) and not name.startswith("cell-split"):
        raise ValueError("a donor has two roles")
