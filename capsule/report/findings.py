"""What a report is made from."""

from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Generic, TypeVar

from capsule.evidence.clusters import Clusters
from capsule.evidence.facts import CohortFacts
from capsule.evidence.manifest import Manifest
from capsule.evidence.whole import PLAN_FILE
from capsule.judge.clauses import Verdict, Verdicts
from capsule.plans.loading import load_plan
from capsule.plans.schema import Plan
from capsule.results.records import Outline, Results
from capsule.results.transfer_records import TransferResults

_Results = TypeVar("_Results", bound=Outline, covariant=True)


@dataclass(frozen=True)
class Study(Generic[_Results]):
    plan: Plan
    results: _Results
    judged: Verdicts
    manifest: Manifest  # for hashes, versions and times only

    @property
    def cohort(self) -> CohortFacts:
        return self.results.facts.cohorts[self.plan.primary]

    @property
    def models(self) -> list[str]:
        """Those that ran."""
        return list(self.results.facts.models)

    @property
    def by_hypothesis(self) -> dict[str, list[Verdict]]:
        order = list(self.judged.questions)
        verdicts = sorted(self.judged.verdicts, key=lambda verdict: order.index(verdict.id))
        return {name: list(group) for name, group in groupby(verdicts, lambda verdict: verdict.id)}


TransferFindings = Study[TransferResults]


@dataclass(frozen=True)
class Findings(Study[Results]):
    clusters: Clusters | None  # for the UMAP only

    @property
    def on_the_gain(self) -> list[Verdict]:
        return [verdict for verdict in self.judged.verdicts if verdict.id in ("H1", "H1c")]

    @property
    def claimed(self) -> list[str]:
        """The models that beat the baseline: by H1, and by H1c where the plan has it."""
        deciding = self.on_the_gain
        failed = {verdict.arm for verdict in deciding if verdict.outcome != "supported"}
        return [model for model in self.models if deciding and model not in failed]


def read_findings(folder: Path) -> Findings | TransferFindings:
    plan = load_plan(folder / PLAN_FILE).plan
    stated = Verdicts.read(folder), Manifest.read(folder)
    if plan.transfer:
        return Study(plan, TransferResults.read(folder), *stated)
    results = Results.read(folder)
    clusters = Clusters.read(folder) if results.subtypes and results.subtypes.arms else None
    return Findings(plan, results, *stated, clusters)
