"""Page one's words. The title and the abstract follow the outcomes, so contradict none."""

from collections.abc import Iterator, Sequence

from capsule.choices import BASELINE
from capsule.judge.clauses import Verdict
from capsule.report.findings import Findings, Study
from capsule.results.records import Outline
from capsule.wording import (
    MOST_NAMED,
    interval,
    joined,
    named_or_counted,
    number,
    p_equals,
    signed,
    some,
)

_LONGEST_IN_A_TITLE = 60
_GISTS = {
    "H1": "a gain over the baseline",
    "H1c": "the same, calibrated",
    "H2": "recovering a subtype",
    "H3": "transfer after fine-tuning",
    "H4s": "the same, at substitute numbers",
    "H4": "a difference that is stable over numbers of cells",
    "H5": "transfer to other cohorts",
    "T1": "a high F1 from few labels",
    "T2": "a gene that only the pooled list has",
    "T3": "a gene in every cell type's list",
    "T4": "a gain from the source",
}


def title(found: Findings) -> str:
    cohort, models = found.cohort, found.models
    task = f"telling “{cohort.case}” from “{cohort.control}”"
    task += " in simulated donors" if cohort.simulated else ""
    if not models:
        return f"A PCA baseline at {task}, with no model run"
    if found.plan.hypotheses.h1 is None:
        return f"{_subject(models, models)} beside a PCA baseline at {task}"
    if claimed := found.claimed:
        verb = "beats" if len(claimed) == 1 else "beat"
        rivalled = any(set(one.rivals) & set(claimed) for one in found.results.controls.values())
        caveat = ", but a control does about as well" * rivalled
        return f"{_subject(claimed, models)} {verb} a PCA baseline at {task}{caveat}"
    if {v.arm for v in found.on_the_gain if v.outcome == "not supported"} >= set(models):
        verb = "does" if len(models) == 1 else "do"
        short = f"{verb} not meet the bar for beating a PCA baseline"
        return f"{_subject(models, models)} {short} at {task}"
    return f"Inconclusive: {_subject(models, models)} against a PCA baseline at {task}"


def _subject(named: Sequence[str], models: Sequence[str]) -> str:
    if len(text := joined(named)) <= _LONGEST_IN_A_TITLE:
        return text
    if len(named) < len(models):
        return f"{len(named)} of {len(models)} models"
    return "The model" if len(models) == 1 else f"The {len(models)} models"


def abstract(found: Findings) -> str:
    return " ".join([*_setting(found), *_estimates(found), *_outcomes(found), *_caveats(found)])


def _setting(found: Findings) -> Iterator[str]:
    primary, cohort = found.results.primary, found.cohort
    what = "ran"
    if count := len(found.models):
        what = f"compared {'one model' if count == 1 else f'{count} models'} with"
    yield (
        f"We {what} a baseline of principal components of log counts, on {primary.cases:,} "
        f"“{cohort.case}” and {primary.controls:,} “{cohort.control}” "
        f"{'simulated ' * cohort.simulated}donors of {cohort.name} ({some(primary.cells, 'cell')})."
    )


def _estimates(found: Findings) -> Iterator[str]:
    primary, models = found.results.primary, found.models
    baseline = primary.arms[BASELINE]
    yield (
        f"The baseline's leave-pair-out AUC was {number(baseline.auc)} (95% interval "
        f"{interval(baseline.ci95)})."
    )
    ranked = sorted(models, key=lambda model: -primary.gains[model].delta)
    many = len(models) > MOST_NAMED
    for model in (ranked[0], ranked[-1]) if many else models:
        gain = primary.gains[model]
        whose = (
            f"The {'highest' if model == ranked[0] else 'lowest'}, {model}'s,"
            if many
            else f"That of {model}"
        )
        test = (
            f"{interval(gain.ci95, signed=True)}; {p_equals(gain.p_two_sided)}"
            if gain.ci95
            else "with no variance"
        )
        auc = number(primary.arms[model].auc)
        yield f"{whose} was {auc}, a difference of {signed(gain.delta)} ({test})."
    if found.plan.hypotheses.h1c and (registered := found.results.registered) and models:
        gains = [
            f"{signed(registered.gains[model].delta)} for {model}" for model in ranked[:MOST_NAMED]
        ]
        rest = ", among others" * many
        yield f"The registered analysis gives a pooled difference of {joined(gains)}{rest}."


def outcomes(found: Study[Outline]) -> Iterator[str]:
    for name, verdicts in found.by_hypothesis.items():
        yield outcome_sentence(f"{name} ({_GISTS[name]})" if name in _GISTS else name, verdicts)


def _outcomes(found: Findings) -> Iterator[str]:
    yield from outcomes(found)
    if found.plan.hypotheses.h1c and found.models:
        claimed = joined(found.claimed) or "no model"
        yield f"A gain is claimed only where H1 and H1c are both supported: for {claimed}."


def warnings(found: Study[Outline]) -> list[str]:
    """Those on one cohort share a line."""
    starts = [f"{name}: " for name in found.results.facts.cohorts]
    lines: list[str] = []
    for warning in found.results.warnings:
        start = next((start for start in starts if warning.startswith(start)), None)
        if start and lines and lines[-1].startswith(start):
            lines[-1] = f"{lines[-1].removesuffix('.')}; {warning.removeprefix(start)}"
        else:
            lines.append(warning)
    return lines


def outcome_sentence(name: str, verdicts: Sequence[Verdict]) -> str:
    arms: dict[str, list[str]] = {}
    for verdict in verdicts:
        arms.setdefault(verdict.outcome, []).append(verdict.arm or "")
    if len(arms) == 1:
        every = " for every model" if "supported" in arms else " for any model"
        counted = len(verdicts) > 1 and verdicts[0].outcome != "inconclusive"
        return f"{name} is {verdicts[0].outcome}{every * counted}."
    parts = [f"{outcome} for {named_or_counted(names, 'model')}" for outcome, names in arms.items()]
    return f"{name} is {'; '.join(parts)}."


def _caveats(found: Findings) -> Iterator[str]:
    results = found.results
    if rivals := [name for name, control in results.controls.items() if control.rivals]:
        named = f"The controls {joined(rivals)} explain"
        if len(rivals) == 1:
            named = f"The control {rivals[0]} explains"
        elif len(rivals) > MOST_NAMED:
            named = "Several controls explain"
        main = "a model" if found.models else "the baseline"
        yield f"{named} the label about as well as {main}."
    bounds = [
        one.ruled_out_above or 0 for one in results.power.values() if one and one.rules_any_out
    ]
    if bounds and len(bounds) == len(found.models) and not found.claimed:
        yield f"The data rule out gains above {signed(max(bounds))}."
