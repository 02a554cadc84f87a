"""The lock: what a plan said, and when, before any result was seen."""

import hashlib
import hmac
import json
import re
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import Field

from capsule.errors import InputError, listed
from capsule.files import sha256_of, written_whole
from capsule.locations import expanded
from capsule.plans.fields import Section
from capsule.plans.loading import BUILTIN, PlanFile, load_plan, parse, read_small
from capsule.plans.schema import Plan


class Entry(Section):
    date: datetime
    plan_sha256: str
    reason: str | None = None  # an amendment's


class Lock(Section):
    format: int = Field(default=1, ge=1, le=1)
    plan_sha256: str
    rules: dict[str, int]  # each built-in rule's version
    history: list[Entry]  # empty in a run folder whose plan was never locked
    tests: dict[str, str] = {}  # the SHA-256 of each file of the user's own verdict tests
    salt: str | None = None  # hides the ids of excluded donors, and so never enters a run folder

    @property
    def exploratory(self) -> bool:
        return not self.history

    def as_text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def content_of(plan: Plan, salt: str | None = None) -> dict[str, Any]:
    """The keys that are written. With pseudonyms, a keyed hash stands for each donor's id."""

    def hidden(donor: str) -> str:
        digest = hmac.new(str(salt).encode(), donor.encode(), "sha256").hexdigest()
        return donor if re.fullmatch("hidden-[0-9a-f]{16}", donor) else f"hidden-{digest[:16]}"

    content = plan.model_dump(mode="json", by_alias=True, exclude_unset=True)
    if not plan.pseudonyms:
        return content
    for name, cohort in content["cohorts"].items():
        if "exclude_donors" in cohort:
            cohort["exclude_donors"] = list(map(hidden, cohort["exclude_donors"]))
        if merge := plan.cohorts[name].merge:
            cohort["merge"] = {hidden(one): list(map(hidden, ids)) for one, ids in merge.items()}
    for overlap in content.get("overlaps", ()):
        overlap.update({name: hidden(donor) for name, donor in overlap.items()})
    return content


def content_sha256(plan: Plan, salt: str | None = None) -> str:
    """Comments, layout and the order of keys do not count."""
    return hashlib.sha256(json.dumps(content_of(plan, salt), sort_keys=True).encode()).hexdigest()


def hash_tests(folder: Path) -> dict[str, str]:
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*.py"))
    if not any(Path(name).match("test_*.py") for name in names):
        raise InputError(
            f"{folder} is not a folder with a file test_*.py. Name that of your verdict tests."
        )
    return {name: sha256_of(folder / name) for name in names}


def lock(plan: str | Path, *, amend: str | None = None) -> Lock:
    """Lock a plan, or record with `amend` why it changed. The lock is written beside it."""
    source = load_plan(plan)
    path, own = _lock_path(source), source.plan.verdicts
    tests = hash_tests(expanded(source.path.parent, own)) if own else {}
    if amend is None:
        recorded = checked_lock(source)
        if not recorded.exploratory:
            check_tests(source, recorded, tests)
            return recorded
    else:
        recorded = _recorded(source)
        if not amend.strip():
            raise InputError("An amendment needs a reason: --amend 'what changed and why'.")
        if recorded.exploratory:
            raise InputError(f"{source.path} has no lock to amend. Lock it without --amend.")
        if _matches(recorded, source.plan) and recorded.tests == tests:
            raise InputError(f"{source.path} has not changed since its lock: nothing to amend.")
    if source.path.parent == BUILTIN:
        raise InputError(f"Built-in plans cannot be changed. Copy {source.path} and lock the copy.")
    now = datetime.now(UTC).replace(microsecond=0)
    current = _lock_of(source.plan, recorded.salt)
    entry = Entry(date=now, plan_sha256=current.plan_sha256, reason=amend)
    renewed = current.model_copy(update={"history": [*recorded.history, entry], "tests": tests})
    with written_whole(path) as scratch:
        scratch.write_text(renewed.as_text(), encoding="utf-8")
    return renewed


def checked_lock(source: PlanFile) -> Lock:
    """The plan's lock, or an exploratory one. Refuses a plan that changed since it was locked."""
    recorded, current = _recorded(source), source.plan.hypotheses.versions
    for name, version in recorded.rules.items():
        if name in current and current[name] != version:
            raise InputError(
                f"{source.path} was locked with version {version} of the rule {name}, and this "
                f"capsule has version {current[name]} (see CHANGELOG.md). To accept it: "
                f"capsule lock {source.path} --amend 'the reason'"
            )
    if not _matches(recorded, source.plan):
        raise InputError(
            f"{source.path} has changed since it was locked in {_lock_path(source).name}. Undo "
            f"the change, or record it: capsule lock {source.path} --amend 'the reason'"
        )
    return recorded


def check_tests(source: PlanFile, recorded: Lock, tests: dict[str, str]) -> None:
    if changed := sorted({name for name, _ in tests.items() ^ recorded.tests.items()}):
        raise InputError(
            f"The verdict tests {listed(changed, 5)} differ from those locked with {source.path}. "
            f"Undo the change, or record it: capsule lock {source.path} --amend 'the reason'"
        )


def _lock_path(source: PlanFile) -> Path:
    path = source.path
    return path.with_name(f"{path.stem if path.suffix == '.yaml' else path.name}.lock")


def _lock_of(plan: Plan, salt: str | None = None) -> Lock:
    rules = plan.hypotheses.versions
    if plan.pseudonyms and not salt:
        salt = secrets.token_hex(16)
    return Lock(plan_sha256=content_sha256(plan, salt), rules=rules, history=[], salt=salt)


def _matches(recorded: Lock, plan: Plan) -> bool:
    hashes = {recorded.plan_sha256, *(entry.plan_sha256 for entry in recorded.history[-1:])}
    current = _lock_of(plan, recorded.salt)
    return hashes == {current.plan_sha256} and recorded.rules == current.rules


def _recorded(source: PlanFile) -> Lock:
    path = _lock_path(source)
    found = parse(read_small(path), Lock, path) if path.exists() else None
    return found if found and found.history else _lock_of(source.plan)
