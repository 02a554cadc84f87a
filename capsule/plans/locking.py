"""The lock: what a plan said, and when, before any result was seen."""

import hashlib
import json
from datetime import UTC, datetime
from pathlib import Path

from pydantic import Field

from capsule.errors import InputError
from capsule.files import written_whole
from capsule.plans.loading import BUILTIN, PlanFile, load_plan, parse, read_small
from capsule.plans.schema import Plan, Section


class Entry(Section):
    date: datetime
    plan_sha256: str
    reason: str | None = None  # an amendment's


class Lock(Section):
    format: int = Field(default=1, ge=1, le=1)
    plan_sha256: str
    rules: dict[str, int]  # each built-in rule's version
    history: list[Entry]  # empty in a run folder whose plan was never locked

    @property
    def exploratory(self) -> bool:
        return not self.history

    def as_text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"


def content_sha256(plan: Plan) -> str:
    """Comments, layout and the order of keys do not count."""
    content = plan.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def lock(plan: str | Path, *, amend: str | None = None) -> Lock:
    """Lock a plan, or record with `amend` why it changed. The lock is written beside it."""
    source = load_plan(plan)
    path = _lock_path(source)
    if amend is None:
        recorded = checked_lock(source)
        if not recorded.exploratory:
            return recorded
    else:
        recorded = _recorded(source)
        if not amend.strip():
            raise InputError("An amendment needs a reason: --amend 'what changed and why'.")
        if recorded.exploratory:
            raise InputError(f"{source.path} has no lock to amend. Lock it without --amend.")
        if _matches(recorded, source.plan):
            raise InputError(f"{source.path} has not changed since its lock: nothing to amend.")
    if source.path.parent == BUILTIN:
        raise InputError(f"Built-in plans cannot be changed. Copy {source.path} and lock the copy.")
    now = datetime.now(UTC).replace(microsecond=0)
    entry = Entry(date=now, plan_sha256=content_sha256(source.plan), reason=amend)
    renewed = _lock_of(source.plan, [*recorded.history, entry])
    with written_whole(path) as scratch:
        scratch.write_text(renewed.as_text(), encoding="utf-8")
    return renewed


def checked_lock(source: PlanFile) -> Lock:
    """The plan's lock, or an exploratory one. Refuses a plan that changed since it was locked."""
    recorded, rules = _recorded(source), source.plan.hypotheses.rules
    for name, version in recorded.rules.items():
        if name in rules and rules[name].version != version:
            raise InputError(
                f"{source.path} was locked with version {version} of the rule {name}, and this "
                f"capsule has version {rules[name].version} (see CHANGELOG.md). To accept it: "
                f"capsule lock {source.path} --amend 'the reason'"
            )
    if not _matches(recorded, source.plan):
        raise InputError(
            f"{source.path} has changed since it was locked in {_lock_path(source).name}. Undo "
            f"the change, or record it: capsule lock {source.path} --amend 'the reason'"
        )
    return recorded


def _lock_path(source: PlanFile) -> Path:
    path = source.path
    return path.with_name(f"{path.stem if path.suffix == '.yaml' else path.name}.lock")


def _lock_of(plan: Plan, history: list[Entry]) -> Lock:
    rules = {name: rule.version for name, rule in plan.hypotheses.rules.items()}
    return Lock(plan_sha256=content_sha256(plan), rules=rules, history=history)


def _matches(recorded: Lock, plan: Plan) -> bool:
    hashes = {recorded.plan_sha256, *(entry.plan_sha256 for entry in recorded.history[-1:])}
    current = _lock_of(plan, [])
    return hashes == {current.plan_sha256} and recorded.rules == current.rules


def _recorded(source: PlanFile) -> Lock:
    path = _lock_path(source)
    found = parse(read_small(path), Lock, path) if path.exists() else None
    return found if found and found.history else _lock_of(source.plan, [])
