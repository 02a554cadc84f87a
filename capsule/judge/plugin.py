"""pytest's entry point. It loads in every pytest run, so it imports nothing until it is used."""

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("capsule")
    group.addoption(
        "--results",
        type=Path,
        metavar="DIR",
        help="the capsule run folder to judge, or 'published'",
    )
    group.addoption(
        "--write-verdicts",
        type=Path,
        metavar="DIR",
        help="write verdicts.json there, unless a verdict test is in error",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rule(id): the hypothesis that a verdict test decides")
    if (folder := config.getoption("--results")) is not None:
        from capsule.judge.session import Judging

        config.pluginmanager.register(Judging(folder, out=config.getoption("--write-verdicts")))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if config.getoption("--results") is not None or config.getoption("--collect-only"):
        return
    if any(
        item.get_closest_marker("rule") and "trial" in getattr(item, "fixturenames", ())
        for item in items
    ):
        raise pytest.UsageError("Verdict tests need a run folder: add --results DIR.")
