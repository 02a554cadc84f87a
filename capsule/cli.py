"""The commands. Each is a thin call to its Python counterpart, imported when it is needed."""

import errno
import json
import os
import shlex
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsule
from capsule.choices import ASSUMED_BASELINE_AUC, ASSUMED_CORRELATION, Layer, Pooling, Precision
from capsule.errors import InputError, MismatchError, Problems
from capsule.locations import cache_folder, in_container, output_is_lost

_BAD_INPUT, _MISMATCH, _UNEXPECTED_OUTCOME = 2, 3, 4
_IDLE_DAYS = 30

app = typer.Typer(
    help="Test whether a single-cell foundation model beats a plain baseline, by a locked plan.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[
    list[Path], Argument(help="Raw counts: .h5ad, .zarr, 10x .h5 or .mtx, or folders or archives.")
]
PlanName = Annotated[str, Argument(help="A plan file, or a built-in plan's name.")]
OwnCohorts = Annotated[
    list[str] | None, Option(metavar="NAME=PATH", help="Read a cohort from here. Repeatable.")
]
DataFolder = Annotated[Path | None, Option(help="The folder that the plan's paths start from.")]
OwnVerdicts = Annotated[
    Path | None, Option(metavar="FOLDER", help="Your own verdict tests. This runs their code.")
]
Strict = Annotated[
    bool, Option("--strict", help="Exit 4 unless every outcome is the expected one.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Workers = Annotated[
    int | None, Option(min=1, help="Start so many Dask workers: one a GPU, or else one a core.")
]
Scheduler = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Use this Dask scheduler's workers. May be its file."),
]
GeneColumn = Annotated[str | None, Option(metavar="COL", help="The var column that names genes.")]
CountsPlace = Annotated[str | None, Option(help="Where the counts are: X, raw or layers/NAME.")]


@app.command()
def run(
    plan: Annotated[str | None, Argument(help="A plan file, or a built-in plan's name.")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: results/NAME]")] = None,
    data: DataFolder = None,
    cohort: OwnCohorts = None,
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    verdicts: OwnVerdicts = None,
    strict: Strict = False,
) -> None:
    """Run a study, from raw counts to verdicts and report."""
    from capsule.terminal import show_run

    own = _pairs(cohort, "--cohort")
    finished = capsule.run(
        plan or _usual_plan(data, own),
        out=out,
        data=data,
        cohorts=own,
        device=device,
        workers=workers,
        scheduler=scheduler,
        verdicts=verdicts,
    )
    show_run(finished)
    if out is None and output_is_lost():
        _say('Nothing is mounted at /out. To keep the results, add: -v "$PWD/out:/out"')
    _end(strict and not finished.as_expected)


def _usual_plan(data: Path | None, cohorts: dict[str, list[str]]) -> str:
    from capsule.places import Places
    from capsule.plans.loading import load_plan

    study = load_plan("pd-fm-bench")
    if not Places(study, data, cohorts).missing(study.plan.primary):
        _say("No plan was named, and the Fullard atlas is here, so this runs 'pd-fm-bench'.")
        _say("For the demonstration on simulated data: capsule run demo")
        return "pd-fm-bench"
    _say("No plan was named, so this runs 'demo' on simulated data.")
    _say("For the Parkinson's study (a download of about 37 GB): capsule run pd-fm-bench")
    _say("For a study of your own data, write a plan with 'capsule init'.")
    return "demo"


@app.command()
def fetch(plan: PlanName, data: DataFolder = None, cohort: OwnCohorts = None) -> None:
    """Download and check a plan's data and weights, so that 'run' needs no network."""
    capsule.fetch(plan, data=data, cohorts=_pairs(cohort, "--cohort"))
    print(f"Everything that {plan} needs is here.")
    if in_container() and not os.environ.get("CAPSULE_CACHE"):
        _say("Weights vanish with this container. To keep them, add: -e CAPSULE_CACHE=/out/cache")


@app.command()
def check(
    plan: PlanName,
    data: DataFolder = None,
    cohort: OwnCohorts = None,
    device: Device = "auto",
    workers: Workers = None,
) -> None:
    """List every problem with a plan's inputs, and estimate its time and memory."""
    from capsule.terminal import show_check

    own = _pairs(cohort, "--cohort")
    show_check(
        checked := capsule.check(plan, data=data, cohorts=own, device=device, workers=workers)
    )
    Problems(checked.problems).raise_any()


@app.command()
def verify(
    folder: Annotated[str, Argument(metavar="DIR", help="A run folder, or 'published'.")],
    refit: Annotated[bool, Option("--refit", help="Also fit the classifiers again.")] = False,
    verdicts: OwnVerdicts = None,
    strict: Strict = False,
    as_json: AsJson = False,
) -> None:
    """Derive a run's results and verdicts again from its evidence, and compare."""
    verified = capsule.verify(folder, refit=refit, verdicts=verdicts)
    if as_json:
        print(json.dumps(verified.judged.model_dump(mode="json"), indent=2))
        for line in verified.unchecked:
            _say(line)
    else:
        from capsule.terminal import show_verification

        show_verification(verified)
    _end(strict and not verified.as_expected)


@app.command()
def report(folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")]) -> None:
    """Verify a run folder, and render its figures and report again."""
    print(f"Report: {capsule.render_report(folder)}")


@app.command()
def init(
    data: Data,
    donor: Annotated[str | None, Option(metavar="COL", help="The column of donor ids.")] = None,
    label: Annotated[str | None, Option(metavar="COL", help="The column of diagnoses.")] = None,
    case: Annotated[list[str] | None, Option(help="A label of cases. Repeatable.")] = None,
    control: Annotated[list[str] | None, Option(help="A label of controls. Repeatable.")] = None,
    out: Annotated[Path | None, Option(help="The plan file to write.")] = None,
    sheet: Annotated[Path | None, Option(help="A sample sheet: CSV, TSV, Excel or SOFT.")] = None,
    tab: Annotated[str | None, Option(help="The workbook's tab, if several could be it.")] = None,
    sheet_column: Annotated[str | None, Option(metavar="COL", help="The sheet's ids.")] = None,
    sheet_matches: Annotated[
        str | None, Option(metavar="COL", help="What those ids name: a column, library or barcode.")
    ] = None,
    cell_type: Annotated[str | None, Option(metavar="COL", help="The column of types.")] = None,
    region: Annotated[str | None, Option(metavar="COL", help="The column of regions.")] = None,
    covariate: Annotated[
        list[str] | None, Option(metavar="COL", help="A donor fact to control for. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None,
        Option(
            metavar="REF", help="A preset, a checkpoint folder, obsm:KEY or table:FILE. Repeatable."
        ),
    ] = None,
    cells: Annotated[str, Option(metavar="N|all", help="Cells to sample from each donor.")] = "100",
    sample: Annotated[
        str | None, Option(metavar="COL", help="The column of samples, if barcodes repeat.")
    ] = None,
    genes: GeneColumn = None,
    counts: CountsPlace = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL=VALUE", help="Use only such cells. Repeatable.")
    ] = None,
    min_genes: Annotated[int | None, Option(help="The fewest detected genes in a cell.")] = None,
    max_genes: Annotated[int | None, Option(help="The most detected genes in a cell.")] = None,
    max_mito: Annotated[
        float | None, Option(help="The highest mitochondrial share, as 0.1.")
    ] = None,
) -> None:
    """Write a plan for your own cohort. Without options, list the columns that could serve."""
    limits = {"min_genes": min_genes, "max_genes": max_genes, "max_mito": max_mito}
    capsule.init(
        data,
        donor=donor,
        label=label,
        case=case or (),
        control=control or (),
        out=out,
        sheet=sheet,
        tab=tab,
        sheet_column=sheet_column,
        sheet_matches=sheet_matches,
        cell_type=cell_type,
        region=region,
        covariates=covariate or (),
        models=model or (),
        cells=cells,
        sample=sample,
        genes=genes,
        counts=counts,
        keep=_pairs(keep, "--keep"),
        quality={key: limit for key, limit in limits.items() if limit is not None},
    )
    steps = (f"capsule {step} {shlex.quote(str(out))}" for step in ("check", "lock", "run"))
    print(f"Wrote {out}. Read it, then: {' && '.join(steps)}")


@app.command()
def lock(
    plan: Annotated[str, Argument(help="A plan file.")],
    amend: Annotated[
        str | None, Option(metavar="REASON", help="Why a locked plan was changed.")
    ] = None,
) -> None:
    """Record a plan's content, before any result is seen."""
    locked = capsule.lock(plan, amend=amend)
    print(f"{plan} is locked, as of {locked.history[-1].date:%Y-%m-%d %H:%M} UTC.")
    print(f"SHA-256 of its content: {locked.plan_sha256}")


@app.command()
def power(
    source: Annotated[
        str, Argument(metavar="PLAN|DIR", help="A plan, or a finished run's folder.")
    ],
    data: DataFolder = None,
    cohort: OwnCohorts = None,
    cases: Annotated[int | None, Option(help="With --controls, in place of the cohort's.")] = None,
    controls: Annotated[int | None, Option(help="With --cases, in place of the cohort's.")] = None,
    baseline_auc: Annotated[
        float | None, Option(help=f"The baseline's assumed AUC. [default: {ASSUMED_BASELINE_AUC}]")
    ] = None,
    correlation: Annotated[
        float | None, Option(help=f"Of the two AUCs' errors. [default: {ASSUMED_CORRELATION}]")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Give the chance of passing H1, and the donors needed."""
    outlooks = capsule.power(
        source,
        data=data,
        cohorts=_pairs(cohort, "--cohort"),
        cases=cases,
        controls=controls,
        baseline_auc=baseline_auc,
        correlation=correlation,
    )
    if as_json:
        print(
            json.dumps({arm: one and one.model_dump() for arm, one in outlooks.items()}, indent=2)
        )
    else:
        from capsule.terminal import show_power

        show_power(outlooks)


@app.command()
def embed(
    data: Data,
    model: Annotated[str, Option(metavar="REF", help="A preset or checkpoint folder.")],
    out: Annotated[Path, Option(help="The .h5ad file to write.")],
    layer: Annotated[Layer, Option(help="The layer whose output is taken.")] = "last",
    pooling: Annotated[Pooling | None, Option(help="[default: cls; for V1, mean]")] = None,
    precision: Annotated[Precision, Option(help="auto is bfloat16 where native.")] = "auto",
    device: Device = "auto",
    workers: Workers = None,
    scheduler: Scheduler = None,
    genes: GeneColumn = None,
    counts: CountsPlace = None,
) -> None:
    """Write an embedding for each cell."""
    embedded = capsule.embed(
        data,
        model,
        out=out,
        layer=layer,
        pooling=pooling,
        precision=precision,
        device=device,
        workers=workers,
        scheduler=scheduler,
        genes=genes,
        counts=counts,
    )
    print(f"Wrote {out}: {embedded.n_obs:,} cells by {embedded.n_vars:,} dimensions")


@app.command()
def compare(
    table: Annotated[Path, Argument(help="A CSV table: donor,label,<one column an arm>.")],
    as_json: AsJson = False,
) -> None:
    """Compare the AUCs of scores that you already have."""
    compared = capsule.compare(table)
    if as_json:
        print(json.dumps(compared, indent=2))
    else:
        from capsule.terminal import show_comparison

        show_comparison(compared)


@app.command()
def cache(
    prune: Annotated[
        bool, Option("--prune", help="Remove what has been idle, except downloaded weights.")
    ] = False,
    days: Annotated[
        float | None, Option(help="How long is idle, for --prune. [default: 30]")
    ] = None,
    remove: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Remove an entry, or a whole kind. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show what the cache holds, and prune it."""
    if days is not None and not prune:
        raise InputError("--days says what --prune removes. Add --prune, or leave both out.")
    idle = (_IDLE_DAYS if days is None else days) if prune else None
    entries = capsule.cache(prune=idle, remove=remove or ())
    if as_json:
        print(json.dumps(list(map(vars, entries)), indent=2))
    else:
        from capsule.terminal import show_cache

        show_cache(entries)


def _pairs(given: list[str] | None, option: str) -> dict[str, list[str]]:
    pairs: dict[str, list[str]] = {}
    for text in given or ():
        name, _, value = text.partition("=")
        if not (name and value):
            raise InputError(f"{option} takes a name, '=' and a value, which '{text}' is not.")
        pairs.setdefault(name, []).append(value)
    return pairs


def _end(unexpected: bool) -> None:
    if unexpected:
        _say("--strict: not every outcome is the one that the plan expects.")
        raise typer.Exit(_UNEXPECTED_OUTCOME)


def _say(message: str) -> None:
    print(message, file=sys.stderr)


def main() -> None:
    if isinstance(sys.stdout, TextIOWrapper):  # not every terminal can show '≥'
        sys.stdout.reconfigure(errors="replace")
    try:
        app(prog_name="capsule")
    except InputError as error:
        _say(f"Error: {error}")
        sys.exit(_BAD_INPUT)
    except MismatchError as error:
        _say(f"Mismatch: {error}")
        sys.exit(_MISMATCH)
    except OSError as error:
        if error.errno is None:
            raise
        where = f"{error.filename}: " if error.filename else ""
        _say(f"Error: {where}{error.strerror}. Check the path, its permissions and the free space.")
        if error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
            _say(f"capsule writes to --out, --data and CAPSULE_CACHE ({cache_folder()}).")
        sys.exit(_BAD_INPUT)
