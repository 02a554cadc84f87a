"""Finding the columns that the controls need, by the names that atlases give them."""

import re
from collections.abc import Sequence

import pandas as pd

from capsule.cohorts.covariates import read_covariate
from capsule.cohorts.sources import Source
from capsule.cohorts.strata import MOST_STRATA
from capsule.errors import InputError
from capsule.plans.schema import CohortPlan
from capsule.progress import note

# Each pattern gives at most one column: the file's first that is usable.
_STRATA = {"cell_type": "cell_?type|cell_?class", "region": "(brain_?)?region|tissue"}
_COVARIATES = (
    "age|age_(at_death|years)|development_stage",
    "sex|gender",
    "(pmi|post_?mortem_interval)(_h|_h(ou)?rs)?",
    "(seq(uencing)?_)?batch(_id)?",
    "(brain_?)?bank",
)
_AFFIXES = "(donor_)?({})(_inferred)?"


def recognise_columns(
    source: Source, plan: CohortPlan, cells: pd.DataFrame
) -> dict[str, str | Sequence[str]]:
    """Values for the plan's keys `cell_type`, `region` and `covariates`, where it has none."""
    varied = {
        name: values
        for name in source.obs
        if name not in (plan.donor, plan.label)
        and _named(str(name), "|".join([*_STRATA.values(), *_COVARIATES]))
        and (values := source.column(name, "").iloc[cells["row"]].nunique()) > 1
    }
    found: dict[str, str | Sequence[str]] = {}
    for key, pattern in _STRATA.items():
        names = [name for name in varied if _named(name, pattern) and varied[name] <= MOST_STRATA]
        if names and getattr(plan, key) is None:
            found[key] = names[0]
    if not plan.covariates:
        covariates = []
        for pattern in _COVARIATES:
            usable = (n for n in varied if _named(n, pattern) and _usable(source, n, cells))
            covariates += [name] if (name := next(usable, None)) else []
        if covariates:
            found["covariates"] = covariates
    return found


def _named(column: str, pattern: str) -> bool:
    return bool(
        re.fullmatch(_AFFIXES.format(pattern), re.sub(r"\W+", "_", column.lower()).strip("_"))
    )


def _usable(source: Source, name: str, cells: pd.DataFrame) -> bool:
    try:
        read_covariate(source, name, cells)
    except InputError as error:
        note(f"Not taken as a covariate. {error}")
        return False
    return True
