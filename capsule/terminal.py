"""The tables that commands end with."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import median
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Column, Table

from capsule.locations import cache_folder
from capsule.wording import (
    duration,
    exact_percent,
    in_bytes,
    interval,
    number,
    p_value,
    percent,
    signed,
    some,
)

if TYPE_CHECKING:
    from capsule.cache_entries import CacheEntry
    from capsule.checking import Checked
    from capsule.comparison import Compared
    from capsule.judge.clauses import Verdict
    from capsule.results.records import Outlook
    from capsule.results.transfer_records import TransferResults
    from capsule.study import Run
    from capsule.verification.verifying import Verification

_SHOWN_GAINS = (0, 0.05, 0.06, 0.08, 0.1, 0.12, 0.15, 0.2, 0.25, 0.3, 0.4)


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
    from capsule.results.records import Results

    if isinstance(results := run.results, Results):
        _show(
            ["Arm", "Leave-pair-out AUC", "95% interval"],
            (
                (name, number(arm.auc), interval(arm.ci95))
                for name, arm in {**results.primary.arms, **results.controls}.items()
            ),
        )
    elif results.analyses:
        _show_transfer(results, run.plan.lead_fraction)
    _show_verdicts(run.verdicts)
    print(f"Report: {run.report}")


def _show_transfer(results: "TransferResults", fraction: float) -> None:
    leaky = {honest.name: number(one.lead.f1.value) for honest, one in results.both_splits}
    rows = (
        (
            *(one.cohort, one.stratum, exact_percent(one.fraction)),
            *(number(found.value) for found in (one.lead.f1, one.lead.auc, one.lead.donor_auc)),
            leaky.get(one.name, ""),
        )
        for one in results.at(fraction)
    )
    header = (
        "Cohort",
        "Stratum",
        "Labels",
        "Cell F1",
        "Cell AUC",
        "Donor AUC",
        "F1 if cells are split",
    )
    _show(header, rows)


def show_check(checked: "Checked") -> None:
    cohorts = checked.cohorts.items()
    if cohorts:
        _show(
            ["Cohort", "Cases", "Controls", "Cells a donor", "Files", "Counts", "Genes"],
            (
                (
                    name,
                    *(f"{count:,}" for count in (one.cases, one.controls)),
                    _spread(list(one.cells.values())),
                    f"{one.libraries:,}",
                    one.counts_from,
                    f"{one.genes:,}",
                )
                for name, one in cohorts
            ),
        )
    coverage = [
        (model, name, f"{known:,} ({known / one.genes:.1%})")
        for name, one in cohorts
        for model, known in one.known_genes.items()
    ]
    if coverage:
        _show(["Model", "Cohort", "Genes in its vocabulary"], coverage)
    for line in checked.notes:
        print(line)
    if found := checked.estimate:
        stages = ", ".join(f"{name} {duration(s)}" for name, s in found.seconds.items() if s)
        cells = f", with {some(found.cells_to_embed, 'cell')} to embed"
        print(
            f"\nEstimated from a short trial: {duration(sum(found.seconds.values()))} and "
            f"{in_bytes(found.memory_bytes)} of memory{cells * ('embedding' in found.seconds)}."
            f"\n({stages})"
        )
    if not checked.problems:
        print("No problem found.")


def show_cache(entries: Sequence["CacheEntry"]) -> None:
    if entries:
        _show(
            ["Entry", "Holds", "Size", "Days idle", ""],
            (
                (
                    one.name,
                    one.holds,
                    in_bytes(one.bytes),
                    f"{one.idle_days:.0f}",
                    "removed" * one.removed,
                )
                for one in entries
            ),
        )
    kept, freed = (
        sum(one.bytes for one in entries if one.removed is gone) for gone in (False, True)
    )
    print(
        f"{cache_folder()} holds {in_bytes(kept)}."
        + f" {in_bytes(freed)} were removed." * bool(freed)
    )


def _spread(counts: Sequence[int]) -> str:
    return f"{median(counts):,.0f} ({min(counts):,} to {max(counts):,})"


def show_verification(verified: "Verification") -> None:
    for warning in verified.warnings:
        print(f"Warning: {warning}")
    _show_verdicts(verified.verdicts)
    for line in (*verified.remarks, *verified.unchecked, verified.conclusion):
        print(line)


def _show_verdicts(verdicts: Sequence["Verdict"]) -> None:
    rows = ((v.id, v.arm or "none", v.outcome, v.reason) for v in verdicts)
    _show(["", "Model", "Outcome", "Reason"], rows)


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
                    signed(pair["delta"]),
                    interval(pair["bootstrap_ci95"], signed=True),
                    p_value(pair["delong_p_two_sided"]),
                    p_value(pair["bootstrap_p_greater"]),
                )
                for pair in compared["pairs"]
            ),
        )


def show_power(outlooks: Mapping[str, "Outlook | None"]) -> None:
    for model, found in outlooks.items():
        if found is None:
            print(f"{model}: its gain has no variance, so power is undefined.")
        else:
            _show_outlook(model, found)


def _show_outlook(model: str, found: "Outlook") -> None:
    print(
        f"The chance that {model} passes all of H1, with {some(found.cases, 'case')} to "
        f"{some(found.controls, 'control')}.\n{found.noise.capitalize()}: a baseline AUC of "
        f"{number(found.baseline_auc)}, and a standard error of "
        f"{number(found.gain_spread)} for the gain."
    )
    prospects = sorted([found.own, *found.others], key=lambda prospect: prospect.donors)
    rows = [
        [
            signed(gain),
            *(percent(one.chances[index]) for one in prospects),
            f"{needed:,}" if needed else "never",
        ]
        for index, (gain, needed) in enumerate(zip(found.gains, found.donors_needed, strict=True))
        if gain in _SHOWN_GAINS or index == len(found.gains) - 1
    ]
    least = [signed(one.detectable_gain) if one.detectable_gain else "none" for one in prospects]
    sizes = [f"{one.donors:,} donors" + " (yours)" * (one is found.own) for one in prospects]
    _show(
        ["True gain", *sizes, f"Donors for {found.wanted:.0%}"], [*rows, ["Detectable", *least, ""]]
    )
    print(f"Detectable: the smallest true gain that passes {found.wanted:.0%} of the time.")
    if found.rules_any_out:
        print(f"The data rule out gains above {signed(found.ruled_out_above)} (95% interval).\n")
    elif found.noise == "observed":
        print(
            "The data rule out no gain that is possible over this baseline: the 95% interval "
            f"reaches {signed(found.ruled_out_above)}.\n"
        )
