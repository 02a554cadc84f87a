"""All that the expensive half of a run hands to the cheap half."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from capsule.evidence.attention import Attention, attention_file
from capsule.evidence.cell_scores import CellScores, read_cell_scores, write_cell_scores
from capsule.evidence.clusters import Clusters
from capsule.evidence.facts import Facts
from capsule.evidence.nulls import Null, read_null, write_null
from capsule.evidence.record import numbered_files, reading
from capsule.evidence.scores import Scores, read_scores, write_scores
from capsule.evidence.tables import Row, tables_of, write_table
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
    analyses: Mapping[str, Scores] = field(default_factory=dict)
    null: Null | None = None
    clusters: Clusters | None = None
    cell_scores: Mapping[str, CellScores] = field(default_factory=dict)
    attention: Sequence[Attention] = ()

    @property
    def tables(self) -> dict[str, Iterator[Row]]:
        return tables_of(self.analyses, self.cell_scores)

    def write(self, folder: Path) -> None:
        (folder / PLAN_FILE).write_bytes(self.plan_text)
        shared = self.lock.model_copy(update={"salt": None})
        (folder / LOCK_FILE).write_text(shared.as_text(), encoding="utf-8")
        self.facts.write(folder)
        write_scores(folder, self.analyses)
        write_cell_scores(folder, self.cell_scores)
        for number, attention in enumerate(self.attention):
            attention.write(folder / attention_file(number))
        for name, rows in self.tables.items():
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
        null = None if plan.transfer or plan.permutation.draws == 0 else read_null(folder)
        facts = Facts.read(folder)
        tested = (
            plan.hypotheses.h2 and plan.clustered in facts.cohorts and not facts.subtypes_untestable
        )
        clusters = Clusters.read(folder) if tested else None
        attention = list(map(Attention.read, numbered_files(folder, attention_file)))
        scores, cell_scores = read_scores(folder), read_cell_scores(folder)
        return cls(plan, text, lock, facts, scores, null, clusters, cell_scores, attention)
