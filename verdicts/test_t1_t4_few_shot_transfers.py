"""T1 and T4: with a few labels, the source's model tells a target's cases from its controls.

Both are judged on donors that no model has seen, in the cell types that have enough of them.
"""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import T1, T4
from capsule.results.transfer_records import CellAnalysis


def evaluated(trial: Trial, fraction: float) -> tuple[list[CellAnalysis], list[str]]:
    """The pairs of a target and a cell type, and the targets that are in none."""
    facts, targets = trial.transfer.facts, trial.plan.external
    if not targets:
        trial.not_testable("The plan has no target cohort.")
    if facts.absent_cohorts.keys() >= set(targets):
        trial.not_testable(f"No data for {', '.join(targets)}.")
    trial.model()
    if not (pairs := trial.transfer.pairs(fraction)):
        trial.not_testable("No cell type has enough donors in both the source and a target.")
    return pairs, [name for name in targets if all(pair.cohort != name for pair in pairs)]


@pytest.mark.rule("T1")
def test_t1_few_labels_give_a_high_f1(trial: Trial, rule: T1) -> None:
    """A few labels give a high F1 in most pairs of a cell type and a target.

    Where most cells are cases', calling every cell a case has a high F1. That does not count.
    """
    pairs, missing = evaluated(trial, rule.fraction)
    high = sum(round(p.lead.f1.value - max(rule.min_f1, p.all_case_f1), 12) > 0 for p in pairs)
    quantity = f"Share of the {len(pairs)} pairs with F1 over {rule.min_f1:g}"
    trial.decide(clause(quantity, high / len(pairs), ">", rule.min_share), missing_cohorts=missing)


@pytest.mark.rule("T4")
def test_t4_the_source_is_a_better_start(trial: Trial, rule: T4) -> None:
    """Starting from the source's model beats starting from the pretrained one.

    By AUC, since a shifted threshold alone can raise F1 where the labels mean nothing.
    """
    _, missing = evaluated(trial, rule.fraction)
    clauses = []
    for target in (one for one in trial.transfer.advantages if one.fraction == rule.fraction):
        bounds = target.gains["auc"].ci95
        quantity = f"{target.cohort}: lower 95% bound of the gain in cell AUC"
        clauses.append(clause(quantity, bounds[0] if bounds else None, ">", 0))
    trial.decide(*clauses, missing_cohorts=missing)
