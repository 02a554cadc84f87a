"""Deriving a run's results and verdicts again, and comparing them with what it states."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

from capsule.errors import DamagedError, InputError, MismatchError, listed
from capsule.evidence.manifest import RESULTS_SINCE, Manifest
from capsule.evidence.whole import LOCK_FILE, PLAN_FILE, Evidence
from capsule.judge.clauses import Verdict, Verdicts
from capsule.judge.junit import JUNIT_FILE, as_junit
from capsule.judge.running import as_expected, judge
from capsule.plans.locking import content_sha256, hash_tests
from capsule.published.quoted import PUBLISHED, is_published, read_quoted
from capsule.results.records import Results
from capsule.results.summarise import AnyResults, result_tables, summarise
from capsule.verification import refitting
from capsule.verification.differences import differences, first_few, read_json, table_differences
from capsule.verification.hashes import altered_files, open_manifest
from capsule.wording import some


@dataclass(frozen=True)
class Verification:
    judged: Verdicts  # as derived now
    as_expected: bool
    warnings: list[str]
    remarks: list[str]
    unchecked: list[str]
    conclusion: str

    @property
    def verdicts(self) -> list[Verdict]:
        return self.judged.verdicts


def verify(
    folder: str | Path, *, refit: bool = False, verdicts: str | Path | None = None
) -> Verification:
    """Check a run folder, or "published". Raises `MismatchError`, and changes no file.

    `verdicts` names a folder of the run's own verdict tests, whose code is then run.
    """
    folder, own = Path(folder), None if verdicts is None else Path(verdicts)
    if not is_published(folder):
        return verify_folder(folder, refit=refit, own=own)
    if refit or own:
        raise InputError("Only summary values were published. Leave out --refit and --verdicts.")
    quoted, judged = read_quoted(), judge(folder)
    if not as_expected(quoted.plan, judged.verdicts):
        reached = ", ".join(f"{verdict.id} {verdict.outcome}" for verdict in judged.verdicts)
        raise MismatchError(PUBLISHED, [f"the outcomes are not the adjudicated ones: {reached}"])
    conclusion = "Verified: the quoted values give the adjudicated outcomes."
    return Verification(judged, True, quoted.warnings, quoted.remarks, [], conclusion)


def verify_folder(
    folder: Path, *, refit: bool = False, own: Path | None = None, skip: tuple[str, ...] = ()
) -> Verification:
    manifest = open_manifest(folder)
    mismatches = list(altered_files(folder, manifest, skip=skip))
    try:
        evidence = Evidence.read(folder)
        _check_own_tests(evidence, own)
        mismatches += _plan_mismatches(evidence, manifest)
        results = _derive(folder, evidence, manifest.format, mismatches)
        judged, unchecked = _judge_again(folder, evidence, results, own, mismatches)
        if refit and not mismatches:
            mismatches, skipped = refitting.refit(folder, evidence)
            if skipped:
                unchecked.append(
                    f"Not refitted, for want of stored features: {listed(skipped, 5)}."
                )
    except DamagedError as error:
        damaged = f"{error.path.relative_to(folder).as_posix()}: is missing or cannot be read"
        if isinstance(error.__cause__, InputError | ValueError):
            damaged += f" ({' '.join(str(error.__cause__).split()):.200})"
        raise MismatchError(folder, [*mismatches, damaged]) from error
    if mismatches:
        raise MismatchError(folder, mismatches)
    conclusion = (
        f"Verified: {some(len(manifest.files), 'file')} match the manifest, and the evidence gives "
        f"every stated result and {'the verdicts above' if unchecked else 'verdict'}."
        + " The stored features give the scores."
        * (refit and bool(evidence.analyses))
    )
    complete = not (tests := evidence.facts.own_tests) or (tests.ran and own is not None)
    expected = complete and as_expected(evidence.plan, judged.verdicts)
    return Verification(judged, expected, results.warnings, [], unchecked, conclusion)


def _check_own_tests(evidence: Evidence, own: Path | None) -> None:
    tests = evidence.facts.own_tests
    if own and not (tests and tests.ran and tests.files == hash_tests(own)):
        raise InputError(
            f"{own} does not hold the verdict tests that this run used, so they were not run. "
            "evidence/facts.json has their hashes, under 'own_tests'."
        )


def _plan_mismatches(evidence: Evidence, manifest: Manifest) -> Iterator[str]:
    lock, found = evidence.lock, content_sha256(evidence.plan)
    recorded = [(LOCK_FILE, lock.plan_sha256), (Manifest.FILE, manifest.plan_sha256)]
    recorded += [(f"the history in {LOCK_FILE}", entry.plan_sha256) for entry in lock.history[-1:]]
    if wrong := [f"{where} has {digest:.12}…" for where, digest in recorded if digest != found]:
        yield f"{PLAN_FILE}: the SHA-256 of its content is {found:.12}…, and {wrong[0]}"
    for key, stated, current in differences(lock.rules, evidence.plan.hypotheses.versions):
        yield f"{LOCK_FILE}: the version of the rule {key} is {stated}; this capsule's is {current}"
    if (tests := evidence.facts.own_tests) and tests.locked and tests.files != lock.tests:
        yield f"{LOCK_FILE}: its verdict tests are not those that the run used"


def _derive(folder: Path, evidence: Evidence, form: int, mismatches: list[str]) -> AnyResults:
    stated = read_json(folder / Results.FILE)
    try:
        results = summarise(evidence)
    except (LookupError, ValueError, TypeError) as error:
        # A run gave results from this very code, so its files no longer fit each other.
        then = stated.get("plan") if isinstance(stated, dict) else None
        mismatches += _changed_plan(then, evidence)
        mismatches.append(f"evidence/: does not fit the plan or itself ({error!r:.200})")
        raise MismatchError(folder, mismatches) from error
    if isinstance(stated, dict):
        mismatches += _changed_plan(stated.pop("plan", None), evidence)
    for name, rows in (evidence.tables | result_tables(results)).items():
        mismatches += first_few(name, table_differences(folder / name, rows))
    later = (key for key, since in RESULTS_SINCE.items() if form < since)
    derived = results.model_dump(mode="json", exclude={"plan", *later})
    derived["warnings"] = derived.pop("warnings")  # last, after the numbers that they follow from
    mismatches += _stated(Results.FILE, stated, derived)
    return results


def _changed_plan(then: object, evidence: Evidence) -> list[str]:
    if not isinstance(then, dict):
        return [f"{Results.FILE}: plan is absent"]
    found = differences(evidence.plan.in_full(), then)
    return first_few(
        PLAN_FILE, (f"{k} is {now}; {Results.FILE} has {was}" for k, now, was in found)
    )


def _judge_again(
    folder: Path, evidence: Evidence, results: AnyResults, own: Path | None, mismatches: list[str]
) -> tuple[Verdicts, list[str]]:
    with TemporaryDirectory() as scratch:
        results.write(Path(scratch))
        (Path(scratch) / PLAN_FILE).write_bytes(evidence.plan_text)
        judged = judge(Path(scratch), own)
    stated, tests = read_json(folder / Verdicts.FILE), evidence.facts.own_tests
    whole, trusted = judged, []
    if tests and own is None:
        theirs = Verdicts.read(folder)
        trusted = [verdict for verdict in theirs.verdicts if verdict.id in tests.ids]
        mismatches += _own_mismatches(trusted, tests.ids, evidence)
        questions = judged.questions | {name: theirs.questions.get(name, "") for name in tests.ids}
        whole = Verdicts(verdicts=judged.verdicts + trusted, questions=questions)
    wrong = _stated(Verdicts.FILE, stated, whole.model_dump(mode="json"))
    junit = folder / JUNIT_FILE
    if not (wrong or (junit.is_file() and junit.read_bytes() == as_junit(whole.verdicts))):
        wrong.append(f"{JUNIT_FILE}: does not give the outcomes and clauses of {Verdicts.FILE}")
    mismatches += wrong
    return judged, [
        f"Not rechecked: {v.id} for {v.arm or 'no model'}, stated as {v.outcome}. It is the "
        "author's own test; --verdicts FOLDER runs it."
        for v in trusted
    ]


def _own_mismatches(verdicts: list[Verdict], ids: list[str], evidence: Evidence) -> Iterator[str]:
    """What can be told of the author's own verdicts without the author's code."""
    arms: list[str | None] = [model.arm for model in evidence.plan.models]
    given = {(verdict.id, verdict.arm) for verdict in verdicts}
    for name, arm in product(ids, arms or [None]):
        if (name, arm) not in given:
            yield f"{Verdicts.FILE}: verdicts[{name}, {arm}] is absent, though its test ran"
    for verdict in verdicts:
        if not verdict.follows_from_its_clauses:
            whose = f"verdicts[{verdict.id}, {verdict.arm}]"
            yield f"{Verdicts.FILE}: {whose} is {verdict.outcome}, which its clauses do not give"


def _stated(file: str, stated: object, derived: object) -> list[str]:
    found = differences(stated, derived)
    return first_few(
        file, (f"{k} is {theirs}; the evidence gives {ours}" for k, theirs, ours in found)
    )
