"""`capsule check`: every problem with a plan's inputs at once, and what the study will take."""

import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from capsule.choices import UNTRAINED
from capsule.cohorts.labels import class_sizes
from capsule.errors import Problems
from capsule.estimate import Estimate, estimate
from capsule.inputs import Opening
from capsule.models.hub import PRESETS, is_fetched
from capsule.places import OwnFiles, Places
from capsule.plans.loading import PlanFile, load_plan
from capsule.plans.locking import checked_lock
from capsule.report.rendering import pdf_engine
from capsule.results.cautions import sheet_cautions
from capsule.wording import some

CELLS_READ = 100  # of each donor


@dataclass(frozen=True)
class CohortSummary:
    cases: int
    controls: int
    cells: dict[str, int]  # of each donor, after the filters and before any quality limit
    libraries: int
    counts_from: str
    genes: int
    known_genes: dict[str, int]  # by model


@dataclass(frozen=True)
class Checked:
    cohorts: dict[str, CohortSummary]  # those that could be opened
    notes: list[str]
    problems: list[str]
    estimate: Estimate | None  # None if the study cannot run


def check(
    plan: str | Path,
    *,
    data: str | Path | None = None,
    cohorts: OwnFiles | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Checked:
    """Downloads nothing, and fits nothing to the labels. Raises only if the plan cannot be read."""
    source, started, problems, notes = load_plan(plan), time.perf_counter(), Problems(), []
    with problems.noted():
        if checked_lock(source).exploratory:
            notes.append(f"The plan is not locked. Before you run it: capsule lock {source.name}")
    with problems.noted():
        pdf_engine()
    places = Places(source, data, cohorts)
    opening = Opening(places, {}, _unfetched(source), device=device, most=CELLS_READ)
    expected = None
    with problems.noted():
        inputs = opening.inputs()
        notes += [
            f"{group.cohort} would be not testable in {group.stratum}. {group.untestable}"
            for group in inputs.facts.groups
            if group.untestable
        ]
        expected = estimate(source.plan, inputs, time.perf_counter() - started)
        expected = expected.on_workers(workers, device) if workers else expected
    problems += [f"{name} would be left out. {why}" for name, why in opening.cohorts.absent.items()]
    for arm, why in opening.absent_models.items():
        planned = arm in (model.arm for model in source.plan.models)  # and not only a control
        (problems if planned else notes).append(f"{arm} would not be run. {why}")
    problems += [f"H2 would be not testable. {opening.untestable}"] * bool(opening.untestable)
    summaries = {
        name: _summary(name, opening)
        for name in opening.cohorts.labelled
        if name in opening.cohorts.counts
    }
    notes += [f"{name}: {line}" for name in summaries for line in _notes(name, opening)]
    return Checked(summaries, notes, list(problems), expected)


def _unfetched(source: PlanFile) -> dict[str, str]:
    return {
        model.arm: f"Its files are not in the cache yet. Run: capsule fetch {source.name}"
        for model in source.plan.models
        if (preset := model.ref.removeprefix(UNTRAINED)) in PRESETS
        and not is_fetched(preset, with_weights=not model.untrained)
    }


def _summary(name: str, opening: Opening) -> CohortSummary:
    cells, counts = opening.cohorts.labelled[name].cells, opening.cohorts.counts[name]
    cases, controls = class_sizes(opening.main[name].cells if name in opening.main else cells)
    return CohortSummary(
        cases=cases,
        controls=controls,
        cells=cells.groupby("donor", observed=True).size().to_dict(),
        libraries=len(counts.source.libraries),
        counts_from=counts.where,
        genes=len(counts.genes.names),
        known_genes={arm.name: int(arm.embedders[name].known.sum()) for arm in opening.models},
    )


def _notes(name: str, opening: Opening) -> list[str]:
    found, counts = opening.cohorts, opening.cohorts.counts[name]
    lines, reasons = [], Counter[str]()
    if sheet := counts.source.sheet:
        lines.append(f"'{sheet.column}' in {sheet.file} is matched to each {sheet.matches}.")
        lines += sheet_cautions(sheet)
    for (reason, _), cells in (found.sampled.get(name) or found.labelled[name]).excluded.items():
        reasons[reason] += cells
    lines += [f"{some(cells, 'cell')} left out: {reason}." for reason, cells in reasons.items()]
    if counts.unshared_genes:
        lines.append(f"{some(counts.unshared_genes, 'gene')} left out, which some files lack.")
    return lines
