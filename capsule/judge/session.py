"""The pytest hooks that are active with `--results`."""

from pathlib import Path

import pytest

from capsule.errors import InputError
from capsule.judge.clauses import Verdict, Verdicts
from capsule.judge.trial import Trial
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Rule
from capsule.results.records import Results

_TRIAL = pytest.StashKey[Trial]()
_RULINGS = (pytest.fail.Exception, pytest.skip.Exception)


def _rule_id(node: pytest.Item) -> str | None:
    marker = node.get_closest_marker("rule")
    return str(marker.args[0]) if marker else None


class Judging:
    def __init__(self, folder: Path, *, write: bool) -> None:
        try:
            self.results = Results.read(folder)
            source = load_plan(folder / "plan.yaml")
            checked_lock(source)
        except InputError as error:
            raise pytest.UsageError(str(error)) from error
        self.folder, self.write, self.plan = folder, write, source.plan
        self.verdicts: list[Verdict] = []
        self.in_error = False

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if "trial" in metafunc.fixturenames:
            arms = [model.arm for model in self.plan.models]
            metafunc.parametrize("trial", arms or [None], ids=arms or ["no model"], indirect=True)

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        planned = (None, *self.plan.hypotheses.rules)
        config.hook.pytest_deselected(items=[i for i in items if _rule_id(i) not in planned])
        items[:] = [item for item in items if _rule_id(item) in planned]

    @pytest.fixture
    def trial(self, request: pytest.FixtureRequest) -> Trial:
        trial = Trial(str(_rule_id(request.node)), request.param, self.plan, self.results)
        request.node.stash[_TRIAL] = trial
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
        if self.write and finished and not self.in_error:
            Verdicts(verdicts=self.verdicts).write(self.folder)
