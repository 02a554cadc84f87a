"""The tables that commands end with."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

from capsule.wording import interval, number, p_value

if TYPE_CHECKING:
    from capsule.comparison import Compared
    from capsule.study import Run


def _show(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    columns = (Column(name, overflow="fold") for name in header)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 1_000  # a log has no edge to wrap at
    console.print(table)


def show_run(run: "Run") -> None:
    for warning in run.results.warnings:
        print(f"Warning: {warning}")
    _show(
        ["Arm", "AUC", "95% interval"],
        (
            (name, number(arm.auc), interval(arm.ci95))
            for name, arm in run.results.primary.arms.items()
        ),
    )
    _show(
        ["", "Model", "Outcome", "Reason"],
        ((v.id, v.arm or "none", v.outcome, v.reason) for v in run.verdicts),
    )
    print(f"Report: {run.report}")


def show_comparison(compared: "Compared") -> None:
    _show(
        ["Arm", "AUC", "95% interval (DeLong)"],
        ((name, number(a["auc"]), interval(a["ci95"])) for name, a in compared["arms"].items()),
    )
    if compared["pairs"]:
        _show(
            ["Pair", "Difference", "Bootstrap 95%", "DeLong p, two-sided", "Bootstrap p, greater"],
            (
                (
                    f"{pair['a']} − {pair['b']}",
                    number(pair["delta"], signed=True),
                    interval(pair["bootstrap_ci95"], signed=True),
                    p_value(pair["delong_p_two_sided"]),
                    p_value(pair["bootstrap_p_greater"]),
                )
                for pair in compared["pairs"]
            ),
        )
