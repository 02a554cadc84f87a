import time

import pytest

from tests.conftest import reference  # noqa: F401

_LINES = []
_TABLES = {}


@pytest.fixture
def race(benchmark, request):
    """Times our code, then each peer on the same input, and records the ratios.

    Returns our result and the peers', so that the benchmark can check that they agree. A peer
    may do only `peer_share` of the job.
    """

    def run(ours, peers, *, rounds=3, peer_rounds=1, peer_share=1, items=None):
        result = benchmark.pedantic(ours, rounds=rounds)
        seconds = benchmark.stats["median"]
        benchmark.extra_info["seconds"] = round(seconds, 4)
        if items:
            benchmark.extra_info["cells a second"] = round(items / seconds, 2)
        answers = {}
        for name, peer in peers.items():
            taken = []
            for _ in range(peer_rounds):
                started = time.perf_counter()
                answers[name] = peer()
                taken.append(time.perf_counter() - started)
            benchmark.extra_info[f"times {name}"] = round(min(taken) / peer_share / seconds, 2)
        return result, answers

    yield run
    figures = "; ".join(f"{name}: {value}" for name, value in benchmark.extra_info.items())
    _LINES.append(f"{request.node.name}  {figures}")


@pytest.fixture
def table():
    """Adds a row to a Markdown table that is printed at the end."""

    def add(title, row):
        cells = [value if isinstance(value, str) else f"{value:.3f}" for value in row.values()]
        _TABLES.setdefault(title, [list(row), ["---"] * len(row)]).append(cells)

    return add


def pytest_terminal_summary(terminalreporter):
    sections = {title: [f"| {' | '.join(r)} |" for r in rows] for title, rows in _TABLES.items()}
    for title, lines in {"ratios": _LINES, **sections}.items():
        terminalreporter.section(title)
        for line in lines:
            terminalreporter.line(line)
