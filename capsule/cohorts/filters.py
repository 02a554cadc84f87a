"""The cells that a plan leaves out by what `obs` or the sample sheet says of them."""

from collections.abc import Iterator, Sequence

import pandas as pd

from capsule.cohorts.counts import passes_filter
from capsule.cohorts.covariates import as_numbers
from capsule.cohorts.sources import Source
from capsule.cohorts.text import folded, regrouped
from capsule.errors import InputError, Problems, listed
from capsule.plans.schema import CohortPlan
from capsule.plans.sections import Bounds


def filtered_out(
    source: Source, plan: CohortPlan, problems: Problems
) -> Iterator[tuple[str, pd.Series]]:
    """Yield each reason, with the cells that it applies to."""
    for key, verb in (("keep", "is not"), ("drop", "is")):
        for column, values in getattr(plan, key).items():
            with problems.noted():
                found = holding(source, column, values, key)
                yield f"{column} {verb} {' or '.join(values)}", found ^ (key == "keep")
    for column, bounds in plan.bounds.items():
        with problems.noted():
            yield from _out_of_bounds(source, column, bounds)
    yield "filter_pass is not 1", pd.Series(~passes_filter(source))


def holding(source: Source, column: str, values: Sequence[str], key: str) -> pd.Series:
    """A value that no cell has is taken for a slip, which would change the study unseen."""
    spelled = source.column(column, key)
    groups = regrouped(spelled, folded)
    if absent := [value for value in values if folded(value) not in groups.cat.categories]:
        raise InputError(
            f"{source.name}: no cell has {listed(absent)} in the column '{column}'. Set '{key}' to "
            f"one or more of: {listed(filter(None, spelled.cat.categories), 30)}."
        )
    return groups.isin([folded(value) for value in values])


def _out_of_bounds(source: Source, column: str, bounds: Bounds) -> Iterator[tuple[str, pd.Series]]:
    numbers = as_numbers(source, column, source.column(column, "bounds"))
    if numbers is None:
        raise InputError(
            f"{source.name}: the column '{column}' does not hold numbers in one unit, so 'bounds' "
            "cannot apply. Correct its values, or use 'keep'."
        )
    yield f"no {column}", numbers.isna()
    if bounds.min is not None:
        yield f"{column} under {bounds.min:g}", numbers < bounds.min
    if bounds.max is not None:
        yield f"{column} over {bounds.max:g}", numbers > bounds.max
