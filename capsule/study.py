"""The one place that knows the order of a study's stages."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from capsule.analyses.fine_tuning import fine_tune
from capsule.analyses.landscape import landscape
from capsule.analyses.schedule import analyse, permute
from capsule.analyses.subtypes import find_clusters
from capsule.downloads.cohort_files import download_missing
from capsule.evidence import manifest
from capsule.evidence.folder import assembled, check_destination
from capsule.evidence.pseudonyms import pseudonymised, write_key
from capsule.evidence.scores import PRIMARY
from capsule.evidence.tables import write_table
from capsule.evidence.whole import Evidence
from capsule.features.arm import MainArm
from capsule.features.baseline import Baseline
from capsule.features.foundation import ModelArm
from capsule.features.supplied import SuppliedArm
from capsule.files import hash_files
from capsule.inputs import Inputs, Opening, TransferInputs
from capsule.judge.clauses import Verdict
from capsule.judge.running import as_expected, check_own_tests, judge, write_verdicts
from capsule.locations import results_folder
from capsule.places import OwnFiles, Places
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Plan
from capsule.progress import note
from capsule.report.rendering import pdf_engine, write_report
from capsule.results.summarise import AnyResults, result_tables, summarise
from capsule.tasks import Pool, open_pool


@dataclass(frozen=True)
class Run:
    folder: Path
    plan: Plan
    results: AnyResults
    verdicts: list[Verdict]

    @property
    def report(self) -> Path:
        return self.folder / "report.pdf"

    @property
    def as_expected(self) -> bool:
        own = self.results.facts.own_tests
        return as_expected(self.plan, self.verdicts) and (own is None or own.ran)


def run(
    plan: str | Path = "demo",
    *,
    out: str | Path | None = None,
    data: str | Path | None = None,
    cohorts: OwnFiles | None = None,
    device: str = "auto",
    workers: int | None = None,
    scheduler: str | None = None,
    verdicts: str | Path | None = None,
) -> Run:
    """Run a plan, a file or a built-in name, from raw counts to verdicts and report.

    `cohorts` gives files to read in place of a cohort's `path`. `verdicts` names a folder of your
    own verdict tests, which run only when it is given. `workers` starts a local cluster, and
    `scheduler` joins one.
    """
    source = load_plan(plan)
    study, lock = source.plan, checked_lock(source)
    folder = Path(out) if out is not None else results_folder() / study.name
    destination = folder.resolve()
    places = Places(source, data, cohorts)
    check_destination(destination)
    pdf_engine()  # a missing library should show now, not after hours of embedding
    own = None if verdicts is None else Path(verdicts)
    own_tests = check_own_tests(source, lock, own)
    seconds: dict[str, float] = {}

    failed = download_missing(places, [study.primary, *study.external], essential=study.primary)
    with open_pool(workers, scheduler, device) as pool:
        with _stage("Reading cohorts and models", seconds):
            opening = Opening(places, failed, {}, device=device, pool=pool)
            inputs, models = opening.inputs(), opening.models
        for why in inputs.facts.absent_cohorts.values():
            note(f"The study goes on without a cohort. {why}")
        for name, why in inputs.facts.absent_models.items():
            note(f"{name} will not be run. {why}")
        begun = Evidence(
            study, source.text, lock, inputs.facts.model_copy(update={"own_tests": own_tests})
        )
        if isinstance(inputs, TransferInputs):
            evidence = _transfer(begun, inputs, pool, seconds)
        else:
            evidence = _compare(begun, inputs, pool, seconds)
            models = [*models, *inputs.twins]
    key = None
    if study.pseudonyms:
        evidence, key = pseudonymised(evidence)

    with assembled(destination) as scratch:
        with _stage("Judging", seconds):
            evidence.write(scratch)
            # From here on only the folder is read, so anyone who has it can redo the rest.
            results = summarise(Evidence.read(scratch))
            results.write(scratch)
            for name, rows in result_tables(results).items():
                write_table(scratch / name, rows)
            judged = judge(scratch, own)
            write_verdicts(scratch, judged)
        manifest.Manifest(
            format=manifest.FORMAT,
            created=datetime.now(UTC).replace(microsecond=0),
            plan_sha256=lock.plan_sha256,
            inputs=inputs.records,
            subtypes_sha256=opening.subtypes.sha256 if opening.subtypes else None,
            models={arm.name: arm.record() for arm in models},
            supplied={a.name: a.sha256() for a in opening.arms if isinstance(a, SuppliedArm)},
            platform=manifest.describe_platform(),
            packages=manifest.package_versions(),
            seconds=seconds,
            files=hash_files(scratch),
        ).write(scratch)
        note("Writing the report")
        write_report(scratch)
    if key:
        note(f"The key to the pseudonyms is {write_key(destination, key)}. Do not share it.")
    return Run(folder, study, results, judged.verdicts)


def _compare(begun: Evidence, inputs: Inputs, pool: Pool, seconds: dict[str, float]) -> Evidence:
    plan, main = begun.plan, inputs.samples.main
    if models := [arm for arm in inputs.arms if isinstance(arm, ModelArm)]:
        with _stage("Embedding", seconds):
            for arm in models:
                for selections in inputs.samples.by_cohort():
                    arm.summarise(selections)
            for twin in inputs.twins:
                twin.summarise([main])
    arms: list[MainArm] = [Baseline(plan.baseline, pool), *inputs.arms]
    with _stage("Fitting", seconds):
        found = replace(begun, analyses=analyse(plan, arms, inputs.controls, inputs.samples))
    if plan.permutation.draws != 0:
        with _stage("Permuting labels", seconds):
            found = replace(
                found, null=permute(plan, arms, found.analyses, inputs.shuffling_groups, pool)
            )
    if (rule := plan.hypotheses.h2) and inputs.subtypes:
        with _stage("Clustering", seconds):
            found = replace(found, clusters=find_clusters(arms, inputs.subtypes, rule, plan.seed))
    seen: dict[str, object] = {
        "norms": {arm.name: arm.norm_quartiles(main) for arm in inputs.arms},
        "landscape": landscape(found.analyses[PRIMARY], arms[min(1, len(arms) - 1)].name),
    }
    if inputs.fine_tuning:
        with _stage("Fine-tuning", seconds):
            cell_scores, seen["trainings"] = fine_tune(inputs.fine_tuning, pool)
            found = replace(found, cell_scores=cell_scores)
    return replace(found, facts=found.facts.model_copy(update=seen))


def _transfer(
    begun: Evidence, inputs: TransferInputs, pool: Pool, seconds: dict[str, float]
) -> Evidence:
    if inputs.study is None:
        return begun
    with _stage("Fine-tuning", seconds):
        analyses, trainings, attention = inputs.study.run(pool)
    facts = begun.facts.model_copy(update={"trainings": trainings})
    return replace(begun, facts=facts, cell_scores=analyses, attention=attention)


@contextmanager
def _stage(name: str, seconds: dict[str, float]) -> Iterator[None]:
    note(name)
    started = time.perf_counter()
    yield
    seconds[name.split()[0].lower()] = round(time.perf_counter() - started, 2)
