"""Writes `figures/`, `report.html` and `report.pdf` into a run folder, and lists them."""

import base64
import io
from collections.abc import Iterator
from contextlib import redirect_stdout
from functools import partial
from operator import getitem
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from matplotlib.figure import Figure

from capsule import wording
from capsule.errors import InputError
from capsule.files import sha256_of, written_whole
from capsule.locations import shipped
from capsule.report import abstract, accounting, transfer_words
from capsule.report.figures import (
    by_stratum,
    controls,
    design,
    discrimination,
    embeddings,
    genes,
    leakage,
    learning_curves,
    robustness,
    transfer,
)
from capsule.report.figures.style import SETTINGS
from capsule.report.findings import Findings, TransferFindings, read_findings
from capsule.report.narrative import narrative

_FIGURES = (design, embeddings, discrimination, transfer, robustness, controls)
_TRANSFER_FIGURES = (learning_curves, by_stratum, leakage, genes)
# matplotlib brings this text face, so the PDF looks the same on every machine.
_FACES = {
    "STIXGeneral": "",
    "STIXGeneralBol": "font-weight: bold",
    "STIXGeneralItalic": "font-style: italic",
}
_FRONT_SCALES = (1, 0.9, 0.8, 0.72)


def pdf_engine() -> Any:
    try:
        with redirect_stdout(io.StringIO()):  # WeasyPrint prints a page of advice when it fails
            import weasyprint
    except OSError as error:
        packages = " ".join((Path(__file__).parent / "debian-packages.txt").read_text().split())
        raise InputError(
            "Writing the PDF needs the Pango library. Install it with "
            f"'sudo apt-get install {packages}', or on macOS 'brew install pango'."
        ) from error
    return weasyprint


def write_report(folder: Path) -> None:
    """No file is touched until all are rendered."""
    found = read_findings(folder)
    files = dict(_figure_files(found))
    drawings = {name: files.pop(name) for name in list(files) if name.endswith(".svg")}
    figures = [
        f"data:image/svg+xml;base64,{base64.b64encode(s).decode()}" for s in drawings.values()
    ]
    html, lay_out = partial(_template().render, **_context(found)), _layout()
    # Page one holds every clause and warning, so its type shrinks until they fit.
    fits = (s for s in _FRONT_SCALES if len(lay_out(html(scale=s, figures=None)).pages) == 1)
    whole = html(scale=next(fits, _FRONT_SCALES[-1]), figures=figures).lstrip()
    files |= {"report.html": whole.encode(), "report.pdf": lay_out(whole).write_pdf()}
    for name, content in files.items():
        with written_whole(folder / name) as scratch:
            scratch.write_bytes(content)
    listed = found.manifest.files | {name: sha256_of(folder / name) for name in files}
    manifest = found.manifest.model_copy(update={"files": dict(sorted(listed.items()))})
    with written_whole(folder / manifest.FILE) as scratch:
        scratch.write_text(manifest.as_text(), encoding="utf-8")


def _layout() -> Any:
    engine, home = pdf_engine(), Path(matplotlib.get_data_path()) / "fonts/ttf"
    fonts = engine.text.fonts.FontConfiguration()
    rules = "".join(
        f'@font-face {{font-family: "STIX Text"; src: url("{(home / name).as_uri()}.ttf"); {rest}}}'
        for name, rest in _FACES.items()
    )
    sheet = engine.CSS(string=rules, font_config=fonts)
    return lambda html: engine.HTML(string=html).render(font_config=fonts, stylesheets=[sheet])


def _template() -> Any:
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
        exact_percent=wording.exact_percent,
        joined=wording.joined,
        item=getitem,
        grouped="{:,.10g}".format,
    )
    return templates.get_template("report.html")


def _context(found: Findings | TransferFindings) -> dict[str, object]:
    own = _of_comparison(found) if isinstance(found, Findings) else transfer_words.context(found)
    return {
        "clusters": None,
        **vars(found),
        "found": found,
        "warnings": abstract.warnings(found),
        **own,
    }


def _of_comparison(found: Findings) -> dict[str, object]:
    return {
        "title": abstract.title(found),
        "abstract": abstract.abstract(found),
        "narrative": narrative(found),
        "account": accounting.planned_and_performed(found),
        "limitations": list(accounting.limitations(found)),
        "drawn": {
            "columns": controls.MOST_COLUMNS,
            "strata": controls.most_strata(found.results),
            "pairs": transfer.MOST_PAIRS,
        },
    }


def _figures(found: Findings | TransferFindings) -> Iterator[Figure]:
    if isinstance(found, Findings):
        yield from (module.draw(found) for module in _FIGURES)
    elif found.results.analyses:
        yield from (module.draw(found) for module in _TRANSFER_FIGURES)


def _figure_files(found: Findings | TransferFindings) -> Iterator[tuple[str, bytes]]:
    formats: dict[str, dict[str, Any]] = {
        "png": {"dpi": 300, "pil_kwargs": {"compress_level": 3}},
        "pdf": {"metadata": {"CreationDate": None}},
        "svg": {"metadata": {"Date": None}},
    }
    with matplotlib.style.context(["default", SETTINGS]):
        for number, figure in enumerate(_figures(found), 1):
            for kind, options in formats.items():
                figure.savefig(content := io.BytesIO(), format=kind, **options)
                figure.set_layout_engine("none")  # laid out once, for all three formats
                yield f"figures/figure{number}.{kind}", content.getvalue()
