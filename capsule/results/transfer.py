"""The transfer study's F1 and AUC, from the cells' scores in the evidence."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import get_args

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.choices import POOLED
from capsule.evidence.cell_scores import FEW_SHOT, FINE_TUNED, PRETRAINED_ONLY, group_analysis
from capsule.evidence.facts import GroupFacts
from capsule.evidence.whole import Evidence
from capsule.plans.training import TransferPlan
from capsule.results.transfer_records import Advantage, CellAnalysis, CellArm, Estimate, Metric
from capsule.stats.cell_metrics import donor_weights, f1_score, resampled_metrics, widened_interval
from capsule.stats.external import external_auc


class CellResults:
    def __init__(self, evidence: Evidence, section: TransferPlan) -> None:
        self._evidence, self._plan, self._section = evidence, evidence.plan, section
        self._groups = [group for group in evidence.facts.groups if not group.untestable]
        self._weights = cache(self._draw)

    def analyses(self) -> Iterator[CellAnalysis]:
        for group in self._groups:
            source = group.cohort == self._plan.primary
            for fraction in [1.0] if source else self._section.fractions:
                yield self._analysis(group, fraction, by_cell=False)
            if self._section.cell_split:
                yield self._analysis(group, 1 if source else self._plan.lead_fraction, by_cell=True)

    def advantages(self) -> Iterator[Advantage]:
        for cohort in self._plan.external:
            groups = [g for g in self._groups if g.cohort == cohort and g.stratum != POOLED]
            for fraction in self._section.fractions if groups else ():
                gains = self._gains([group_analysis(group, fraction) for group in groups])
                yield Advantage(cohort=cohort, fraction=fraction, strata=len(groups), gains=gains)

    def _analysis(self, group: GroupFacts, fraction: float, *, by_cell: bool) -> CellAnalysis:
        name = group_analysis(group, fraction, by_cell=by_cell)
        found, trainings = self._evidence.cell_scores[name], self._evidence.facts.trainings[name]
        labels, arms = found.labels, {}
        for arm in found.arms:
            by_donor = external_auc(found.donor_scores(arm), labels)
            resampled = self._resampled(name, arm, [name])
            arms[arm] = CellArm(
                **{metric: _estimate(values, labels) for metric, values in resampled.items()},
                donor_auc=Estimate(value=by_donor.estimate, ci95=by_donor.ci95),
            )
        return CellAnalysis(
            name=name,
            cohort=group.cohort,
            stratum=group.stratum,
            fraction=fraction,
            by_cell=by_cell,
            labelled_cells=(trainings.get(FEW_SHOT) or trainings[FINE_TUNED]).cells,
            test_cells=len(found.donor_of),
            test_cases=int(labels.sum()),
            test_controls=int((~labels).sum()),
            all_case_f1=f1_score(np.ones(len(found.donor_of)), labels[found.donor_of]),
            arms=arms,
            gains=self._gains([name]) if PRETRAINED_ONLY in arms else {},
        )

    def _gains(self, names: Sequence[str]) -> dict[Metric, Estimate]:
        """The mean over these analyses. They share donors, so each draw serves them all."""
        few, plain = (
            [self._resampled(name, arm, names) for name in names]
            for arm in (FEW_SHOT, PRETRAINED_ONLY)
        )
        labels = np.array(list(self._tested(names).values()))
        return {
            metric: _estimate(
                np.mean([a[metric] - b[metric] for a, b in zip(few, plain, strict=True)], 0), labels
            )
            for metric in get_args(Metric)
        }

    def _tested(self, names: Sequence[str]) -> dict[str, bool]:
        donors = {donor for name in names for donor in self._evidence.cell_scores[name].tested}
        return {donor.id: donor.label for donor in sorted(donors)}

    def _resampled(self, name: str, arm: str, among: Sequence[str]) -> dict[str, Floats]:
        found, donors = self._evidence.cell_scores[name], self._tested(among)
        places = np.searchsorted(list(donors), [donor.id for donor in found.tested])
        labels = tuple(donors.values())
        cells = found.arms[arm], places[found.donor_of]
        return vars(resampled_metrics(*cells, np.array(labels), self._weights(labels)))

    def _draw(self, labels: tuple[bool, ...]) -> Floats:
        return donor_weights(np.array(labels), self._plan.bootstrap_draws, self._plan.seed)


def _estimate(values: Floats, labels: Bools) -> Estimate:
    fewest = int(min(labels.sum(), (~labels).sum()))
    return Estimate(value=values[0], ci95=widened_interval(values[1:], fewest))
