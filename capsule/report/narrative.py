"""The paragraph that opens each hypothesis's section: what was seen, then the verdict and why."""

from collections.abc import Iterator

from capsule.choices import BASELINE
from capsule.report.abstract import outcome_sentence
from capsule.report.findings import Findings, Study
from capsule.results.records import Outline
from capsule.wording import MOST_NAMED, interval, joined, number, p_equals, signed, some


def narrative(found: Findings) -> dict[str, str]:
    seen = {
        "H1": _discrimination,
        "H2": _subtypes,
        "H3": _fine_tuning,
        "H4": _levels,
        "H5": _transfer,
    }
    return {name: " ".join([*tell(found), *rulings(found, name)]) for name, tell in seen.items()}


def rulings(found: Study[Outline], name: str) -> Iterator[str]:
    if name not in found.by_hypothesis:
        yield f"The plan does not test {name}."
    for id_, verdicts in found.by_hypothesis.items():
        if id_ not in (name, f"{name}c", f"{name}s") or id_ not in found.plan.hypotheses.rules:
            continue
        yield outcome_sentence(id_, verdicts)
        if len(verdicts) > MOST_NAMED:
            yield "Page one gives each model's clauses."
            continue
        reasons = {verdict.reason for verdict in verdicts}
        for verdict in verdicts:
            if verdict.outcome == "not supported":
                unmet = [f"“{clause.rule}”" for clause in verdict.clauses if clause.met is False]
                yield f"{verdict.arm if verdicts[1:] else 'The model'} misses {joined(unmet)}."
            elif not verdict.decided and len(reasons) > 1:
                yield f"{verdict.arm}: {verdict.reason}"
        if len(reasons) == 1 and not verdicts[0].decided:
            yield verdicts[0].reason


def _named(found: Findings) -> list[str]:
    return found.models if len(found.models) <= MOST_NAMED else []


def _discrimination(found: Findings) -> Iterator[str]:
    primary, null = found.results.primary, found.results.permutation
    aucs = [
        f"{number(primary.arms[arm].auc)} for {'the ' * (arm == BASELINE)}{arm}"
        + (f" ({p_equals(null.arms[arm].p)} against shuffled labels)" if null else "")
        for arm in (BASELINE, *_named(found))
    ]
    yield f"On held-out donors (Figure 3), the AUC was {joined(aucs)}."
    if len(pairs := found.results.head_to_head) == 1:
        difference = f"{signed(pairs[0].delta)} ({interval(pairs[0].ci95, signed=True)})"
        yield f"Head to head, {pairs[0].first} minus {pairs[0].second} was {difference}."


def _subtypes(found: Findings) -> Iterator[str]:
    rule, subtypes = found.plan.hypotheses.h2, found.results.subtypes
    if not (rule and subtypes and subtypes.arms):
        return
    indices = [
        f"{number(subtypes.arms[arm].ari)} for {'the ' * (arm == BASELINE)}{arm}"
        for arm in (BASELINE, *_named(found))
    ]
    yield (
        f"Of {some(subtypes.cells, 'cell')} from {some(len(subtypes.donors), 'donor')} of "
        f"{found.plan.clustered}, {subtypes.subtype_cells:,} are labelled "
        f"“{' or '.join(rule.subtype)}”. The cluster with the most {rule.marker} (Figure 4d) "
        f"agreed with that label by an adjusted Rand index of {joined(indices)}."
    )


def _fine_tuning(found: Findings) -> Iterator[str]:
    rule = found.plan.hypotheses.h3
    for model in (one for one in _named(found) if one in found.results.fine_tuned):
        aucs = [
            f"{number(one.tuned.auc)} in {name} ({number(one.from_random_weights.auc)} from random "
            "weights)"
            for name, one in found.results.fine_tuned[model].items()
        ]
        yield f"Fine-tuned on {rule and rule.source} (Figure 4c), {model} reached {joined(aucs)}."


def _levels(found: Findings) -> Iterator[str]:
    if not (levels := found.results.levels):
        return
    for model in _named(found):
        gains = joined([signed(level.gains[model].delta) for level in levels])
        caps = joined([level.cap for level in levels])
        yield f"With {caps} cells a donor, {model} differed from the baseline by {gains}."


def _transfer(found: Findings) -> Iterator[str]:
    for name, cohort in found.results.transfer.items():
        aucs = [
            f"{'the ' * (arm == BASELINE)}{arm} {'reached ' * (arm == BASELINE)}"
            f"{number(cohort.arms[arm].auc)} ({interval(cohort.arms[arm].ci95)})"
            for arm in (BASELINE, *_named(found))
        ]
        aside = ", which H5 does not count" * (name not in found.plan.deciding_h5)
        yield f"In {name} ({some(cohort.cases + cohort.controls, 'donor')}{aside}), {joined(aucs)}."
