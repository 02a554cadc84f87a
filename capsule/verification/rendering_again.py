"""`capsule report`: the figures and the report, from a run folder that verifies."""

from pathlib import Path

from capsule.evidence.manifest import RENDERED
from capsule.report.rendering import pdf_engine, write_report
from capsule.verification.verifying import verify_folder


def render_report(folder: str | Path) -> Path:
    """Replace the folder's figures and report, and return the PDF's path."""
    folder = Path(folder)
    pdf_engine()
    verify_folder(folder, skip=RENDERED)
    write_report(folder)
    return folder / "report.pdf"
