"""What a verdict test is handed: one hypothesis, for one model, in one run."""

from collections.abc import Sequence
from typing import NoReturn

import pytest

from capsule.choices import Outcome
from capsule.judge.clauses import Clause, Verdict, weigh
from capsule.plans.schema import Plan
from capsule.published.quoted import Quoted
from capsule.results.records import Results
from capsule.results.transfer_records import TransferResults

_NO_VARIANCE = (
    "A variance is zero or unknown, as with perfect separation, identical arms or one donor in a "
    "class."
)


class Trial:
    def __init__(
        self, rule_id: str, arm: str | None, plan: Plan, results: Results | TransferResults | Quoted
    ) -> None:
        self.rule_id, self.arm, self.plan, self._results = rule_id, arm, plan, results
        self.verdict: Verdict | None = None

    @property
    def results(self) -> Results | Quoted:
        if isinstance(self._results, TransferResults):
            raise TypeError("a plan with 'transfer' has its results in trial.transfer")
        return self._results

    @property
    def transfer(self) -> TransferResults:
        if not isinstance(self._results, TransferResults):
            raise TypeError("only a plan with 'transfer' has trial.transfer")
        return self._results

    def model(self) -> str:
        """The model's arm. Ends the test as `not run` if there are no scores for it."""
        if self.arm is None:
            self.not_run("The plan names no model.")
        if self.arm not in (
            self.transfer.facts.models if self.plan.transfer else self.results.primary.arms
        ):
            self.not_run("Its weights could not be had; the warnings say how to stage them.")
        return self.arm

    def needs(self, cohort: str, purpose: str) -> None:
        """Ends the test as `not testable` if the cohort could not be had."""
        facts = self._results if isinstance(self._results, Quoted) else self._results.facts
        if cohort in facts.absent_cohorts:
            self.not_testable(f"No data for {cohort}, {purpose}.")

    def not_run(self, reason: str) -> NoReturn:
        self._skip("not run", reason)

    def not_testable(self, reason: str) -> NoReturn:
        self._skip("not testable", reason)

    def decide(
        self,
        *clauses: Clause,
        missing_cohorts: Sequence[str] = (),
        why_undefined: str = _NO_VARIANCE,
    ) -> None:
        """Pass if supported, fail if not supported, and skip if inconclusive."""
        outcome, reason = weigh(clauses, missing_cohorts, why_undefined)
        if outcome == "inconclusive":
            self._skip(outcome, reason, clauses)
        self._record(outcome, reason, clauses)
        if outcome == "not supported":
            lines = "".join(f"\n  {one.summary}" for one in clauses)
            whose = f" for {self.arm}" if self.arm else ""
            pytest.fail(f"{self.rule_id} is not supported{whose}{lines}", pytrace=False)

    def _skip(self, outcome: Outcome, reason: str, clauses: Sequence[Clause] = ()) -> NoReturn:
        self._record(outcome, reason, clauses)
        pytest.skip(f"{self.rule_id} is {outcome}: {reason}")

    def _record(self, outcome: Outcome, reason: str, clauses: Sequence[Clause]) -> None:
        self.verdict = Verdict(
            id=self.rule_id, arm=self.arm, outcome=outcome, reason=reason, clauses=list(clauses)
        )
