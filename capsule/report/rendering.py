"""Writes `figures/`, `report.html` and `report.pdf` into a run folder."""

import base64
import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib.style
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from capsule import wording
from capsule.errors import InputError
from capsule.judge.clauses import Verdicts
from capsule.locations import shipped
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Plan
from capsule.report.figures import controls, discrimination, robustness, transfer
from capsule.report.figures.style import SETTINGS
from capsule.results.records import Results

_FIGURES = {
    "figure3": discrimination.draw,
    "figure4": transfer.draw,
    "figure5": robustness.draw,
    "figure6": controls.draw,
}


def pdf_engine() -> Any:
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints a page of advice when it fails
            from weasyprint import HTML
    except OSError as error:
        packages = " ".join((Path(__file__).parent / "debian-packages.txt").read_text().split())
        raise InputError(
            "Writing the PDF needs the Pango library. Install it with "
            f"'sudo apt-get install {packages}', or on macOS 'brew install pango'."
        ) from error
    return HTML


def write_report(folder: Path) -> None:
    source, results = load_plan(folder / "plan.yaml"), Results.read(folder)
    templates = Environment(
        loader=FileSystemLoader(shipped("report_templates")),
        autoescape=True,
        undefined=StrictUndefined,
    )
    templates.filters.update(
        number=wording.number,
        signed=wording.signed,
        interval=wording.interval,
        signed_interval=partial(wording.interval, signed=True),
        p=wording.p_value,
        some=wording.some,
        percent=wording.percent,
        grouped="{:,.10g}".format,
    )
    html = templates.get_template("report.html").render(
        plan=source.plan,
        lock=checked_lock(source),
        results=results,
        drawn={"columns": controls.MOST_COLUMNS, "strata": controls.MOST_STRATA},
        verdicts=Verdicts.read(folder).verdicts,
        figures=_write_figures(folder / "figures", results, source.plan),
    )
    (folder / "report.html").write_text(html.lstrip(), encoding="utf-8")
    pdf_engine()(string=html).write_pdf(folder / "report.pdf")


def _write_figures(folder: Path, results: Results, plan: Plan) -> dict[str, str]:
    """Save each figure, and return it as an SVG data address."""
    folder.mkdir(exist_ok=True)
    addresses = {}
    with matplotlib.style.context(["default", SETTINGS]):
        for name, draw in _FIGURES.items():
            if (figure := draw(results, plan)) is None:
                continue
            figure.savefig(folder / f"{name}.png", dpi=300)
            figure.set_layout_engine("none")  # laid out once, for all three formats
            figure.savefig(folder / f"{name}.pdf", metadata={"CreationDate": None})
            svg = io.BytesIO()
            figure.savefig(svg, format="svg", metadata={"Date": None})
            addresses[name] = (
                f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
            )
    return addresses
