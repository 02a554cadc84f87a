"""The AUCs that shuffled labels reached."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsule.arrays import Floats

_FILE = "evidence/null.npz"


@dataclass(frozen=True)
class Null:
    observed: dict[str, float]  # each arm's pooled AUC on the real labels, by the same classifier
    draws: dict[str, Floats]
    movable: int  # donors whose group holds both labels


def write_null(folder: Path, null: Null) -> None:
    np.savez(
        folder / _FILE,
        arms=list(null.draws),
        observed=list(null.observed.values()),
        draws=list(null.draws.values()),
        movable=null.movable,
    )


def read_null(folder: Path) -> Null:
    with np.load(folder / _FILE) as stored:
        arms = stored["arms"].tolist()
        observed = dict(zip(arms, stored["observed"].tolist(), strict=True))
        return Null(observed, dict(zip(arms, stored["draws"], strict=True)), int(stored["movable"]))
