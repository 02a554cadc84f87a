"""Which donor each cell belongs to, and whether that donor is a case or a control."""

from collections import Counter
from dataclasses import dataclass

import pandas as pd

from capsule.cohorts.counts import passes_filter
from capsule.cohorts.sources import Source
from capsule.cohorts.text import as_text, donor_key, folded
from capsule.errors import InputError, listed
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS, CohortPlan

Exclusions = Counter[tuple[str, str]]  # cells by reason and donor


@dataclass(frozen=True)
class Labelled:
    cells: pd.DataFrame  # row, donor, label, sample, barcode, cell_type, region
    excluded: Exclusions


def label_cells(source: Source, plan: CohortPlan) -> Labelled:
    def column(key: str) -> pd.Series | str:
        name = getattr(plan, key)
        return "" if name is None else as_text(source.column(name, key))

    keys = ("donor", "label", "sample", "cell_type", "region")
    cells = pd.DataFrame({key: column(key) for key in keys})
    cells["row"], cells["barcode"] = cells.index, source.obs.index.astype(str)
    for covariate in plan.covariates:
        source.column(covariate, "covariates")
    if unknown := set(plan.exclude_donors) - set(cells["donor"]):
        raise InputError(
            f"{source.name}: 'exclude_donors' names {listed(sorted(unknown))}, which the column "
            f"'{plan.donor}' does not hold. "
            + (
                "This is a pseudonymised run's plan: ask its author for the original."
                if min(unknown).startswith("hidden-")
                else "Correct or remove it."
            )
        )
    spelled = cells["label"]
    diagnoses = spelled.map({value: folded(value) for value in spelled.unique()})
    for key, value in (("case", plan.case), ("control", plan.control)):
        if not (diagnoses == folded(value)).any():
            raise InputError(
                f"{source.name}: no cell has '{value}' in the column '{plan.label}', and a study "
                f"needs both classes. Set '{key}' to one of: "
                f"{listed(sorted(set(spelled) - {''}), 30)}."
            )
    cells["label"] = diagnoses.map({folded(plan.case): 1, folded(plan.control): 0})

    excluded: Exclusions = Counter()
    kept = pd.Series(True, cells.index)

    def leave_out(reason: str, unwanted: pd.Series) -> None:
        for donor, count in cells["donor"][kept & unwanted].value_counts().items():
            excluded[reason, donor] += count
        kept[unwanted] = False

    leave_out("no donor id", cells["donor"] == "")
    leave_out("donor excluded by the plan", cells["donor"].isin(plan.exclude_donors))
    _check_spelling(cells["donor"][kept], source.name, plan)
    leave_out("no label", diagnoses == "")
    labels = diagnoses[kept].groupby(cells["donor"]).nunique()
    in_study = labels.index.isin(cells["donor"][kept & cells["label"].notna()])
    if len(torn := labels.index[(labels > 1) & in_study]):
        theirs = spelled[kept & (cells["donor"] == torn[0])].unique()
        others = f" (as do {listed(torn[1:], 5)})" if len(torn) > 1 else ""
        raise InputError(
            f"{source.name}: the donor '{torn[0]}' has more than one label in the column "
            f"'{plan.label}': {listed(theirs)}{others}. Correct the label, check that "
            f"'{plan.donor}' identifies donors, or list the donor under 'exclude_donors'."
        )
    leave_out("label is neither case nor control", cells["label"].isna())
    leave_out("filter_pass is not 1", pd.Series(~passes_filter(source)))

    cells = cells[kept].astype({"label": int})
    check_class_sizes(cells, source.name, plan)
    return Labelled(cells, excluded)


def _check_spelling(donors: pd.Series, file: str, plan: CohortPlan) -> None:
    """One person under two ids would be in training while held out."""
    spellings: dict[str, str] = {}
    for donor in donors.unique():
        if (other := spellings.setdefault(donor_key(donor), donor)) != donor:
            raise InputError(
                f"{file}: the donors '{other}' and '{donor}' in the column '{plan.donor}' differ "
                "only in letter case or leading zeros. Spell them alike if they are one person, "
                "and rename one if not."
            )


def check_class_sizes(cells: pd.DataFrame, file: str, plan: CohortPlan) -> None:
    labels = cells.groupby("donor")["label"].first()
    cases, controls = int((labels == 1).sum()), int((labels == 0).sum())
    if len(labels) > MOST_DONORS:
        raise InputError(
            f"{file}: the column '{plan.donor}' holds {len(labels):,} donors, and the limit is "
            f"{MOST_DONORS:,}. Check that it names donors and not cells."
        )
    fewest = FEWEST_IN_A_CLASS if plan.role == "primary" else 1
    if min(cases, controls) < fewest:
        raise InputError(
            f"{file} has {cases} '{plan.case}' and {controls} '{plan.control}' donors with usable "
            f"cells, and this cohort needs {fewest} in each class. Check the columns "
            f"'{plan.donor}' and '{plan.label}', or add donors."
        )
