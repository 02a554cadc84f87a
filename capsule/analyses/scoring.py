"""What the analyses share: running their tasks, and recording scores as evidence."""

import operator
from collections.abc import Hashable, Mapping
from typing import Protocol, TypeVar

from scipy.special import expit

from capsule.arrays import Floats
from capsule.cohorts.selection import Selection
from capsule.cohorts.splits import Split
from capsule.evidence.cell_scores import CellScores
from capsule.evidence.scores import ArmScores, Donor
from capsule.progress import Advance, progress
from capsule.stats.calibrated import Pairs
from capsule.stats.classifier import Scored
from capsule.stats.designs import FoldFeatures
from capsule.tasks import Pool

_Key = TypeVar("_Key", bound=Hashable)
_Result = TypeVar("_Result", covariant=True)


class Job(Protocol[_Result]):
    @property
    def cost(self) -> int:
        """What its reports of progress add up to."""

    def __call__(self, advance: Advance) -> _Result: ...


def run_all(stage: str, jobs: Mapping[_Key, Job[_Result]], pool: Pool) -> dict[_Key, _Result]:
    """The longest first. A job that stands under two keys runs once."""
    distinct = sorted({id(job): job for job in jobs.values()}.values(), key=lambda job: -job.cost)
    with progress(stage, sum(job.cost for job in distinct)) as advance:
        found = dict(
            zip(map(id, distinct), pool.map(operator.call, distinct, advance), strict=True)
        )
    return {key: found[id(job)] for key, job in jobs.items()}


def cell_scores(
    split: Split, arms: Mapping[str, Floats], source: Split | None = None
) -> CellScores:
    """`source` is the split behind the model that the arms began from."""
    parts = [*((role, cells) for role, cells in source or () if role != "test"), *split]
    members = [(role, donor) for role, cells in parts for donor in donors_of(cells)]
    return CellScores(members, split.test.donor_of(split.test.positions), arms)


def donors_of(*selections: Selection) -> list[Donor]:
    return [
        Donor(cells.cohort.name, donor, bool(label))
        for cells in selections
        for donor, label in zip(cells.donors, cells.labels, strict=True)
    ]


def arm_scores(
    scored: Scored, offset: float, features: FoldFeatures, pairs: Pairs | None = None
) -> ArmScores:
    scores = scored.scores.ravel()
    return ArmScores(scores, expit(scores + offset), features, scored.c, pairs)
