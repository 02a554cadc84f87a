"""Replacing donor ids throughout the evidence, before any of it is written."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from capsule.evidence.facts import CohortFacts, Facts
from capsule.evidence.scores import Donor
from capsule.evidence.tables import inert, write_table
from capsule.evidence.whole import Evidence
from capsule.files import written_whole
from capsule.plans.locking import content_of

Key = Mapping[str, Mapping[str, str]]  # by cohort, from id to pseudonym
Scrub = Callable[[str], str]


def pseudonymised(evidence: Evidence) -> tuple[Evidence, Key]:
    """Pseudonyms keep the donors' order, on which the inner folds depend."""
    key: dict[str, dict[str, str]] = {}
    for name, cohort in evidence.facts.cohorts.items():
        ids = {one.donor for one in cohort.donors} | {one.donor for one in cohort.exclusions}
        if evidence.clusters and name == evidence.plan.clustered:
            ids.update(evidence.clusters.donors)
        first = 1 + sum(map(len, key.values()))
        key[name] = {d: f"donor-{n:04d}" for n, d in enumerate(sorted(ids - {""}), first)}

    def renamed(donor: Donor) -> Donor:
        return donor._replace(id=key[donor.cohort][donor.id])

    analyses = {
        name: replace(found, donors=list(map(renamed, found.donors)))
        for name, found in evidence.analyses.items()
    }
    cell_scores = {
        name: replace(found, members=[(role, renamed(donor)) for role, donor in found.members])
        for name, found in evidence.cell_scores.items()
    }
    if clusters := evidence.clusters:
        clusters = replace(
            clusters, donors=[key[evidence.plan.clustered][d] for d in clusters.donors]
        )
    scrub = _scrubber(evidence, key)
    history = [
        entry.model_copy(update={"reason": entry.reason and scrub(entry.reason)})
        for entry in evidence.lock.history
    ]
    # Written afresh, since comments may name donors too.
    content = content_of(evidence.plan, evidence.lock.salt)
    hidden = replace(
        evidence,
        plan_text=yaml.safe_dump(content, sort_keys=False, allow_unicode=True).encode(),
        lock=evidence.lock.model_copy(update={"history": history}),
        facts=_facts(evidence.facts, key, evidence.plan.primary, scrub),
        analyses=analyses,
        clusters=clusters,
        cell_scores=cell_scores,
    )
    return hidden, key


def write_key(run_folder: Path, key: Key) -> Path:
    """Beside the run folder, and named by its content, so that no earlier run loses its key."""
    rows = [(inert(c), inert(d), name) for c, names in key.items() for d, name in names.items()]
    digest = hashlib.sha256(repr(rows).encode()).hexdigest()[:8]
    path = run_folder.with_name(f"{run_folder.name}.key-{digest}.csv")
    with written_whole(path) as scratch:
        write_table(scratch, [("cohort", "donor", "pseudonym"), *rows])
        scratch.chmod(0o600)
    return path


def _facts(facts: Facts, key: Key, primary: str, scrub: Scrub) -> Facts:
    def by_donor(cells: Mapping[str, int]) -> dict[str, int]:
        return {key[primary][donor]: count for donor, count in cells.items()}

    why = facts.subtypes_untestable  # which may quote a column of ids
    strata = [
        one.model_copy(
            update={
                "name": one.name if len(one.cells) > 1 else scrub(one.name),
                "cells": by_donor(one.cells),
                "lacking": by_donor(one.lacking),
            }
        )
        for one in facts.strata
    ]
    tested = {one.stratum for one in facts.groups if not one.untestable}
    changes = {
        "cohorts": {
            name: _cohort(cohort, key[name], scrub) for name, cohort in facts.cohorts.items()
        },
        "strata": strata,
        "groups": [
            one if one.stratum in tested else one.model_copy(update={"stratum": scrub(one.stratum)})
            for one in facts.groups
        ],
        "subtypes_untestable": why and scrub(why.partition(" It holds ")[0]),
        "resampled_cells": {seed: by_donor(cells) for seed, cells in facts.resampled_cells.items()},
    }
    return facts.model_copy(update=changes)


def _cohort(cohort: CohortFacts, names: Mapping[str, str], scrub: Scrub) -> CohortFacts:
    changes: dict[str, list[Any]] = {
        field: [row.model_copy(update={"donor": names.get(row.donor, "")}) for row in rows]
        for field, rows in (("donors", cohort.donors), ("exclusions", cohort.exclusions))
    }
    changes["exclusions"] = [
        row.model_copy(update={"reason": scrub(row.reason)}) for row in changes["exclusions"]
    ]
    described = [
        row.model_copy(update={"cases": scrub(row.cases), "controls": scrub(row.controls)})
        for row in cohort.characteristics
    ]
    # A library's name may hold more than its donor's id.
    sheet = cohort.sheet and cohort.sheet.model_copy(update={"unlisted": [], "unused": []})
    return cohort.model_copy(update={**changes, "characteristics": described, "sheet": sheet})


def _scrubber(evidence: Evidence, key: Key) -> Scrub:
    """For free text. It gives no pseudonym, which would pair one with what the text implies."""
    ids = set[str]().union(*key.values(), *(one.values() for one in evidence.plan.overlaps))
    for cohort in evidence.plan.cohorts.values():
        ids.update(cohort.exclude_donors, *cohort.merge.values())
    # A short number is more likely a count or a date, unless it follows the word "donor".
    patterns = [
        rf"(?:(?<=donor )|(?<=donors )){donor}"
        if re.fullmatch(r"\d{1,3}", donor)
        else re.escape(donor)
        for donor in sorted(ids, key=len, reverse=True)
    ]
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(patterns)})(?![^\W_])", re.IGNORECASE)
    return lambda text: pattern.sub("[id]", text)
