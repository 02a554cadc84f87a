"""pytest's entry point. It loads in every pytest run, so it imports nothing until it is used."""

import json
from pathlib import Path

import pytest


def rule_id(node: pytest.Item) -> str:
    """A test without the marker is known by its own name."""
    marker = node.get_closest_marker("rule")
    return str(marker.args[0]) if marker else node.name.split("[")[0].removeprefix("test_")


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
    group.addoption("--write-ids", type=Path, metavar="FILE", help="list the tests' rule ids there")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rule(id): the hypothesis that a verdict test decides")
    if (folder := config.getoption("--results")) is not None:
        from capsule.judge.session import Judging

        config.pluginmanager.register(Judging(folder, out=config.getoption("--write-verdicts")))


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if listing := config.getoption("--write-ids"):
        listing.write_text(json.dumps(list(map(rule_id, items))))
    if config.getoption("--results") is not None or config.getoption("--collect-only"):
        return
    if any(
        item.get_closest_marker("rule") and "trial" in getattr(item, "fixturenames", ())
        for item in items
    ):
        raise pytest.UsageError("Verdict tests need a run folder: add --results DIR.")
