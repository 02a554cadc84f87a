"""Running the verdict tests on a run folder."""

import os
import subprocess
import sys
from pathlib import Path

from capsule.judge.clauses import Verdict, Verdicts
from capsule.judge.junit import write_junit
from capsule.locations import PACKAGE, shipped


def judge(folder: Path, tests: Path | None = None) -> list[Verdict]:
    """Write `verdicts.json` and `verdicts.xml`. A test in error raises, as the bug that it is."""
    tests = tests or shipped("verdicts")
    (folder / Verdicts.FILE).unlink(missing_ok=True)
    # Its own process, shut off from the user's pytest settings, plugins and current folder.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("PYTEST_")}
    start = (
        "import sys; sys.path.insert(0, sys.argv.pop(1)); import pytest; sys.exit(pytest.main())"
    )
    finished = subprocess.run(
        [
            *(sys.executable, "-B", "-P", "-c", start, str(PACKAGE.parent), str(tests)),
            *("-c", os.devnull, f"--rootdir={tests}", "--noconftest", "-q"),
            *("-p", "capsule.judge.plugin", "-p", "no:cacheprovider"),
            *(f"--results={folder.resolve()}", "--write-verdicts"),
        ],
        env={**environment, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )
    if not (folder / Verdicts.FILE).exists():
        raise RuntimeError(f"A verdict test is in error:\n{finished.stdout}{finished.stderr}")
    verdicts = Verdicts.read(folder).verdicts
    write_junit(folder / "verdicts.xml", verdicts)
    return verdicts
