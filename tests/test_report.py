"""The report, read back from its PDF and HTML."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from pypdf import PdfReader

import capsule
from capsule.report.abstract import abstract, title
from capsule.report.findings import read_findings
from capsule.wording import interval, number, p_value, signed
from tests.builders import pages_of, small_atlas, write_plan
from tests.test_verify import FORMAT_1

MODEL = "untrained-geneformer-toy"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(FORMAT_1, tmp_path_factory.mktemp("report") / "run")
    capsule.render_report(folder)
    return folder


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, int | float):
        yield value


def test_page_one_gives_every_clause_and_warning(folder):
    found, pages = read_findings(folder), pages_of(folder)
    for verdict in found.judged.verdicts:
        assert verdict.outcome in pages[0]
        for clause in verdict.clauses:
            bounds = f"{interval(clause.interval)} " if clause.interval else ""
            assert f"{clause.rule} {clause.shown} {bounds}{clause.status}" in pages[0]
    names = "|".join(found.plan.cohorts)
    for warning in found.results.warnings:  # those on one cohort share its name and a full stop
        assert re.sub(rf"^({names}): |\.$", "", warning) in pages[0]
    assert "Data simulated Weights untrained Plan locked" in pages[0]
    assert all("Simulated data · Untrained weights" in page for page in pages)


def test_the_tables_hold_the_results_in_their_places(folder):
    results, text = read_findings(folder).results, " ".join(pages_of(folder))
    for name, arm in results.primary.arms.items():
        null = results.permutation.arms[name]
        row = [
            number(arm.auc),
            interval(arm.ci95),
            *map(number, (arm.brier, arm.pooled_auc, null.percentile95, null.p)),
        ]
        assert f"{name} {' '.join(row)}" in text
    gain = results.primary.gains[MODEL]
    assert (
        f"{signed(gain.delta)} {interval(gain.ci95, signed=True)} {p_value(gain.p_two_sided)}"
        in text
    )
    for arm in (*results.controls.values(), *results.transfer["replication"].arms.values()):
        assert f"{number(arm.auc)} {interval(arm.ci95)}" in text
    pooled = results.registered.arms["baseline"]
    assert (
        f"Baseline: pooled AUC {number(pooled.auc)} {interval(pooled.ci95)} 0.749 0.640 to 0.859"
        in text
    )
    assert "Geneformer: pooled AUC none 0.775" in text  # untrained weights are no replication


def test_every_decimal_in_the_pdf_is_in_the_results(folder):
    stored = [json.loads((folder / name).read_text()) for name in ("results.json", "verdicts.json")]
    # Curves and grids hold so many numbers that they would excuse any.
    stored[0] |= {"curves": None, "facts": stored[0]["facts"] | {"landscape": None}}
    for outlook in stored[0]["power"].values():
        outlook |= {"gains": [0.1], "others": None, "own": outlook["own"]["detectable_gain"]}
    known = {f"{abs(value):.3f}" for value in numbers_in(stored)} | {"0.001"}
    assert len(known) < 300
    html = (folder / "report.html").read_text()
    printed = set(re.findall(r"(?<![\d.])\d\.\d{3}(?!\d)", " ".join(pages_of(folder))))
    ticks = {value for value in printed if value not in html}  # the figures' axes
    assert len(printed - ticks) > 80
    assert printed - ticks <= known
    assert all(float(value) * 200 % 1 < 1e-9 for value in ticks)


def test_the_pdf_has_bookmarks_embedded_fonts_and_vector_figures(folder):
    reader = PdfReader(folder / "report.pdf")
    assert {"Methods", "Limitations", "Credits"} <= {
        m.title for m in reader.outline[1] if not isinstance(m, list)
    }
    for place, page in enumerate(reader.pages, 1):
        assert not page.images
        assert f"{place} of {len(reader.pages)}" in page.extract_text()
        for font in page["/Resources"]["/Font"].values():
            assert "/FontFile2" in font["/DescendantFonts"][0]["/FontDescriptor"]
    assert all(f"Figure {n}." in " ".join(pages_of(folder)) for n in range(1, 7))


def test_the_html_needs_no_other_file(folder):
    html = (folder / "report.html").read_text()
    assert len(addresses := re.findall(r'(?:src|href)="(.{5})', html)) > 6
    assert set(addresses) == {"data:"}
    assert not re.search(r"url\(|@import|<script", html)


@pytest.mark.parametrize(
    ("h1", "h1c", "words"),
    [
        ("supported", "supported", f"{MODEL} beats a PCA baseline"),
        ("supported", "not supported", "does not meet the bar"),
        ("not supported", "supported", "does not meet the bar"),
        ("supported", "inconclusive", "Inconclusive"),
    ],
)
def test_the_title_and_abstract_follow_the_outcomes(h1, h1c, words):
    found, outcomes = read_findings(FORMAT_1), {"H1": h1, "H1c": h1c}
    verdicts = [
        v.model_copy(update={"outcome": outcomes.get(v.id, v.outcome)})
        for v in found.judged.verdicts
    ]
    found = replace(found, judged=found.judged.model_copy(update={"verdicts": verdicts}))
    assert words in title(found)
    assert "simulated" in title(found)
    assert re.search(rf"H1 \(.*?\) is {h1}\. H1c \(.*?\) is {h1c}\.", abstract(found))
    assert ("both supported: for no model" in abstract(found)) == ("beats" not in words)


def test_ten_arms_and_eight_donors_fit_on_page_one(checkpoint, tmp_path):
    models = [{"ref": str(checkpoint), "name": f"model number {n}"} for n in range(9)]
    atlas, external = small_atlas(cases=4, controls=4), {"other": small_atlas(seed=1)}
    plan = write_plan(tmp_path, atlas, external, models=models, controls=["depth", "pseudobulk"])
    run = capsule.run(plan, out=tmp_path / "run")
    first, second, *_ = pages_of(run.folder)
    assert all(warning in first for warning in run.results.warnings)
    assert first.count("model number 8") >= 3
    assert "Design and embeddings" in second
