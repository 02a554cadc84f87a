"""The cells that H2 clusters, with their known subtype and their marker."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from capsule.arrays import Bools, Floats
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.selection import Selection
from capsule.cohorts.text import folded, regrouped
from capsule.errors import InputError, listed
from capsule.genes import ensembl_id
from capsule.plans.hypotheses import H2
from capsule.wording import some

MOST_CELLS = 200_000  # exact neighbours take time by the square
_LABELS = {"cases": [1], "controls": [0], "all": [0, 1]}


class Untestable(Exception):
    """The data lack what H2 needs. That is an outcome, and no fault in the input."""


@dataclass(frozen=True)
class SubtypeSample:
    cells: Selection
    is_subtype: Bools
    marker: Floats  # log counts a million
    sha256: str  # of the cells, their counts and their labels


def subtype_cohort(whole: Cohort, rule: H2, seed: int) -> Cohort:
    """To be screened, then given to `subtype_sample`."""
    cells = whole.labelled.cells
    cells = cells[cells["label"].isin(_LABELS[rule.donors]) & cells["donor"].isin(whole.donors)]
    for column, values in rule.keep.items():
        groups = _column(whole, column, cells, "to choose its cells by")
        cells = cells[_holding(whole, rule, groups, column, values, "such cells")]
    labels = _column(whole, rule.column, cells, "of subtype labels")
    _holding(whole, rule, labels, rule.column, rule.subtype, "such label")
    _marker_columns(whole, rule)
    labelled = replace(whole.labelled, cells=cells[(labels != "").to_numpy()])
    cohort = Cohort(
        whole.name, whole.plan, labelled, whole.counts, [rule.cells], seed, classes=False
    )
    if len(cohort.cells) > MOST_CELLS:
        raise InputError(
            f"H2 would cluster {len(cohort.cells):,} cells of '{whole.name}', and the limit is "
            f"{MOST_CELLS:,}. Lower H2's 'cells', or narrow its 'keep'."
        )
    return cohort


def subtype_sample(cohort: Cohort, rule: H2, cells_sha256: str) -> SubtypeSample:
    cells = Selection("H2", cohort, cohort.within(cohort.main_cap))
    if len(cells.positions) <= rule.neighbours:
        raise Untestable(
            f"{cohort.name} has only {some(len(cells.positions), 'such cell')}, too few for "
            f"{rule.neighbours} neighbours each."
        )
    labels = regrouped(_column(cohort, rule.column, cells.cells, ""), folded)
    is_subtype = labels.isin(list(map(folded, rule.subtype))).to_numpy()
    if is_subtype.all() or not is_subtype.any():
        every = "Every" if is_subtype.any() else "No"
        raise Untestable(f"{every} sampled cell is labelled {listed(rule.subtype)}.")
    columns = _marker_columns(cohort, rule)
    shares = [counts @ columns / counts.sum(axis=1) for _, counts in cohort.read(cells.positions)]
    if not (marker := np.log1p(1e6 * np.concatenate(shares))).any():
        raise Untestable(f"No sampled cell has a count of the marker {rule.marker}.")
    sha256 = hashlib.sha256(cells_sha256.encode() + is_subtype.tobytes()).hexdigest()
    return SubtypeSample(cells, is_subtype, marker, sha256)


def _column(cohort: Cohort, name: str, cells: pd.DataFrame, purpose: str) -> pd.Series:
    if not cohort.source.has(name):
        raise Untestable(f"{cohort.name} has no column '{name}' {purpose}.")
    return cohort.source.column(name, "H2").iloc[cells["row"]]


def _holding(
    cohort: Cohort, rule: H2, groups: pd.Series, column: str, values: list[str], lacking: str
) -> Bools:
    found = regrouped(groups, folded).isin(list(map(folded, values))).to_numpy()
    if not found.any():
        whose = "donors" if rule.donors == "all" else rule.donors
        raise Untestable(
            f"The {whose} of {cohort.name} have no {lacking}: '{column}' is never "
            f"{listed(values)}. It holds {listed(sorted(set(groups.unique()) - {''}), 4)}."
        )
    return np.asarray(found)


def _marker_columns(cohort: Cohort, rule: H2) -> Floats:
    wanted = (ensembl_id(rule.marker) or rule.marker).casefold()
    genes = zip(cohort.genes.names, cohort.genes.symbols, strict=True)
    found = np.array([wanted in (name.casefold(), symbol.casefold()) for name, symbol in genes])
    if not found.any():
        raise Untestable(
            f"{cohort.name} has no gene '{rule.marker}' for the marker. Its genes have names like "
            f"'{cohort.genes.symbols[0] or cohort.genes.names[0]}'."
        )
    return found.astype(float)
