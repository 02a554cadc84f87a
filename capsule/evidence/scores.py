"""The held-out scores, the splits behind them and the features that they came from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.choices import StratumKind
from capsule.evidence.record import numbered_files, reading
from capsule.stats.calibrated import Pairs
from capsule.stats.designs import FoldFeatures

PRIMARY, REGISTERED = "primary", "registered"


def level_analysis(cap: int | str) -> str:
    return f"cells-{cap}"


def transfer_analysis(cohort: str) -> str:
    return f"transfer-{cohort}"


def stratum_analysis(kind: StratumKind, name: str) -> str:
    return f"{kind.replace('_', '-')}-{name}"


def seed_analysis(seed: int) -> str:
    return f"seed-{seed}"


class Donor(NamedTuple):
    cohort: str
    id: str
    label: bool


@dataclass(frozen=True)
class ArmScores:
    scores: Floats  # one for each held-out donor, fold by fold
    probabilities: Floats
    features: FoldFeatures | None
    c: Floats  # (folds,)
    pairs: Pairs | None  # in a calibrated analysis


@dataclass(frozen=True)
class Scores:
    """One analysis."""

    donors: Sequence[Donor]
    training: Bools  # (folds, donors)
    arms: Mapping[str, ArmScores]

    @property
    def labels(self) -> Bools:
        return np.array([donor.label for donor in self.donors])

    @property
    def held_out(self) -> list[Donor]:
        """Fold by fold, as an arm's scores are."""
        return [self.donors[index] for index in np.nonzero(~self.training)[1].tolist()]

    def predictions(self) -> dict[str, "Predictions"]:
        labels = np.array([donor.label for donor in self.held_out])
        return {
            name: Predictions(labels, arm.scores, arm.probabilities, arm.pairs)
            for name, arm in self.arms.items()
        }

    def only(self, arms: Iterable[str]) -> "Scores":
        return replace(self, arms={arm: self.arms[arm] for arm in arms})

    def without_features(self) -> "Scores":
        arms = {arm: replace(found, features=None) for arm, found in self.arms.items()}
        return replace(self, arms=arms)


class Predictions(NamedTuple):
    """One arm's held-out donors in one analysis."""

    labels: Bools
    scores: Floats
    probabilities: Floats
    pairs: Pairs | None

    @property
    def refitted(self) -> Pairs:
        if self.pairs is None:
            raise ValueError("a calibrated analysis has no pair matrix")
        return self.pairs


def scores_file(number: int) -> str:
    """Numbered, since users' names need not be safe in a path."""
    return f"evidence/scores-{number}.npz"


def features_file(number: int, arm_number: int) -> str:
    return f"evidence/features-{number}-{arm_number}.npz"


def write_scores(folder: Path, analyses: Mapping[str, Scores]) -> None:
    (folder / "evidence").mkdir(exist_ok=True)
    for number, (name, analysis) in enumerate(analyses.items()):
        arms = list(analysis.arms.values())
        cohorts, donors, labels = zip(*analysis.donors, strict=True)
        pairs = [arm.pairs for arm in arms if arm.pairs]
        np.savez_compressed(
            folder / scores_file(number),
            analysis=name,
            cohorts=cohorts,
            donors=donors,
            labels=labels,
            training=analysis.training,
            arms=list(analysis.arms),
            scores=[arm.scores for arm in arms],
            probabilities=[arm.probabilities for arm in arms],
            c=[arm.c for arm in arms],
            wins=[found.wins for found in pairs],
            replicates=[found.replicates for found in pairs],
            groups=pairs[0].groups if pairs else [],
        )
        for arm_number, (arm, found) in enumerate(analysis.arms.items()):
            if isinstance(found.features, np.ndarray):
                path = folder / features_file(number, arm_number)
                np.savez(path, analysis=name, arm=arm, features=found.features)


def read_scores(folder: Path) -> dict[str, Scores]:
    """Every analysis, in the order of its file's number, without the features."""
    analyses = {}
    for path in numbered_files(folder, scores_file):
        with reading(path), np.load(path) as stored:
            columns = (stored[key].tolist() for key in ("cohorts", "donors", "labels"))
            donors = [Donor(*row) for row in zip(*columns, strict=True)]
            if not all(np.isfinite(stored[key]).all() for key in ("scores", "probabilities")):
                raise ValueError("a score or probability is not finite")
            refits = zip(stored["wins"], stored["replicates"], strict=True)
            pairs = [Pairs(wins, replicates, stored["groups"]) for wins, replicates in refits]
            rows = zip(
                *(stored[key] for key in ("arms", "scores", "probabilities", "c")), strict=True
            )
            arms = {
                str(arm): ArmScores(scores, probabilities, None, c, pairs[index] if pairs else None)
                for index, (arm, scores, probabilities, c) in enumerate(rows)
            }
            analyses[str(stored["analysis"])] = Scores(donors, stored["training"], arms)
    return analyses
