"""A verdict, its clauses, and how clauses make an outcome."""

import operator
from collections.abc import Sequence
from typing import ClassVar, Literal

from capsule.choices import Outcome
from capsule.evidence.record import Record, RunFile
from capsule.wording import interval

_COMPARE = {">": operator.gt, "≥": operator.ge, "<": operator.lt, "≤": operator.le}
_DECIMALS = 12  # 0.85 − 0.8 is 0.05, whatever floating point makes of it


class Clause(Record):
    rule: str
    observed: float | None
    threshold: float
    met: bool | None  # None where the observed value is undefined
    interval: tuple[float, float] | None = None  # 95%, of the observed value

    @property
    def shown(self) -> str:
        """The observed value, with enough digits to tell it from the threshold and from zero."""
        if self.observed is None:
            return "undefined"
        if 0 < abs(self.observed) < 0.001:
            return f"{self.observed:.2g}"
        telling = (n for n in range(3, _DECIMALS) if round(self.observed - self.threshold, n))
        return f"{self.observed:.{next(telling, 3)}f}".replace("-", "−")

    @property
    def summary(self) -> str:
        spread = f"; 95% interval {interval(self.interval)}" if self.interval else ""
        return f"{self.status}: {self.rule} (observed {self.shown}{spread})"

    @property
    def status(self) -> str:
        return {True: "met", False: "not met", None: "undefined"}[self.met]


class Verdict(Record):
    id: str
    arm: str | None  # None when the plan names no model
    outcome: Outcome
    reason: str
    clauses: list[Clause]

    @property
    def decided(self) -> bool:
        return self.outcome in ("supported", "not supported")

    @property
    def follows_from_its_clauses(self) -> bool:
        for stated in self.clauses:
            relation = ["", "", *stated.rule.split(" ")][-2]
            if relation not in _COMPARE or stated.met != _meets(
                stated.observed, relation, stated.threshold
            ):
                return False
        met = {stated.met for stated in self.clauses}
        return {"supported": met == {True}, "not supported": False in met}.get(self.outcome, True)


class Verdicts(RunFile):
    FILE: ClassVar[str] = "verdicts.json"

    verdicts: list[Verdict]
    questions: dict[str, str]  # by id: the first line of its test's docstring


def clause(
    quantity: str,
    observed: float | None,
    relation: Literal[">", "≥", ">=", "<", "≤", "<="],
    threshold: float,
    interval: tuple[float, float] | None = None,
) -> Clause:
    """NaN is refused here, since it would fail every comparison and read as a refutation."""
    sign = {">=": "≥", "<=": "≤"}.get(relation, relation)
    met, rule = _meets(observed, sign, threshold), f"{quantity} {sign} {threshold:g}"
    return Clause(rule=rule, observed=observed, threshold=threshold, met=met, interval=interval)


def _meets(observed: float | None, relation: str, threshold: float) -> bool | None:
    return None if observed is None else _COMPARE[relation](round(observed, _DECIMALS), threshold)


def weigh(
    clauses: Sequence[Clause], missing_cohorts: Sequence[str], why_undefined: str
) -> tuple[Outcome, str]:
    if not clauses:
        raise ValueError("a verdict needs at least one clause")
    failed = [f"{c.rule} (observed {c.shown})" for c in clauses if c.met is False]
    undefined = [c.rule for c in clauses if c.met is None]
    if missing_cohorts:
        return "inconclusive", f"Not evaluated on {', '.join(missing_cohorts)}."
    if failed:
        return "not supported", f"Not met: {'; '.join(failed)}."
    if undefined:
        return "inconclusive", f"Undefined: {'; '.join(undefined)}. {why_undefined}"
    return "supported", "Every clause is met."
