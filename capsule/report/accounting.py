"""What was planned beside what was done, and the limits that apply to this run."""

from collections.abc import Iterator
from typing import NamedTuple

from capsule.report.abstract import outcome_sentence
from capsule.report.findings import Findings, Study
from capsule.results.records import Outline
from capsule.wording import joined, signed, some

_NEEDS = {
    "covariates": "no covariate is named",
    "adjusted": "no covariate is named",
    "composition": "no cell type column is named",
    "untrained": "no trained model ran",
}
_SMALL_COHORT = 40
_FEW_CELLS = 0.5  # of those available


class Item(NamedTuple):
    name: str
    planned: str
    performed: str
    as_planned: bool = True


def planned_and_performed(found: Findings) -> list[Item]:
    return [*inputs_and_hypotheses(found), *_checks(found)]


def inputs_and_hypotheses(found: Study[Outline]) -> list[Item]:
    return [*_inputs(found), *_hypotheses(found)]


def _inputs(found: Study[Outline]) -> Iterator[Item]:
    plan, results = found.plan, found.results
    for name in (plan.primary, *plan.external):
        cap = "every cell" if plan.cells == "all" else f"{some(plan.cells, 'cell')} a donor"
        aside = ", not counted in H5" * (name not in (plan.primary, *plan.deciding_h5))
        roles = ("Source", "Target") if plan.transfer else ("Primary", "External")
        planned = f"{roles[name != plan.primary]}{aside}; {cap}"
        if cohort := results.facts.cohorts.get(name):
            one, fewer = cohort.sizes(plan.cells), len(cohort.short_of(plan.cells))
            performed = f"{some(one.cases + one.controls, 'donor')}, {some(one.cells, 'cell')}"
            short = f"; {some(fewer, 'donor')} gave fewer" * bool(fewer)
            own = "; from other files than the plan's" * cohort.replaced
            yield Item(f"Cohort {name}", planned, performed + short + own, not (short or own))
        else:
            yield Item(f"Cohort {name}", planned, "Not found", False)
    for model in plan.models:
        if model.supplied:
            yield Item(f"Model {model.arm}", "Supplied embeddings", "Every sampled cell had one")
            continue
        planned = "Random weights" if model.untrained else "Trained weights"
        ran = results.facts.models.get(model.arm)
        performed = f"Ran in {ran.precision}" if ran else "Not run: the weights could not be had"
        yield Item(f"Model {model.arm}", planned, performed, bool(ran))


def _hypotheses(found: Study[Outline]) -> Iterator[Item]:
    for name, verdicts in found.by_hypothesis.items():
        decided = all(verdict.decided for verdict in verdicts)
        own = found.results.facts.own_tests
        planned = found.judged.questions[name] or "The author's own test"
        if late := name not in found.plan.hypotheses.rules and not (own and found.plan.verdicts):
            planned = "Not in the plan"
        yield Item(name, planned, outcome_sentence(name, verdicts), decided and not late)
    if (own := found.results.facts.own_tests) and not own.ran:
        yield Item("Own verdict tests", joined(list(own.files)) or "A folder", "Not run", False)


def _checks(found: Findings) -> Iterator[Item]:
    plan, results = found.plan, found.results
    if null := results.permutation:
        kind = "Simplified" if plan.permutation.c else "Matched"
        within = f", within {plan.permutation.within}" * bool(plan.permutation.within)
        yield Item("Permutation null", kind + within, some(null.draws, "permutation"))
    if plan.controls:
        ran = {control.kind for control in results.controls.values()}
        done = [kind for kind in plan.controls if kind in ran]
        left = [f" Not {kind}: {_NEEDS[kind]}." for kind in plan.controls if kind not in ran]
        performed = "All" if not left else f"{joined(done).capitalize() or 'None'}.{''.join(left)}"
        yield Item("Controls", joined(plan.controls).capitalize(), performed)
    if results.strata:
        columns = joined(list(dict.fromkeys(stratum.column for stratum in results.strata)))
        compared = sum(bool(stratum.comparison) for stratum in results.strata)
        performed = f"{compared:,} of {len(results.strata):,} had enough donors"
        yield Item("Strata", f"By {columns}", performed, compared == len(results.strata))
    if plan.sampling_seeds:
        yield Item("Other samples", some(len(plan.sampling_seeds), "seed"), "All")


def standing_limits(results: Outline) -> Iterator[str]:
    if results.simulated:
        yield "Simulated data show how the software behaves. They say nothing of a disease."
    if results.untrained:
        yield "An untrained model shows what its tokeniser and architecture give, and no more."
    if results.exploratory:
        yield "The plan was never locked, so its choices may have followed the results."
    elif len(results.history) > 1:
        yield "The plan was amended after it was first locked; its history gives the reasons."


def limitations(found: Findings) -> Iterator[str]:
    plan, results, primary = found.plan, found.results, found.results.primary
    yield from standing_limits(results)
    if primary.cases + primary.controls < _SMALL_COHORT:
        yield "With so few donors the intervals are wide, and one donor can move an AUC far."
    least = [
        one.own.detectable_gain
        for model, one in results.power.items()
        if one and model not in found.claimed and (one.ruled_out_above or 0) > 0
    ]
    if least and plan.hypotheses.h1:
        sizes = [gain for gain in least if gain]
        missed = f"a true gain under {signed(min(sizes))}" if sizes else "any true gain"
        yield f"H1 would often fail at {missed}, so failing it does not show equality."
    if len(found.models) > 1 and plan.hypotheses.h1:
        yield "Each model's verdict uses its own p. Holm's adjustment across them is only printed."
    if found.clusters:
        yield (
            "H2's interval resamples donors within the clusters as found. Another seed or "
            "resolution can split the subtype, which lowers the index far more."
        )
    if results.fine_tuned:
        yield "H3 trains each arm once, so its intervals leave out how far another seed moves it."
    if found.models and not results.transfer:
        yield "No external cohort was evaluated, so nothing shows that a result holds elsewhere."
    if primary.cells < _FEW_CELLS * sum(donor.available for donor in found.cohort.donors):
        yield "Most cells were not sampled, so a signal in a rare cell type may be missed."
    columns = plan.cohorts[plan.primary].covariates
    yield (
        f"Confounders other than {joined(columns)} may differ between the classes."
        if results.checks_covariates
        else "Age, sex, batch and other facts about the donors were not controlled for."
    )
    if any(model.supplied for model in results.facts.models.values()):
        yield "Supplied embeddings were made elsewhere, so a held-out donor may have shaped them."
    if any(not (model.untrained or model.supplied) for model in results.facts.models.values()):
        yield "Whether a model's pretraining data held these donors was not checked."
    yield (
        "A donor's features are means over its cells, and the classifier is linear. The intervals "
        "rest on an empirical rule, which too readily puts an arm of one feature above chance."
    )
