"""What the analyses share: recording a classifier's scores as evidence."""

from scipy.special import expit

from capsule.cohorts.selection import Selection
from capsule.evidence.scores import ArmScores, Donor
from capsule.stats.calibrated import Pairs
from capsule.stats.classifier import Scored
from capsule.stats.designs import FoldFeatures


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
