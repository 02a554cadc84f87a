"""Which donor each cell belongs to, and whether that donor is a case or a control."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd

from capsule.cohorts.counts import passes_filter
from capsule.cohorts.sources import Source
from capsule.errors import InputError, listed
from capsule.plans.schema import FEWEST_IN_A_CLASS, MOST_DONORS, CohortPlan

Exclusions = Counter[tuple[str, str]]  # cells by reason and donor


@dataclass(frozen=True)
class Labelled:
    cells: pd.DataFrame  # row, donor, label, sample, barcode, cell_type
    excluded: Exclusions


def as_text(values: pd.Series) -> pd.Series:
    """Values as a person would type them (`7`, not `7.0`), and "" where there is none."""
    codes, unique = pd.factorize(values)
    names = [
        str(int(value) if isinstance(value, float | np.floating) and value % 1 == 0 else value)
        for value in unique
    ]
    # AnnData often spells a missing value out, after a cast to text.
    names = ["" if name in ("nan", "<NA>") else name.strip() for name in names]
    return pd.Series(np.array([*names, ""], dtype=object)[codes])


def _folded(label: str) -> str:
    return unicodedata.normalize("NFC", label).casefold()


def label_cells(source: Source, plan: CohortPlan) -> Labelled:
    def column(key: str) -> pd.Series | str:
        name = getattr(plan, key)
        return "" if name is None else as_text(source.column(name, key))

    cells = pd.DataFrame({key: column(key) for key in ("donor", "label", "sample", "cell_type")})
    cells["row"], cells["barcode"] = cells.index, source.obs.index.astype(str)
    for covariate in plan.covariates:
        source.column(covariate, "covariates")
    if unknown := set(plan.exclude_donors) - set(cells["donor"]):
        raise InputError(
            f"{source.name}: 'exclude_donors' names {listed(sorted(unknown))}, which the column "
            f"'{plan.donor}' does not hold. Correct or remove it."
        )
    spelled = cells["label"]
    folded = spelled.map({value: _folded(value) for value in spelled.unique()})
    for key, value in (("case", plan.case), ("control", plan.control)):
        if not (folded == _folded(value)).any():
            raise InputError(
                f"{source.name}: no cell has '{value}' in the column '{plan.label}', and a study "
                f"needs both classes. Set '{key}' to one of: "
                f"{listed(sorted(set(spelled) - {''}), 30)}."
            )
    cells["label"] = folded.map({_folded(plan.case): 1, _folded(plan.control): 0})

    excluded: Exclusions = Counter()
    kept = pd.Series(True, cells.index)

    def leave_out(reason: str, unwanted: pd.Series) -> None:
        for donor, count in cells["donor"][kept & unwanted].value_counts().items():
            excluded[reason, donor] += count
        kept[unwanted] = False

    leave_out("no donor id", cells["donor"] == "")
    leave_out("donor excluded by the plan", cells["donor"].isin(plan.exclude_donors))
    leave_out("no label", folded == "")
    labels = folded[kept].groupby(cells["donor"]).nunique()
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
