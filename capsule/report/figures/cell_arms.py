"""What the transfer study's figures share: a look for each arm, and bands of estimates."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from capsule.choices import BASELINE
from capsule.evidence import cell_scores as arms
from capsule.report.figures import style
from capsule.results.transfer_records import CellAnalysis, Estimate

MOST_BANDS = 16
METRICS = {"f1": "Cell F1", "auc": "Cell AUC", "donor_auc": "Donor AUC"}
_ORDER = BASELINE, arms.FEW_SHOT, arms.PRETRAINED_ONLY, arms.ZERO_SHOT, arms.FROM_RANDOM, arms.PROBE
LOOKS = {arm: style.numbered_look(index) for index, arm in enumerate(_ORDER)}
LOOKS[arms.FINE_TUNED] = style.numbered_look(len(_ORDER) + 1)


def legend(analyses: Sequence[CellAnalysis]) -> dict[str, dict[str, Any]]:
    return {arm: LOOKS[arm] for arm in arms.ARMS if any(arm in one.arms for one in analyses)}


def label(one: CellAnalysis) -> str:
    return f"{one.cohort}: {one.stratum} ({one.test_cases}/{one.test_controls})"


def bands(
    axes: Axes,
    metric: str,
    analyses: Sequence[CellAnalysis],
    estimates: Sequence[Mapping[str, Estimate]],
    looks: Mapping[str, dict[str, Any]],
) -> None:
    """One band an analysis. The grey line is what a classifier that knows nothing reaches."""
    for place, (one, found) in enumerate(zip(analyses, estimates, strict=True)):
        offsets = np.linspace(-0.5, 0.5, len(found) + 2)[1:-1]
        for (name, estimate), offset in zip(found.items(), offsets, strict=True):
            row = style.ForestRow(name, estimate.value, estimate.ci95)
            style.mark_as(axes, looks[name] | {"markersize": 3}, row, place + offset, upright=False)
        axes.plot([chance(one, metric)] * 2, [place - 0.5, place + 0.5], **style.GUIDE)
        axes.axhline(place - 0.5, **style.RULE)
    style.label_rows(axes, list(map(label, analyses)))
    axes.set(xlabel=METRICS[metric], xlim=(-0.03, 1.03), xticks=[0, 0.5, 1])


def chance(one: CellAnalysis, metric: str) -> float:
    return one.all_case_f1 if metric == "f1" else 0.5
