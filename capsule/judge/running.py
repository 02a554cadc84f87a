"""Running the verdict tests on a run folder."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from capsule.errors import InputError, listed
from capsule.evidence.facts import OwnTests
from capsule.judge.clauses import Verdict, Verdicts
from capsule.judge.junit import JUNIT_FILE, as_junit
from capsule.locations import PACKAGE, shipped
from capsule.plans.hypotheses import BUILT_IN, Rule
from capsule.plans.loading import PlanFile
from capsule.plans.locking import Lock, check_tests, hash_tests
from capsule.plans.schema import Plan
from capsule.published.quoted import is_published


def judge(folder: Path, own: Path | None = None) -> Verdicts:
    """The built-in verdicts, then those of the user's own tests. A test in error raises."""
    found, log = _verdicts(folder, shipped("verdicts"))
    if found is None:
        raise RuntimeError(f"A verdict test is in error:\n{log}")
    if own is None:
        return found
    theirs, log = _verdicts(folder, own)
    if theirs is None:
        raise _in_error(own, log)
    return Verdicts(
        verdicts=found.verdicts + theirs.verdicts, questions=found.questions | theirs.questions
    )


def write_verdicts(folder: Path, judged: Verdicts) -> None:
    judged.write(folder)
    (folder / JUNIT_FILE).write_bytes(as_junit(judged.verdicts))


def as_expected(plan: Plan, verdicts: Sequence[Verdict]) -> bool:
    rules = plan.hypotheses.rules
    return all(verdict.outcome == rules.get(verdict.id, Rule()).expect for verdict in verdicts)


def check_own_tests(source: PlanFile, lock: Lock, folder: Path | None) -> OwnTests | None:
    """Before the slow work: are they the locked ones, and do they load?"""
    locked = bool(source.plan.verdicts) and not lock.exploratory
    if folder is None:
        return (
            OwnTests(files=lock.tests, locked=locked, ran=False) if source.plan.verdicts else None
        )
    files = hash_tests(folder)
    if locked:
        check_tests(source, lock, files)
    with TemporaryDirectory() as out:
        listing = Path(out) / "ids.json"
        if (collected := _pytest(folder, "--collect-only", f"--write-ids={listing}")).returncode:
            raise _in_error(folder, collected.stdout)
        ids = json.loads(listing.read_bytes())
    if taken := sorted({name for name in ids if name in BUILT_IN or ids.count(name) > 1}):
        raise InputError(
            f"{folder}: the id {listed(taken)} is a built-in rule's, or belongs to several "
            "tests or parameters. Give each test an id of its own, such as U1."
        )
    return OwnTests(files=files, locked=locked, ran=True, ids=ids)


def _in_error(own: Path, log: str) -> InputError:
    return InputError(
        f"A verdict test in {own} is in error, so it gives no outcome. Mend it; docs/verdicts.md "
        f"shows the form.\n{log}"
    )


def _verdicts(folder: Path, tests: Path) -> tuple[Verdicts | None, str]:
    results = folder if is_published(folder) else folder.resolve()
    with TemporaryDirectory() as out:
        finished = _pytest(tests, f"--results={results}", f"--write-verdicts={out}")
        found = Verdicts.read(Path(out)) if (Path(out) / Verdicts.FILE).exists() else None
    return found, finished.stdout


def _pytest(tests: Path, *options: str) -> subprocess.CompletedProcess[str]:
    """In its own process, shut off from the user's pytest settings, plugins and current folder."""
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    start = (
        "import sys; sys.path.insert(0, sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
    )
    return subprocess.run(
        [
            *(sys.executable, "-B", "-P", "-c", start, str(PACKAGE.parent), str(tests.resolve())),
            *("-c", os.devnull, f"--rootdir={tests.resolve()}", "--noconftest", "-q", "--tb=short"),
            *("-p", "capsule.judge.plugin", "-p", "no:cacheprovider", *options),
        ],
        env={**environment, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
