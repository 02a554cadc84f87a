"""Does a model fine-tuned on one disease transfer to others within a cell type?

Every arm of an analysis learns from the same labelled cells and is tested on the same cells.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from capsule.analyses.attention import Attending
from capsule.analyses.cell_classifier import Embeddings, PrincipalComponents, Probing
from capsule.analyses.scoring import cell_scores, run_all
from capsule.arrays import Floats
from capsule.choices import BASELINE, POOLED
from capsule.cohorts.groups import Group
from capsule.cohorts.splits import Split, thinned
from capsule.evidence import cell_scores as names
from capsule.evidence.attention import Attention
from capsule.evidence.cell_scores import CellScores
from capsule.evidence.facts import TrainingFacts
from capsule.features.handles import ModelHandle
from capsule.features.tuning import Scoring, Tuning
from capsule.plans.schema import Plan
from capsule.plans.training import TransferPlan
from capsule.tasks import Pool

Key = tuple[str, str]  # an analysis and an arm


class Findings(NamedTuple):
    analyses: dict[str, CellScores]
    trainings: dict[str, dict[str, TrainingFacts]]
    attention: list[Attention]


class CrossDisease:
    """Lays out every task without running one."""

    def __init__(
        self, plan: Plan, section: TransferPlan, groups: Sequence[Group], model: ModelHandle
    ) -> None:
        self._plan, self._section, self._model = plan, section, model
        self._splits: dict[str, list[Split]] = {}  # by analysis: any source's, then its own
        self.sources: dict[Key, Scoring] = {}
        self.few_shot: dict[Key, Scoring] = {}
        self.probes: dict[tuple[str, tuple[str, ...]], Probing] = {}  # by arm and analyses
        self.attending: dict[Key, Attending] = {}
        testable = [group for group in groups if not group.facts.untestable]
        for source in (group for group in testable if group.facts.cohort == plan.primary):
            tuning = self._add_source(source)
            for group in (one for one in testable if one.facts.stratum == source.facts.stratum):
                self._add_attention(group, testable, tuning)
                if group is not source:
                    self._add_target(group, source.by_donor, tuning)

    def _add_source(self, group: Group) -> Tuning:
        """Returns the model of the split by donor, which every target starts from."""
        recipe, tunings = self._section.source.recipe, []
        for leaky, split in enumerate(filter(None, (group.by_donor, group.by_cell))):
            name = names.group_analysis(group.facts, by_cell=bool(leaky))
            tunings.append(Tuning.of(self._model, split.train, split.validation, recipe))
            self._splits[name] = [split]
            self.sources[name, names.FINE_TUNED] = Scoring(tunings[-1], [split.test.light])
            self._add_probe(BASELINE, PrincipalComponents(self._plan.baseline), split, [name])
        return tunings[0]

    def _add_target(self, group: Group, source: Split, tuning: Tuning) -> None:
        for leaky, split in enumerate(filter(None, (group.by_donor, group.by_cell))):
            analyses = []
            for fraction in [self._plan.lead_fraction] if leaky else self._section.fractions:
                name = names.group_analysis(group.facts, fraction, by_cell=bool(leaky))
                analyses.append(name)
                self._splits[name] = [source, few := split.few(fraction, self._plan.seed)]
                self._add_few_shot(name, few, tuning, comparators=not leaky)
            self._add_probe(BASELINE, PrincipalComponents(self._plan.baseline), split, analyses)
            if not leaky:
                self._add_probe(names.PROBE, Embeddings(tuning), split, analyses)

    def _add_few_shot(self, name: str, few: Split, source: Tuning, *, comparators: bool) -> None:
        def task(model: ModelHandle, after: Tuning | None = None) -> Scoring:
            recipe = self._section.few_shot.recipe
            tuning = Tuning.of(model, few.train, few.validation, recipe, after)
            return Scoring(tuning, [few.test.light])

        self.few_shot[name, names.FEW_SHOT] = task(self._model, source)
        if comparators:
            random = self._model.from_random_weights
            tasks = {model: task(model) for model in (self._model, random)}
            self.few_shot[name, names.PRETRAINED_ONLY] = tasks[self._model]
            self.few_shot[name, names.FROM_RANDOM] = tasks[random]

    def _add_probe(
        self,
        arm: str,
        features: PrincipalComponents | Embeddings,
        split: Split,
        analyses: list[str],
    ) -> None:
        labelled = [self._splits[name][-1] for name in analyses]
        self.probes[arm, tuple(analyses)] = Probing.of(features, split, labelled, self._plan)

    def _add_attention(self, group: Group, testable: Sequence[Group], tuning: Tuning) -> None:
        """The pooled list reads only the cell types with lists, or others' genes would vanish."""
        test, facts = group.by_donor.test, group.facts
        strata = [one for one in testable if one.facts.stratum != POOLED]
        if facts.stratum == POOLED and strata:
            theirs = [one.by_donor.test for one in strata if one.facts.cohort == facts.cohort]
            if not theirs:
                return
            test = test.where(np.any([cells.holds(test.positions) for cells in theirs], axis=0))
        cells = thinned(test, self._section.attention.cells / len(test.positions), self._plan.seed)
        sought = self._plan.hypotheses.t2.gene if self._plan.hypotheses.t2 else None
        self.attending[facts.cohort, facts.stratum] = Attending(facts, tuning, cells.light, sought)

    @property
    def jobs(self) -> list[Scoring]:
        return [*self.sources.values(), *self.few_shot.values()]

    def run(self, pool: Pool) -> Findings:
        scored = run_all("Fine-tuning on the source", self.sources, pool)
        scored |= run_all("Fine-tuning on the targets", self.few_shot, pool)
        arms: dict[str, dict[str, Floats]] = {name: {} for name in self._splits}
        trainings: dict[str, dict[str, TrainingFacts]] = {name: {} for name in self._splits}
        for (name, arm), found in scored.items():
            arms[name][arm], trainings[name][arm] = found.log_odds[0], found.facts
        for (arm, analyses), probed in run_all("Fitting the probes", self.probes, pool).items():
            for name, log_odds in zip(analyses, probed.log_odds, strict=True):
                arms[name][arm] = log_odds
                if probed.unchanged is not None:
                    arms[name][names.ZERO_SHOT] = probed.unchanged
        analyses_found = {
            name: cell_scores(own, {a: arms[name][a] for a in names.ARMS if a in arms[name]}, *rest)
            for name, (*rest, own) in self._splits.items()
        }
        attention = run_all("Reading attention", self.attending, pool)
        return Findings(analyses_found, trainings, list(attention.values()))
