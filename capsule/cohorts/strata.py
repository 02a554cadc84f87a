"""Splitting a sample by cell type or region."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from capsule.cohorts.selection import Selection
from capsule.errors import InputError
from capsule.evidence.facts import StratumFacts
from capsule.plans.analysis import StrataPlan
from capsule.plans.schema import FEWEST_IN_A_CLASS

MOST_STRATA = 500


@dataclass(frozen=True)
class Stratum:
    facts: StratumFacts
    cells: Selection | None  # None if too few donors have it


def split_into_strata(sample: Selection, plan: StrataPlan) -> Iterator[Stratum]:
    """A donor with too few cells in a stratum is left out of it, and listed."""
    donor_of = sample.donor_of(sample.positions)
    for kind in ("cell_type", "region"):
        if (column := getattr(sample.cohort.plan, kind)) is None:
            continue
        rows_of = sample.cells.groupby(kind).indices
        rows_of.pop("", None)
        if len(rows_of) > MOST_STRATA:
            raise InputError(
                f"{sample.cohort.source.name}: the column '{column}' has {len(rows_of):,} "
                f"values, and the limit is {MOST_STRATA}. Set '{kind}' to a coarser column."
            )
        if not rows_of:
            raise InputError(
                f"{sample.cohort.source.name}: the column '{column}' has no value for any "
                f"sampled cell. Fill it in, or remove '{kind}' from the plan."
            )
        # One value for every cell would only repeat the main analysis.
        if kind not in plan.by or max(map(len, rows_of.values())) == len(sample.positions):
            continue
        for name, rows in sorted(rows_of.items()):
            counts = np.bincount(donor_of[rows], minlength=len(sample.donors))
            enough = counts >= plan.min_cells
            controls, cases = np.bincount(sample.labels[enough], minlength=2).tolist()
            listed = list(zip(sample.donors, counts.tolist(), strict=True))
            facts = StratumFacts(
                kind=kind,
                column=column,
                name=name,
                cases=cases,
                controls=controls,
                cells={donor: count for donor, count in listed if count >= plan.min_cells},
                lacking={donor: count for donor, count in listed if count < plan.min_cells},
            )
            cells = Selection(name, sample.cohort, sample.positions[rows[enough[donor_of[rows]]]])
            yield Stratum(facts, cells if min(cases, controls) >= FEWEST_IN_A_CLASS else None)
