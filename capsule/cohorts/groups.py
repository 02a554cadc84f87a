"""The transfer study's groups: one cohort in one cell type, with its splits."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from capsule.choices import POOLED
from capsule.cohorts.selection import Selection
from capsule.cohorts.splits import Split, by_cell, by_donor
from capsule.cohorts.text import folded
from capsule.errors import InputError, listed
from capsule.evidence.facts import GroupFacts, Sizes
from capsule.plans.training import MOST_STRATA, TransferPlan
from capsule.wording import some

_FEWEST_TO_TRAIN = 2  # donors in a class


@dataclass(frozen=True)
class Group:
    facts: GroupFacts
    by_donor: Split
    by_cell: Split | None


def split_into_groups(
    cohorts: Mapping[str, Selection], plan: TransferPlan, seed: int
) -> Iterator[Group]:
    """The source comes first in `cohorts`. A donor has one role, whatever the cell type."""
    shares = plan.test, plan.validation, seed
    source, splits = next(iter(cohorts)), {n: by_donor(c, *shares) for n, c in cohorts.items()}
    types = {name: cells.cells["cell_type"].map(folded) for name, cells in cohorts.items()}
    for stratum, members in {POOLED: None, **_strata(cohorts, plan)}.items():
        unsourced = None
        for name, whole in cohorts.items():
            cells = whole if members is None else whole.where(types[name].isin(members).to_numpy())
            split = splits[name].within(cells)
            sizes = {role: _sizes(part) for role, part in split}
            why = _too_few(split, plan) or unsourced
            if why and name == source:
                unsourced = f"No model could be trained on {source}."
            facts = GroupFacts(cohort=name, stratum=stratum, sizes=sizes, untestable=why)
            leaky = by_cell(cells, *shares) if plan.cell_split and not why else None
            yield Group(facts, split, leaky)


def _strata(cohorts: Mapping[str, Selection], plan: TransferPlan) -> dict[str, list[str]]:
    """Each one's cell types, folded."""
    cohort = (source := next(iter(cohorts.values()))).cohort
    found = sorted(set(source.cells["cell_type"]) - {""})
    if not plan.strata:
        spelled = {folded(name): name for name in found}
        if len(spelled) > MOST_STRATA or POOLED in spelled:
            raise InputError(
                f"{cohort.source.name}: the column '{cohort.plan.cell_type}' holds "
                f"{some(len(found), 'value')}. The limit is {MOST_STRATA}, and none may be "
                f"'{POOLED}'. List those that you want under 'transfer: strata'."
            )
        return {name: [key] for key, name in spelled.items()}
    labelled = (cells.cohort.labelled.cells for cells in cohorts.values())
    known = {folded(name) for cells in labelled for name in cells["cell_type"].cat.categories}
    unknown = [
        name for names in plan.strata.values() for name in names if folded(name) not in known
    ]
    if unknown and not cohort.plan.census:  # whose sample may simply lack a type
        raise InputError(
            f"No cohort has the cell type {listed(unknown)}. Under 'transfer: strata', use values "
            f"of the column '{cohort.plan.cell_type}', such as: {listed(found, 30)}."
        )
    return {name: list(map(folded, members)) for name, members in plan.strata.items()}


def _sizes(cells: Selection) -> Sizes:
    cases = int(cells.labels.sum())
    return Sizes(cases=cases, controls=len(cells.donors) - cases, cells=len(cells.positions))


def _too_few(split: Split, plan: TransferPlan) -> str | None:
    needs = {"train": _FEWEST_TO_TRAIN, "validation": 1, "test": plan.min_test_donors}
    for role, part in reversed(list(split)):
        if min((found := _sizes(part)).cases, found.controls) < needs[role]:
            return (
                f"It has {some(found.cases, 'case')} and {some(found.controls, 'control')} for "
                f"{'training' if role == 'train' else role}, and needs {needs[role]} of each."
            )
    return None
