"""`capsule compare`: AUCs and paired tests for scores that were made elsewhere."""

from itertools import combinations
from pathlib import Path
from typing import TypedDict

from capsule.choices import BOOTSTRAP_DRAWS, DEFAULT_SEED
from capsule.score_table import read_score_table
from capsule.stats.bootstrap import bootstrap_difference, resampled_aucs
from capsule.stats.delong import Interval, auc_with_interval, paired_difference


class ArmSummary(TypedDict):
    auc: float
    ci95: list[float] | None


class PairSummary(TypedDict):
    a: str
    b: str
    delta: float
    delong_p_two_sided: float | None
    delong_p_greater: float | None
    bootstrap_ci95: list[float] | None
    bootstrap_p_greater: float | None


class Compared(TypedDict):
    arms: dict[str, ArmSummary]
    pairs: list[PairSummary]


def compare(table: str | Path) -> Compared:
    """Compare every pair of arms in a CSV table `donor,label,<one column an arm>`."""
    read = read_score_table(Path(table))
    labels, scores = read.labels, read.scores
    draws = resampled_aucs(list(scores.values()), labels, BOOTSTRAP_DRAWS, DEFAULT_SEED)
    resampled = dict(zip(scores, draws, strict=True))

    def arm(name: str) -> ArmSummary:
        found = auc_with_interval(scores[name], labels)
        return {"auc": found.estimate, "ci95": _as_list(found.ci95)}

    def pair(a: str, b: str) -> PairSummary:
        test = paired_difference(scores[a], scores[b], labels)
        bootstrap = bootstrap_difference(resampled[a], resampled[b], labels)
        return {
            "a": a,
            "b": b,
            "delta": test.estimate,
            "delong_p_two_sided": test.p_two_sided,
            "delong_p_greater": test.p_greater,
            "bootstrap_ci95": _as_list(bootstrap.ci95),
            "bootstrap_p_greater": bootstrap.p_greater,
        }

    return {
        "arms": {name: arm(name) for name in scores},
        "pairs": [pair(a, b) for a, b in combinations(scores, 2)],
    }


def _as_list(interval: Interval | None) -> list[float] | None:
    return list(interval) if interval else None
