"""Which donor each cell belongs to, and whether that donor is a case or a control."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capsule.choices import DEFAULT_SEED
from capsule.cohorts.datasets import matched_groups
from capsule.cohorts.filters import filtered_out, holding
from capsule.cohorts.sources import Source
from capsule.cohorts.text import donor_key, folded, from_codes, regrouped
from capsule.errors import InputError, Problems, listed
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS, CohortPlan

Exclusions = Counter[tuple[str, str]]  # cells by reason and donor

OVERLAP = "donor is also in the training cohort"


@dataclass(frozen=True)
class Labelled:
    # row, label, barcode; as numbers library and matched (a group of datasets); and as categories
    # donor, sample, cell_type and region
    cells: pd.DataFrame
    excluded: Exclusions
    everyone: set[str]  # the donors before any was left out


def label_cells(
    source: Source, plan: CohortPlan, trained_on: Sequence[str] = (), seed: int = DEFAULT_SEED
) -> Labelled:
    """`trained_on` are the donors that the training cohort has too."""
    problems = Problems()
    for name, key in reversed(plan.columns.items()):
        if not source.has(name):
            with problems.noted():
                source.column(name, key)
    if not (source.has(plan.donor) and source.has(plan.label)):
        problems.raise_any()
    cells = _identities(source, plan, problems)
    donors, spelled = cells["donor"], source.column(plan.label, "label")
    diagnoses = regrouped(spelled, folded)
    cells["label"] = -1
    for label, key in enumerate(("control", "case")):
        values = getattr(plan, key)
        if plan.census:  # each donor there was given the first value that it has
            values = [one for one in values if folded(one) in diagnoses.cat.categories] or values
        with problems.noted():
            cells.loc[holding(source, plan.label, values, key), "label"] = label

    excluded: Exclusions = Counter()
    kept = np.ones(len(cells), bool)

    def leave_out(reason: str, unwanted: pd.Series) -> None:
        if (leaving := kept & unwanted.to_numpy()).any():
            for donor, count in donors[leaving].value_counts().loc[lambda n: n > 0].items():
                excluded[reason, donor] += count
            kept[leaving] = False

    leave_out("not in the sample sheet", cells["row"].isin(source.unlisted))
    leave_out("no donor id", donors == "")
    leave_out("donor excluded by the plan", donors.isin(plan.exclude_donors))
    for reason, unwanted in filtered_out(source, plan, problems):
        leave_out(reason, unwanted)
    leave_out("no label", diagnoses == "")
    with problems.noted():
        _check_named(plan.exclude_donors, "exclude_donors", donors, source, plan)
    with problems.noted():
        _check_spelling(donors[kept], source.name, plan)
    with problems.noted():
        _check_one_label(cells[kept], spelled[kept], source.name, plan)
    leave_out("label is neither case nor control", cells["label"] < 0)
    problems.raise_any()

    _check_expected(cells[kept], source.name, plan)
    leave_out(OVERLAP, donors.isin(trained_on))
    cells["matched"] = 0
    if plan.dataset:
        rows = cells[["donor", "label"]].assign(dataset=source.column(plan.dataset, "dataset"))
        cells.loc[kept, "matched"] = matched_groups(rows[kept], seed)
        leave_out("no match in the other class within its dataset", cells["matched"] < 0)
    cells = cells if kept.all() else cells[kept]
    check_class_sizes(cells, source.name, plan)
    return Labelled(cells, excluded, set(donors.cat.categories) - {""})


def _identities(source: Source, plan: CohortPlan, problems: Problems) -> pd.DataFrame:
    blank = from_codes(np.zeros(len(source.obs), int), [""])
    names = {key: getattr(plan, key) for key in ("donor", "sample", "cell_type", "region")}
    cells = pd.DataFrame(
        {k: source.column(n, k) if n and source.has(n) else blank for k, n in names.items()}
    )
    cells["row"], cells["barcode"] = cells.index, source.barcodes
    ids = cells["donor"].cat
    library = source.library_names.cat.codes.to_numpy(np.int64)
    cells["library"] = library * len(ids.categories) + ids.codes  # merged ids are libraries too
    if plan.merge:
        donor_of = {part: donor for donor, parts in plan.merge.items() for part in parts}
        with problems.noted():
            _check_named(list(donor_of), "merge", cells["donor"], source, plan)
        cells["donor"] = regrouped(cells["donor"], lambda part: donor_of.get(part, part))
    return cells


def _check_named(
    named: Sequence[str], key: str, donors: pd.Series, source: Source, plan: CohortPlan
) -> None:
    if unknown := set(named) - set(donors.cat.categories):
        raise InputError(
            f"{source.name}: '{key}' names {listed(sorted(unknown))}, which the column "
            f"'{plan.donor}' does not hold. "
            + (
                "This is a pseudonymised run's plan: ask its author for the original."
                if min(unknown).startswith("hidden-")
                else "Correct or remove it."
            )
        )


def _check_spelling(donors: pd.Series, file: str, plan: CohortPlan) -> None:
    """One person under two ids would be in training while held out."""
    spellings: dict[str, str] = {}
    for donor in donors.unique():
        if (other := spellings.setdefault(donor_key(donor), donor)) != donor:
            raise InputError(
                f"{file}: the donors '{other}' and '{donor}' in the column '{plan.donor}' differ "
                "only in letter case, spacing or leading zeros. Spell them alike if they are one "
                "person, and rename one if not."
            )


def _check_one_label(cells: pd.DataFrame, spelled: pd.Series, file: str, plan: CohortPlan) -> None:
    """Two values that both mean a case are one label."""
    labels = cells.groupby("donor", observed=True)["label"]
    if len(torn := (span := labels.max() - labels.min()).index[span > 0]):
        theirs = spelled[cells["donor"] == torn[0]].unique()
        others = f" (as do {listed(torn[1:], 5)})" if len(torn) > 1 else ""
        raise InputError(
            f"{file}: the donor '{torn[0]}' has more than one label in the column "
            f"'{plan.label}': {listed(theirs)}{others}. Correct the label, check that "
            f"'{plan.donor}' identifies donors, or list the donor under 'exclude_donors'."
        )


def class_sizes(cells: pd.DataFrame) -> tuple[int, int]:
    labels = cells.groupby("donor", observed=True)["label"].first()
    return int((labels == 1).sum()), int((labels == 0).sum())


def _check_expected(cells: pd.DataFrame, file: str, plan: CohortPlan) -> None:
    if plan.expect and (found := class_sizes(cells)) != (plan.expect.cases, plan.expect.controls):
        raise InputError(
            f"{file} has {found[0]} cases and {found[1]} controls, and the plan expects "
            f"{plan.expect.cases} and {plan.expect.controls}. Check that every file is there, and "
            "is the version that the plan names. If the data are right, amend 'expect' in a copy."
        )


def check_class_sizes(cells: pd.DataFrame, file: str, plan: CohortPlan) -> None:
    cases, controls = class_sizes(cells)
    if cases + controls > MOST_DONORS:
        raise InputError(
            f"{file}: the column '{plan.donor}' holds {cases + controls:,} donors, and the limit "
            f"is {MOST_DONORS:,}. Check that it names donors and not cells."
        )
    fewest = FEWEST_IN_A_CLASS if plan.role == "primary" else 1
    if min(cases, controls) < fewest:
        raise InputError(
            f"{file} has {cases} '{' or '.join(plan.case)}' and {controls} "
            f"'{' or '.join(plan.control)}' donors with usable cells, and this cohort needs "
            f"{fewest} in each class. Check the columns '{plan.donor}' and '{plan.label}' and "
            "the plan's filters, or add donors."
        )
