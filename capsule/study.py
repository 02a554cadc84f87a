"""The one place that knows the order of a study's stages."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from capsule.analyses.leave_one_out import leave_one_out
from capsule.analyses.transfer import transfer
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.description import describe
from capsule.cohorts.opening import open_cohorts
from capsule.errors import InputError
from capsule.evidence import manifest
from capsule.evidence.facts import Facts
from capsule.evidence.folder import assembled, check_destination
from capsule.evidence.scores import PRIMARY, Scores, level_analysis, transfer_analysis, write_scores
from capsule.features.arm import Arm
from capsule.features.baseline import Baseline, shared_columns
from capsule.features.foundation import open_model_arms
from capsule.judge.clauses import Verdict
from capsule.judge.running import judge
from capsule.locations import data_folder, results_folder
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Plan
from capsule.progress import note
from capsule.report.rendering import pdf_engine, write_report
from capsule.results.records import Results
from capsule.results.summarise import summarise
from capsule.stats.classifier import NestedClassifier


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
    if data is not None and not Path(data).is_dir():
        raise InputError(f"{data} is not a folder. Give --data the folder that holds the cohorts.")
    check_destination(destination)
    pdf_engine()  # a missing library should show now, not after hours of embedding
    cohort_places = [Path(data)] if data is not None else [source.path.parent, data_folder()]
    seconds: dict[str, float] = {}

    with ExitStack() as files:
        with _stage("Reading cohorts and models", seconds):
            cohorts, absent_cohorts = open_cohorts(study, cohort_places, files)
            primary, *external = cohorts.values()
            for cohort in external:
                shared_columns(primary, cohort)
            models, absent_models = open_model_arms(
                study, [primary, *external], [*cohort_places, source.path.parent], device, workers
            )
            inputs = {
                name: manifest.record_input(
                    cohort.screen({arm.name: arm.embedders[name].known for arm in models}),
                    cohort.counts.source.path,
                )
                for name, cohort in cohorts.items()
            }
            facts = Facts(
                cohorts={name: describe(cohort) for name, cohort in cohorts.items()},
                models={arm.name: arm.facts() for arm in models},
                absent_cohorts=absent_cohorts,
                absent_models=absent_models,
            )
        if models:
            with _stage("Embedding", seconds):
                for arm in models:
                    for cohort in cohorts.values():
                        arm.summarise(cohort)
        with _stage("Fitting", seconds):
            analyses = _analyse(study, [Baseline(study.baseline), *models], primary, external)

    with assembled(destination) as scratch:
        with _stage("Judging", seconds):
            (scratch / "plan.yaml").write_bytes(source.text)
            (scratch / "plan.lock").write_text(lock.as_text(), encoding="utf-8")
            facts.write(scratch)
            write_scores(scratch, analyses)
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
            inputs=inputs,
            models={arm.name: arm.record() for arm in models},
            platform=manifest.describe_platform(),
            packages=manifest.package_versions(),
            seconds=seconds,
            files=manifest.hash_files(scratch),
        ).write(scratch)
    return Run(folder, study, results, verdicts)


def _analyse(
    plan: Plan, arms: Sequence[Arm], primary: Cohort, external: Sequence[Cohort]
) -> dict[str, Scores]:
    classifier = NestedClassifier(**dict(plan.classifier), seed=plan.seed)
    by_cap = {cap: leave_one_out(arms, primary, cap, classifier) for cap in primary.caps}
    analyses = {PRIMARY: by_cap[plan.cells]}
    analyses |= {level_analysis(cap): by_cap[cap] for cap in plan.levels}
    if rule := plan.hypotheses.h5:
        for cohort in external:
            scores = transfer(arms, primary, cohort, plan.cells, classifier, rule.c)
            analyses[transfer_analysis(cohort.name)] = scores
    return analyses


@contextmanager
def _stage(name: str, seconds: dict[str, float]) -> Iterator[None]:
    note(name)
    started = time.perf_counter()
    yield
    seconds[name.split()[0].lower()] = round(time.perf_counter() - started, 2)
