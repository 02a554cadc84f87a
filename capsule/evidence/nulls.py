"""The AUCs that shuffled labels reached."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsule.arrays import Floats, Ints
from capsule.evidence.record import reading

NULL_FILE = "evidence/null.npz"


@dataclass(frozen=True)
class Null:
    observed: dict[str, float]  # each arm's pooled AUC on the real labels, by the same classifier
    draws: dict[str, Floats]
    groups: Ints  # labels moved only between donors with the same number


def write_null(folder: Path, null: Null) -> None:
    np.savez(
        folder / NULL_FILE,
        arms=list(null.draws),
        observed=list(null.observed.values()),
        draws=list(null.draws.values()),
        groups=null.groups,
    )


def read_null(folder: Path) -> Null:
    with reading(folder / NULL_FILE), np.load(folder / NULL_FILE) as stored:
        arms = stored["arms"].tolist()
        observed = dict(zip(arms, stored["observed"].tolist(), strict=True))
        return Null(observed, dict(zip(arms, stored["draws"], strict=True)), stored["groups"])
