"""What page one of a transfer study warns of."""

from collections.abc import Iterator

from capsule.choices import POOLED
from capsule.plans.schema import Plan
from capsule.results.cautions import input_cautions, standing_cautions
from capsule.results.transfer_records import TransferResults
from capsule.wording import named_or_counted, number, some

_FEW_TEST_DONORS = 10  # in a class
_INFLATED = 0.1  # of cell AUC


def transfer_cautions(plan: Plan, results: TransferResults) -> list[str]:
    return [
        *standing_cautions(results),
        *_about_design(plan, results),
        *input_cautions(plan, results),
    ]


def _about_design(plan: Plan, results: TransferResults) -> Iterator[str]:
    facts = results.facts
    if results.untrained:
        yield "With untrained weights, pretrained-only and from-random are one and the same arm."
    inflated = [
        (honest.arms[arm].auc.value, found.auc.value, f"{arm} on {leaky.cohort} in {leaky.stratum}")
        for honest, leaky in results.both_splits
        for arm, found in leaky.arms.items()
    ]
    before, after, whose = max(inflated, key=lambda row: row[1] - row[0], default=(0, 0, ""))
    if after - before >= _INFLATED:
        yield (
            f"Splitting cells in place of donors would raise the cell AUC of {whose} from "
            f"{number(before)} to {number(after)}. No verdict uses that split."
        )
    rule = plan.hypotheses.t1
    if rule and (easy := sum(p.all_case_f1 > rule.min_f1 for p in results.pairs(rule.fraction))):
        yield (
            f"In {some(easy, 'pair')}, calling every cell a case has an F1 over {rule.min_f1:g}. "
            "T1 counts a pair only where the model does better than that."
        )
    if unmatched := [name for name in facts.cohorts if not plan.cohorts[name].dataset]:
        yield (
            f"Controls are not matched by dataset in {named_or_counted(unmatched, 'cohort')}. If "
            "a cohort mixes datasets or batches, name that column as its 'dataset'."
        )
    for name in facts.cohorts:
        groups = [group for group in facts.groups if group.cohort == name]
        if lacking := [group.stratum for group in groups if group.untestable]:
            where = "any stratum" if POOLED in lacking else named_or_counted(lacking, "cell type")
            yield f"{name}: not testable in {where}, so no verdict counts it there."
        tested = [group.sizes["test"] for group in groups if not group.untestable]
        if tested and (few := min(min(t.cases, t.controls) for t in tested)) < _FEW_TEST_DONORS:
            yield f"{name}: a class has as few as {few} test donors."
