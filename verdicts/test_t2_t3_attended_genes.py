"""T2 and T3: which of the most attended genes survive a split into cell types."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import T2
from capsule.results.transfer_records import GeneList

TRIVIAL = "A stratum has no more ranked genes than its list has places, so its list says nothing."


def stratified(trial: Trial, fewest: int) -> tuple[list[GeneList], bool]:
    """Each cell type's list, and whether all of them leave some gene out."""
    trial.model()
    if len(lists := trial.transfer.genes.stratified) < fewest:
        trial.not_testable(f"It needs {fewest} or more cell types with enough donors.")
    return lists, all(one.ranked > len(one.top) for one in lists)


@pytest.mark.rule("T2")
def test_t2_a_pooled_gene_vanishes(trial: Trial, rule: T2) -> None:
    """The named gene is in the pooled list and in no cell type's."""
    (lists, telling), pooled = stratified(trial, 1), trial.transfer.genes.pooled
    if not (pooled and pooled.find(rule.gene)):
        trial.not_testable(f"{rule.gene} is not in the pooled list.")
    holding = sum(bool(one.find(rule.gene)) for one in lists)
    trial.decide(
        clause(
            f"Of {len(lists)} lists, those with {rule.gene}", holding if telling else None, "≤", 0
        ),
        missing_cohorts=list(trial.transfer.facts.absent_cohorts),
        why_undefined=TRIVIAL,
    )


@pytest.mark.rule("T3")
def test_t3_some_gene_is_shared(trial: Trial) -> None:
    """Some gene is in every cell type's list."""
    (lists, telling), shared = stratified(trial, 2), trial.transfer.genes.shared_by_strata
    trial.decide(
        clause(f"Genes in all {len(lists)} lists", len(shared) if telling else None, "≥", 1),
        missing_cohorts=list(trial.transfer.facts.absent_cohorts),
        why_undefined=TRIVIAL,
    )
