"""All that the expensive half of a run hands to the cheap half."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from capsule.evidence.clusters import Clusters
from capsule.evidence.facts import Facts
from capsule.evidence.nulls import Null, read_null, write_null
from capsule.evidence.record import reading
from capsule.evidence.scores import Scores, read_scores, write_scores
from capsule.evidence.tables import tables_of, write_table
from capsule.plans.loading import parse, read_small
from capsule.plans.locking import Lock
from capsule.plans.schema import Plan

PLAN_FILE, LOCK_FILE = "plan.yaml", "plan.lock"


@dataclass(frozen=True)
class Evidence:
    plan: Plan
    plan_text: bytes
    lock: Lock
    facts: Facts
    analyses: Mapping[str, Scores]
    null: Null | None
    clusters: Clusters | None

    def write(self, folder: Path) -> None:
        (folder / PLAN_FILE).write_bytes(self.plan_text)
        shared = self.lock.model_copy(update={"salt": None})
        (folder / LOCK_FILE).write_text(shared.as_text(), encoding="utf-8")
        self.facts.write(folder)
        write_scores(folder, self.analyses)
        for name, rows in tables_of(self.analyses).items():
            write_table(folder / name, rows)
        if self.null:
            write_null(folder, self.null)
        if self.clusters:
            self.clusters.write(folder)

    @classmethod
    def read(cls, folder: Path) -> Self:
        with reading(folder / PLAN_FILE):
            text = read_small(folder / PLAN_FILE)
            plan = parse(text, Plan, folder / PLAN_FILE)
        with reading(folder / LOCK_FILE):
            lock = parse(read_small(folder / LOCK_FILE), Lock, folder / LOCK_FILE)
        null = None if plan.permutation.draws == 0 else read_null(folder)
        facts = Facts.read(folder)
        tested = (
            plan.hypotheses.h2 and plan.clustered in facts.cohorts and not facts.subtypes_untestable
        )
        clusters = Clusters.read(folder) if tested else None
        return cls(plan, text, lock, facts, read_scores(folder), null, clusters)
