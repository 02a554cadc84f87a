"""What a report is made from."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Self

from capsule.evidence.clusters import Clusters
from capsule.evidence.facts import CohortFacts
from capsule.evidence.manifest import Manifest
from capsule.evidence.whole import PLAN_FILE
from capsule.judge.clauses import Verdict, Verdicts
from capsule.plans.loading import load_plan
from capsule.plans.schema import Plan
from capsule.results.records import Results


@dataclass(frozen=True)
class Findings:
    plan: Plan
    results: Results
    judged: Verdicts
    manifest: Manifest  # for hashes, versions and times only
    clusters: Clusters | None  # for the UMAP only

    @classmethod
    def read(cls, folder: Path) -> Self:
        plan = load_plan(folder / PLAN_FILE).plan
        results = Results.read(folder)
        clusters = Clusters.read(folder) if results.subtypes and results.subtypes.arms else None
        return cls(plan, results, Verdicts.read(folder), Manifest.read(folder), clusters)

    @property
    def cohort(self) -> CohortFacts:
        return self.results.facts.cohorts[self.results.primary.cohort]

    @property
    def models(self) -> list[str]:
        """Those that ran."""
        return list(self.results.primary.gains)

    @property
    def by_hypothesis(self) -> dict[str, list[Verdict]]:
        order = list(self.judged.questions)
        verdicts = sorted(self.judged.verdicts, key=lambda verdict: order.index(verdict.id))
        return {name: list(group) for name, group in groupby(verdicts, lambda verdict: verdict.id)}

    @property
    def on_the_gain(self) -> list[Verdict]:
        return [verdict for verdict in self.judged.verdicts if verdict.id in ("H1", "H1c")]

    @property
    def claimed(self) -> list[str]:
        """The models that beat the baseline: by H1, and by H1c where the plan has it."""
        deciding = self.on_the_gain
        failed = {verdict.arm for verdict in deciding if verdict.outcome != "supported"}
        return [model for model in self.models if deciding and model not in failed]
