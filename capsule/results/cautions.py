"""What page one warns of."""

from collections.abc import Iterator, Sequence

from capsule.evidence.facts import CohortFacts, Facts
from capsule.plans.schema import Plan
from capsule.results.records import Comparison
from capsule.wording import some

_SMALL_CLASS = 10
_LOW_COVERAGE = 0.4


def cautions(
    plan: Plan, facts: Facts, comparisons: Sequence[Comparison], *, exploratory: bool
) -> list[str]:
    found = []
    if simulated := [name for name, cohort in facts.cohorts.items() if cohort.simulated]:
        found.append(f"Simulated data ({', '.join(simulated)}): no result here concerns a disease.")
    if untrained := [name for name, model in facts.models.items() if model.untrained]:
        found.append(
            f"Untrained weights ({', '.join(untrained)}): a control with seeded random weights, "
            "which says nothing about a pretrained model."
        )
    if exploratory:
        found.append("Exploratory: the plan was not locked before this run.")
    found += [f"{arm} was not run. {why}" for arm, why in facts.absent_models.items()]
    found += facts.absent_cohorts.values()
    for comparison in comparisons:
        found += _about_cohort(facts.cohorts[comparison.cohort], comparison)
    found += [
        f"{cohort}: {model.arm} sees only {known:,} genes; it has {model.vocabulary:,} tokens."
        for model in facts.models.values()
        for cohort, known in model.known_genes.items()
        if known < _LOW_COVERAGE * model.vocabulary
    ]
    if not (plan.classifier.balanced and plan.classifier.standardise):
        found.append(
            "Without both standardising and equal class weights, pooled leave-one-out AUCs can "
            "lie far below the truth."
        )
    found.append(
        f"Intervals and p values on {plan.primary} treat the held-out scores as independent, "
        "although their fits share donors, so they overstate certainty. No analysis adjusts for "
        "age, sex, batch or cell mix."
    )
    return found


def _about_cohort(cohort: CohortFacts, comparison: Comparison) -> Iterator[str]:
    if (fewest := min(comparison.cases, comparison.controls)) < _SMALL_CLASS:
        yield f"{cohort.name}: the smaller class has only {some(fewest, 'donor')}."
    if short := comparison.short_donors:
        yield (
            f"{cohort.name}: {some(len(short), 'donor')} gave fewer than {comparison.cap} cells."
        )
    if cohort.exclusions:
        cells = sum(exclusion.cells for exclusion in cohort.exclusions)
        kept = {"", *(donor.donor for donor in cohort.donors)}
        lost = {exclusion.donor for exclusion in cohort.exclusions} - kept
        whole = f", including all of {some(len(lost), 'donor')}" if lost else ""
        yield f"{cohort.name}: {some(cells, 'cell')} left out of every arm{whole}."
    if cohort.counts_from != "X":
        yield f"{cohort.name}: the counts were read from {cohort.counts_from}, not X."
    if cohort.merged_columns:
        yield f"{cohort.name}: {some(cohort.merged_columns, 'repeated gene column')} summed."
    if cohort.unnamed_columns:
        yield f"{cohort.name}: {some(cohort.unnamed_columns, 'unnamed gene column')} left out."
    if cohort.repeated_barcodes:
        yield (
            f"{cohort.name}: {some(cohort.repeated_barcodes, 'cell')} shared a donor and barcode "
            "with another and went into the sample with it. Set 'sample' to tell them apart."
        )
