"""The pytest hooks that are active with `--results`."""

import inspect
from pathlib import Path

import pytest

from capsule.errors import InputError
from capsule.judge.clauses import Verdict, Verdicts
from capsule.judge.plugin import rule_id
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import BUILT_IN, Rule
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Plan
from capsule.published.quoted import Quoted, is_published, read_quoted
from capsule.results.records import Outline
from capsule.results.summarise import AnyResults, read_results

_TRIAL = pytest.StashKey[Trial]()
_RULINGS = (pytest.fail.Exception, pytest.skip.Exception)


def _open(folder: Path) -> tuple[Plan, AnyResults | Quoted]:
    if is_published(folder):
        quoted = read_quoted()
        return quoted.plan, quoted
    Outline.read(folder)  # which names the folder if it is no run's
    source = load_plan(folder / "plan.yaml")
    checked_lock(source)
    return source.plan, read_results(folder, source.plan)


class Judging:
    def __init__(self, folder: Path, *, out: Path | None) -> None:
        try:
            self.plan, self.results = _open(folder)
        except InputError as error:
            raise pytest.UsageError(str(error)) from error
        self.out = out
        self.questions: dict[str, str] = {}
        self.verdicts: list[Verdict] = []
        self.in_error = False

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "trial" in metafunc.fixturenames:
            arms = [model.arm for model in self.plan.models]
            metafunc.parametrize("trial", arms or [None], ids=arms or ["no model"], indirect=True)

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        unplanned = BUILT_IN - self.plan.hypotheses.rules.keys()
        config.hook.pytest_deselected(items=[i for i in items if rule_id(i) in unplanned])
        items[:] = [item for item in items if rule_id(item) not in unplanned]
        items.sort(key=lambda item: rule_id(item) * (rule_id(item) in BUILT_IN))

    @pytest.fixture
    def trial(self, request: pytest.FixtureRequest) -> Trial:
        trial = Trial(rule_id(request.node), request.param, self.plan, self.results)
        request.node.stash[_TRIAL] = trial
        described = (inspect.getdoc(request.function) or "").partition("\n")[0]
        self.questions.setdefault(trial.rule_id, described.rstrip("."))
        return trial

    @pytest.fixture
    def rule(self, trial: Trial) -> Rule:
        return self.plan.hypotheses.rules[trial.rule_id]

    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> None:
        """Only a test that ended on its own ruling gives a verdict. Anything else is a bug."""
        if call.when != "call":
            self.in_error |= call.excinfo is not None
            return
        trial = item.stash.get(_TRIAL, None)
        if trial and trial.verdict:
            raised = call.excinfo.value if call.excinfo else None
            if (
                raised is None
                if trial.verdict.outcome == "supported"
                else isinstance(raised, _RULINGS)
            ):
                self.verdicts.append(trial.verdict)
                return
        self.in_error = True

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        finished = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if self.out and finished and not self.in_error:
            Verdicts(verdicts=self.verdicts, questions=self.questions).write(self.out)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.section("verdicts")
        for verdict in self.verdicts:
            terminalreporter.line(f"{verdict.id}, {verdict.arm or 'no model'}: {verdict.outcome}")
        for warning in self.results.warnings:
            terminalreporter.line(f"Warning: {warning}")
        if self.in_error:
            terminalreporter.line(
                "A test ended without trial.decide(), or raised. That is an error, not a verdict.",
                red=True,
            )
        elif any(verdict.outcome == "not supported" for verdict in self.verdicts):
            terminalreporter.line("Each failure above is a hypothesis's, not the software's.")
