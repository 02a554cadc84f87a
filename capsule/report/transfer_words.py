"""The transfer study's sentences. The title and the abstract follow the outcomes."""

from collections.abc import Iterator, Sequence
from statistics import median

from capsule.choices import BASELINE, POOLED
from capsule.evidence.cell_scores import FEW_SHOT, PRETRAINED_ONLY, ZERO_SHOT
from capsule.report import abstract, accounting
from capsule.report.accounting import Item
from capsule.report.figures import cell_arms, genes, learning_curves
from capsule.report.findings import TransferFindings
from capsule.report.narrative import rulings
from capsule.results.genes import STABILITY_DRAWS
from capsule.wording import exact_percent, interval, joined, named_or_counted, number, signed, some

_MOST_GENES_NAMED = 12


def context(found: TransferFindings) -> dict[str, object]:
    return {
        "title": _title(found),
        "abstract": " ".join(
            [_setting(found), *_few_shot(found), *_leak(found), *abstract.outcomes(found)]
        ),
        "narrative": {
            "few_shot": " ".join(
                [
                    *_few_shot(found),
                    *_advantages(found),
                    *rulings(found, "T1"),
                    *rulings(found, "T4"),
                ]
            ),
            "leak": " ".join(_leak(found)),
            "genes": " ".join([*_genes(found), *rulings(found, "T2"), *rulings(found, "T3")]),
        },
        "account": [*accounting.inputs_and_hypotheses(found), *_strata(found)],
        "limitations": list(_limitations(found)),
        "stability_draws": STABILITY_DRAWS,
        "drawn": {
            "bands": cell_arms.MOST_BANDS,
            "targets": learning_curves.MOST_TARGETS,
            "strata": learning_curves.MOST_STRATA,
            "lists": genes.MOST_LISTS,
            "ranks": genes.MOST_STRATA,
        },
    }


def _title(found: TransferFindings) -> str:
    source, targets = found.plan.primary, named_or_counted(found.plan.external, "cohort")
    where = "held-out simulated donors" if found.cohort.simulated else "held-out donors"
    t1, t4 = (found.by_hypothesis.get(name, [None])[0] for name in ("T1", "T4"))
    if t4 and t4.decided:
        verb = "helps" if t4.outcome == "supported" else "is not shown to help"
        every = " in every target" * (t4.outcome != "supported" and len(found.plan.external) > 1)
        return f"Prior fine-tuning on {source} {verb}{every or f' in {targets}'}, on {where}"
    if t1 and t1.decided:
        verb = "meets" if t1.outcome == "supported" else "does not meet"
        return f"Few-shot transfer from {source} to {targets} {verb} its bar on {where}"
    return f"Fine-tuning on {source} with {where}, and no verdict on transfer"


def _setting(found: TransferFindings) -> str:
    cohort, sizes = found.cohort, found.cohort.sizes(found.plan.cells)
    donors = (
        f"{sizes.cases:,} “{cohort.case}” and {sizes.controls:,} “{cohort.control}” "
        f"{'simulated ' * cohort.simulated}donors of {cohort.name} ({some(sizes.cells, 'cell')})"
    )
    if not (strata := {one.stratum for one in found.results.analyses}):
        return f"No model could be fine-tuned on the {donors}."
    return (
        f"We fine-tuned {found.models[0]} on cells from {donors}, pooled and in "
        f"{some(len(strata - {POOLED}), 'cell type')}, and tested it on other donors."
    )


def _spread(values: Sequence[float]) -> str:
    return number(median(values)) + f" (range {interval([min(values), max(values)])})" * bool(
        values[1:]
    )


def _few_shot(found: TransferFindings) -> Iterator[str]:
    if not (pairs := found.results.pairs(fraction := found.plan.lead_fraction)):
        return
    zero, plain, baseline = (
        number(median(pair.arms[arm].f1.value for pair in pairs))
        for arm in (ZERO_SHOT, PRETRAINED_ONLY, BASELINE)
    )
    few = _spread([pair.arms[FEW_SHOT].f1.value for pair in pairs])
    yield (
        f"Over {some(len(pairs), 'pair')} of a target and a cell type, with "
        f"{exact_percent(fraction)} of the labels, the median cell F1 was {few}. It was {zero} "
        f"with no labels, {plain} without the source, and {baseline} for the baseline."
    )


def _advantages(found: TransferFindings) -> Iterator[str]:
    rule = found.plan.hypotheses.t4
    fraction = rule.fraction if rule else found.plan.lead_fraction
    for one in (one for one in found.results.advantages if one.fraction == fraction):
        gain = one.gains["auc"]
        yield (
            f"In {one.cohort}, starting from the source changed the mean cell AUC by "
            f"{signed(gain.value)} ({interval(gain.ci95, signed=True)})."
        )


def _leak(found: TransferFindings) -> Iterator[str]:
    if both := found.results.both_splits:
        rises = [leaky.lead.auc.value - honest.lead.auc.value for honest, leaky in both]
        yield (
            f"Splitting cells in place of donors changed the fine-tuned models' cell AUC by "
            f"{signed(median(rises))} at the median, and by {signed(max(rises))} at most."
        )


def _genes(found: TransferFindings) -> Iterator[str]:
    lists = found.results.genes
    labels = {gene.gene: gene.label for one in lists.lists for gene in one.top}

    def named(names: Sequence[str]) -> str:
        rest = [f"{len(names) - _MOST_GENES_NAMED:,} more"] * (len(names) > _MOST_GENES_NAMED)
        return joined([*(labels[name] for name in names[:_MOST_GENES_NAMED]), *rest]) or "none"

    if lists.stratified[1:]:
        yield f"In every cell type's list: {named(lists.shared_by_strata)}."
    if lists.stratified:
        yield f"In the pooled list and in no cell type's: {named(lists.vanishing)}."
    if POOLED in lists.shared_by_cohorts:
        yield f"In every cohort's pooled list: {named(lists.shared_by_cohorts[POOLED])}."


def _strata(found: TransferFindings) -> Iterator[Item]:
    for name in found.results.facts.cohorts:
        groups = [group for group in found.results.facts.groups if group.cohort == name]
        tested = sum(not group.untestable for group in groups)
        planned = f"Pooled, and {some(len(groups) - 1, 'cell type')}"
        performed = f"{tested} of {len(groups)} had enough donors"
        yield Item(f"Strata of {name}", planned, performed, tested == len(groups))


def _limitations(found: TransferFindings) -> Iterator[str]:
    yield from accounting.standing_limits(found.results)
    yield (
        "There is one split of the donors, and each arm was trained once. The intervals resample "
        "the test donors alone, so another seed can move a result further than they suggest."
    )
    yield "A cell has its donor's label, whether or not the disease touches that cell."
    yield "Age, sex and other facts about the donors were not controlled for."
    yield (
        "Attention shows where a model looks, not what causes a disease. Abundant genes draw it in "
        "any model, and each gene of a short cell gets more."
    )
    if found.models and not found.results.untrained:
        yield "Whether the model's pretraining data held these donors was not checked."
