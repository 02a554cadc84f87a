"""What page one warns of."""

from collections.abc import Iterator

from capsule.errors import listed
from capsule.evidence.facts import CohortFacts, SheetFacts
from capsule.plans.fields import Cap
from capsule.plans.schema import Plan
from capsule.results.controls import control_cautions
from capsule.results.records import Outline, Results
from capsule.results.subtypes import subtype_cautions
from capsule.wording import named_or_counted, signed, some

_SMALL_CLASS = 10
_LOW_COVERAGE = 0.4
_EXPRESSED_GENES = 26_000  # most of a larger vocabulary is in no atlas


def cautions(plan: Plan, results: Results) -> list[str]:
    return [
        *standing_cautions(results),
        *control_cautions(results.controls, results.primary),
        *_about_fragility(plan, results),
        *subtype_cautions(results.subtypes),
        *input_cautions(plan, results),
        *_about_method(plan, results),
    ]


def standing_cautions(results: Outline) -> list[str]:
    facts, found = results.facts, []
    if simulated := [name for name, cohort in facts.cohorts.items() if cohort.simulated]:
        found.append(f"Simulated data ({', '.join(simulated)}): no result here concerns a disease.")
    if untrained := [name for name, model in facts.models.items() if model.untrained]:
        found.append(
            f"Untrained weights ({', '.join(untrained)}): a control with seeded random weights, "
            "which says nothing about a pretrained model."
        )
    if supplied := [name for name, model in facts.models.items() if model.supplied]:
        found.append(
            f"Supplied embeddings ({', '.join(supplied)}): capsule cannot tell what they were "
            "fitted on. If that included these donors or their labels, the AUC may be too high."
        )
    found += [
        f"{name} was fine-tuned before this run: {model.tuned}. Its donors' ids were checked."
        for name, model in facts.models.items()
        if model.tuned
    ]
    if results.exploratory:
        found.append("Exploratory: the plan was not locked before this run.")
    if (own := facts.own_tests) and not own.ran:
        found.append("The plan's own verdict tests were not run. --verdicts FOLDER runs them.")
    elif own and not own.locked and not results.exploratory:
        found.append("Exploratory: the author's own verdict tests were not locked with the plan.")
    return found


def input_cautions(plan: Plan, results: Outline) -> list[str]:
    facts = results.facts
    found = [f"{arm} was not run. {why}" for arm, why in facts.absent_models.items()]
    found += facts.absent_cohorts.values()
    for cohort in facts.cohorts.values():
        found += _about_cohort(cohort, plan.cells)
    found += [
        f"{cohort}: {model.arm} sees only {known:,} genes; it has {model.vocabulary:,} tokens."
        for model in facts.models.values()
        for cohort, known in model.known_genes.items()
        if known < _LOW_COVERAGE * min(model.vocabulary or 0, _EXPRESSED_GENES)
    ]
    return found


def _about_fragility(plan: Plan, results: Results) -> Iterator[str]:
    """Only a gain that reaches H1's threshold can be fragile."""
    if (rule := plan.hypotheses.h1) is None:
        return
    for model, gain in results.primary.gains.items():
        if gain.delta < rule.min_gain:
            continue
        falls = f"the gain of {model} falls from {signed(gain.delta)} to"
        if (worst := results.removals[model][0]).delta < rule.min_gain:
            whom = listed(worst.donors, 3)
            yield f"Without the donor {whom}, {falls} about {signed(worst.delta)}."
        deltas = [(found.gains[model].delta, seed) for seed, found in results.resampled.items()]
        if deltas and (lowest := min(deltas))[0] < rule.min_gain:
            yield f"With cells sampled by seed {lowest[1]}, {falls} {signed(lowest[0])}."


def _about_method(plan: Plan, results: Results) -> Iterator[str]:
    if not results.checks_covariates:
        remedy = "controls" if plan.cohorts[plan.primary].covariates else "covariates"
        yield f"No control checks age, sex or batch. The plan's '{remedy}' would add one."
    donors, null = results.primary.cases + results.primary.controls, results.permutation
    if null and null.movable_donors < donors / 2:
        yield (
            f"{null.movable_donors} of {donors} donors are in a group of "
            f"'{plan.permutation.within}' that holds both labels, so the permutation test says "
            f"{'little' if null.movable_donors else 'nothing'} of the label apart from that column."
        )
    if not (plan.classifier.balanced and plan.classifier.standardise):
        yield (
            "The intervals were calibrated with standardised features and equal class weights. "
            "Without both, pooled AUCs can also lie far below the truth."
        )
    if same := [arm for arm in results.fine_tuned if results.facts.models[arm].untrained]:
        yield (
            f"H3: {named_or_counted(same, 'model')} began from random weights, so can gain nothing "
            "over them."
        )
    if plan.hypotheses.h1c:
        yield (
            "H1 uses the registered analysis, whose pooled AUC is biased and whose DeLong test "
            "rejects too often. H1c is the check on it."
        )


def _about_cohort(cohort: CohortFacts, cap: Cap) -> Iterator[str]:
    sizes = cohort.sizes(cap)
    if (fewest := min(sizes.cases, sizes.controls)) < _SMALL_CLASS:
        yield f"{cohort.name}: the smaller class has only {some(fewest, 'donor')}."
    if short := cohort.short_of(cap):
        yield (f"{cohort.name}: {some(len(short), 'donor')} gave fewer than {cap} cells.")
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
    if cohort.unshared_genes:
        yield f"{cohort.name}: left out {some(cohort.unshared_genes, 'gene')} not in every file."
    if cohort.replaced:
        yield f"{cohort.name}: read from files that --cohort named in place of the plan's."
    if cohort.sheet:
        yield from (f"{cohort.name}: {line}" for line in sheet_cautions(cohort.sheet))
    if cohort.repeated_barcodes:
        yield (
            f"{cohort.name}: {some(cohort.repeated_barcodes, 'cell')} shared a donor and barcode "
            "with another and went into the sample with it. Set 'sample' to tell them apart."
        )


def sheet_cautions(sheet: SheetFacts) -> Iterator[str]:
    if sheet.unlisted:
        yield f"the sample sheet has no row for the {sheet.matches} {listed(sheet.unlisted, 3)}."
    if sheet.unused_rows:
        such = f", such as {listed(sheet.unused[:3])}" * bool(sheet.unused)
        yield f"no data for {some(sheet.unused_rows, 'row')} of the sample sheet{such}."
    if sheet.replaced:
        yield f"the sample sheet's {listed(sheet.replaced)} replaced other values in the data."
