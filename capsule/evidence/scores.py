"""The held-out scores, the splits behind them and the features that they came from."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.choices import StratumKind
from capsule.errors import InputError
from capsule.stats.calibrated import Pairs
from capsule.stats.designs import FoldFeatures

PRIMARY, REGISTERED = "primary", "registered"

_PREDICTIONS = ("analysis", "cohort", "arm", "donor", "label", "score", "probability")
_SPLITS = ("analysis", "fold", "role", "cohort", "donor")
# A spreadsheet runs text that starts with one of these. The apostrophe makes escaping reversible.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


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

    def only(self, arms: Iterable[str]) -> "Scores":
        return replace(self, arms={arm: self.arms[arm] for arm in arms})

    def without_features(self) -> "Scores":
        arms = {arm: replace(found, features=None) for arm, found in self.arms.items()}
        return replace(self, arms=arms)


class Predictions(NamedTuple):
    """One arm in one analysis, as read back."""

    labels: Bools
    scores: Floats
    probabilities: Floats
    pairs: Pairs | None

    @property
    def refitted(self) -> Pairs:
        if self.pairs is None:
            raise InputError(
                "The run folder lacks a file evidence/pairs-*.npz. Copy it again, whole."
            )
        return self.pairs


def write_scores(folder: Path, analyses: Mapping[str, Scores]) -> None:
    predictions = (
        (name, donor.cohort, arm, donor.id, int(donor.label), float(score), float(probability))
        for name, analysis in analyses.items()
        for arm, found in analysis.arms.items()
        for donor, score, probability in zip(
            (analysis.donors[index] for index in np.nonzero(~analysis.training)[1].tolist()),
            found.scores,
            found.probabilities,
            strict=True,
        )
    )
    splits = (
        (name, fold, "train" if trains else "test", donor.cohort, donor.id)
        for name, analysis in analyses.items()
        for fold, training in enumerate(analysis.training)
        for donor, trains in zip(analysis.donors, training, strict=True)
    )
    _write_table(folder / "predictions.csv", _PREDICTIONS, predictions)
    _write_table(folder / "splits.csv", _SPLITS, splits)
    (folder / "evidence").mkdir(exist_ok=True)
    # Numbered files, since users' names need not be safe in a path.
    for number, (name, analysis) in enumerate(analyses.items()):
        _write_features(folder / "evidence", number, name, analysis)
        _write_pairs(folder / "evidence" / f"pairs-{number}.npz", name, analysis)


def _write_features(folder: Path, number: int, name: str, analysis: Scores) -> None:
    for arm_number, (arm, found) in enumerate(analysis.arms.items()):
        if isinstance(found.features, np.ndarray):
            np.savez(
                folder / f"features-{number}-{arm_number}.npz",
                analysis=name,
                arm=arm,
                cohorts=[donor.cohort for donor in analysis.donors],
                donors=[donor.id for donor in analysis.donors],
                features=found.features,
                c=found.c,
            )


def _write_pairs(path: Path, name: str, analysis: Scores) -> None:
    if pairs := {arm: found.pairs for arm, found in analysis.arms.items() if found.pairs}:
        np.savez(
            path,
            analysis=name,
            arms=list(pairs),
            wins=[found.wins for found in pairs.values()],
            replicates=[found.replicates for found in pairs.values()],
            groups=next(iter(pairs.values())).groups,
        )


def _read_pairs(folder: Path) -> dict[tuple[str, str], Pairs]:
    found = {}
    for path in (folder / "evidence").glob("pairs-*.npz"):
        with np.load(path) as stored:
            arms = zip(stored["arms"].tolist(), stored["wins"], stored["replicates"], strict=True)
            for arm, wins, replicates in arms:
                found[str(stored["analysis"]), arm] = Pairs(wins, replicates, stored["groups"])
    return found


def read_predictions(folder: Path) -> dict[str, dict[str, Predictions]]:
    """By analysis, then arm. An analysis lists the same donors in the same order for every arm."""
    rows: dict[tuple[str, str], list[list[float]]] = defaultdict(list)
    with (folder / "predictions.csv").open(encoding="utf-8", newline="") as stream:
        for row in csv.DictReader(stream):
            key = (row["analysis"].removeprefix("'"), row["arm"].removeprefix("'"))
            rows[key].append([float(row[column]) for column in _PREDICTIONS[-3:]])
    analyses: dict[str, dict[str, Predictions]] = defaultdict(dict)
    pairs = _read_pairs(folder)
    for (analysis, arm), values in rows.items():
        labels, scores, probabilities = np.array(values).T
        analyses[analysis][arm] = Predictions(
            labels == 1, scores, probabilities, pairs.get((analysis, arm))
        )
    return dict(analyses)


def _write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    def inert(value: object) -> object:
        risky = isinstance(value, str) and value.startswith(_FORMULA_STARTS)
        return f"'{value}" if risky else value

    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(header)
        writer.writerows(map(inert, row) for row in rows)
