"""The commands. Each is a thin call to its Python counterpart, imported when it is needed."""

import json
import shlex
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import capsule
from capsule.choices import ASSUMED_BASELINE_AUC, ASSUMED_CORRELATION, Layer, Pooling, Precision
from capsule.errors import InputError, MismatchError
from capsule.locations import output_is_lost

_BAD_INPUT, _MISMATCH, _UNEXPECTED_OUTCOME = 2, 3, 4

app = typer.Typer(
    help="Test whether a single-cell foundation model beats a plain baseline, by a locked plan.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Data = Annotated[Path, Argument(help="An .h5ad file with raw counts.")]
DataFolder = Annotated[Path | None, Option(help="The folder that the plan's paths start from.")]
OwnVerdicts = Annotated[
    Path | None, Option(metavar="FOLDER", help="Your own verdict tests. This runs their code.")
]
Strict = Annotated[
    bool, Option("--strict", help="Exit 4 unless every outcome is the expected one.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Workers = Annotated[int | None, Option(min=1, help="CPU cores to embed on. [default: all]")]
GeneColumn = Annotated[str | None, Option(metavar="COL", help="The var column that names genes.")]
CountsPlace = Annotated[str | None, Option(help="Where the counts are: X, raw or layers/NAME.")]


@app.command()
def run(
    plan: Annotated[str | None, Argument(help="A plan file, or 'demo'.")] = None,
    out: Annotated[Path | None, Option(help="The run folder. [default: results/NAME]")] = None,
    data: DataFolder = None,
    device: Device = "auto",
    workers: Workers = None,
    verdicts: OwnVerdicts = None,
    strict: Strict = False,
) -> None:
    """Run a study, from raw counts to verdicts and report."""
    from capsule.terminal import show_run

    if plan is None:
        _say("No plan was named, so this runs 'demo' on simulated data.")
        _say("For a study of your own data, write a plan with 'capsule init'.")
    finished = capsule.run(
        plan or "demo", out=out, data=data, device=device, workers=workers, verdicts=verdicts
    )
    show_run(finished)
    if out is None and output_is_lost():
        _say('Nothing is mounted at /out. To keep the results, add: -v "$PWD/out:/out"')
    _end(strict and not finished.as_expected)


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
    donor: Annotated[str, Option(metavar="COL", help="The obs column of donor ids.")],
    label: Annotated[str, Option(metavar="COL", help="The obs column of diagnoses.")],
    case: Annotated[str, Option(help="The label of cases.")],
    control: Annotated[str, Option(help="The label of controls.")],
    out: Annotated[Path, Option(help="The plan file to write.")],
    cell_type: Annotated[str | None, Option(metavar="COL", help="The obs column of types.")] = None,
    region: Annotated[str | None, Option(metavar="COL", help="The obs column of regions.")] = None,
    covariate: Annotated[
        list[str] | None, Option(metavar="COL", help="A donor fact to control for. Repeatable.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="REF", help="A preset or checkpoint folder. Repeatable.")
    ] = None,
    cells: Annotated[str, Option(metavar="N|all", help="Cells to sample from each donor.")] = "100",
    sample: Annotated[
        str | None, Option(metavar="COL", help="The obs column of samples, if barcodes repeat.")
    ] = None,
    genes: GeneColumn = None,
    counts: CountsPlace = None,
) -> None:
    """Write a plan for your own cohort."""
    capsule.init(
        data,
        donor=donor,
        label=label,
        case=case,
        control=control,
        out=out,
        cell_type=cell_type,
        region=region,
        covariates=covariate or (),
        models=model or (),
        cells=cells,
        sample=sample,
        genes=genes,
        counts=counts,
    )
    path = shlex.quote(str(out))
    print(f"Wrote {out}. Read it, then: capsule lock {path} && capsule run {path}")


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
        sys.exit(_BAD_INPUT)
