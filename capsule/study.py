"""The one place that knows the order of a study's stages."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from capsule.analyses.schedule import analyse, permute
from capsule.evidence import manifest
from capsule.evidence.folder import assembled, check_destination
from capsule.evidence.nulls import write_null
from capsule.evidence.scores import write_scores
from capsule.features.arm import MainArm
from capsule.features.baseline import Baseline
from capsule.inputs import open_inputs
from capsule.judge.clauses import Verdict
from capsule.judge.running import judge
from capsule.locations import cohort_places, results_folder
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Plan
from capsule.progress import note
from capsule.report.rendering import pdf_engine, write_report
from capsule.results.records import Results
from capsule.results.summarise import summarise


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    results: Results
    verdicts: list[Verdict]

    @property
    def report(self) -> Path:
        return self.folder / "report.pdf"

    @property
    def as_expected(self) -> bool:
        rules = self.plan.hypotheses.rules
        return all(verdict.outcome == rules[verdict.id].expect for verdict in self.verdicts)


def run(
    plan: str | Path = "demo",
    *,
    out: str | Path | None = None,
    data: str | Path | None = None,
    device: str = "auto",
    workers: int | None = None,
) -> Run:
    """Run a plan, a file or a built-in name, from raw counts to verdicts and report."""
    source = load_plan(plan)
    study, lock = source.plan, checked_lock(source)
    folder = Path(out) if out is not None else results_folder() / study.name
    destination = folder.resolve()
    places = cohort_places(source.path, data)
    check_destination(destination)
    pdf_engine()  # a missing library should show now, not after hours of embedding
    seconds: dict[str, float] = {}

    with ExitStack() as files:
        with _stage("Reading cohorts and models", seconds):
            inputs = open_inputs(
                study, files, places, source.path.parent, device=device, workers=workers
            )
        if inputs.models:
            with _stage("Embedding", seconds):
                for arm in inputs.models:
                    for selections in inputs.samples.by_cohort():
                        arm.summarise(selections)
                for twin in inputs.twins:
                    twin.summarise([inputs.samples.main])
        arms: list[MainArm] = [Baseline(study.baseline), *inputs.models]
        with _stage("Fitting", seconds):
            analyses = analyse(study, arms, inputs.controls, inputs.samples)
    null = None
    if study.permutation.draws != 0:
        with _stage("Permuting labels", seconds):
            null = permute(study, arms, analyses, inputs.shuffling_groups)

    with assembled(destination) as scratch:
        with _stage("Judging", seconds):
            (scratch / "plan.yaml").write_bytes(source.text)
            (scratch / "plan.lock").write_text(lock.as_text(), encoding="utf-8")
            inputs.facts.write(scratch)
            write_scores(scratch, analyses)
            if null:
                write_null(scratch, null)
            # From here on only the folder is read, so anyone who has it can redo the rest.
            results = summarise(scratch)
            results.write(scratch)
            verdicts = judge(scratch)
        with _stage("Writing the report", seconds):
            write_report(scratch)
        manifest.Manifest(
            format=manifest.FORMAT,
            created=datetime.now(UTC).replace(microsecond=0),
            plan_sha256=lock.plan_sha256,
            inputs=inputs.records,
            models={arm.name: arm.record() for arm in (*inputs.models, *inputs.twins)},
            platform=manifest.describe_platform(),
            packages=manifest.package_versions(),
            seconds=seconds,
            files=manifest.hash_files(scratch),
        ).write(scratch)
    return Run(folder, study, results, verdicts)


@contextmanager
def _stage(name: str, seconds: dict[str, float]) -> Iterator[None]:
    note(name)
    started = time.perf_counter()
    yield
    seconds[name.split()[0].lower()] = round(time.perf_counter() - started, 2)
