"""A cohort's facts, for the evidence."""

from collections.abc import Callable
from pathlib import PurePath

import pandas as pd

from capsule.arrays import Bools
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.simulation import best_possible_auc
from capsule.cohorts.text import as_text
from capsule.evidence.facts import Characteristic, CohortFacts, DonorFacts, Exclusion

_MOST_VALUES = 8


def describe(cohort: Cohort) -> CohortFacts:
    plan = cohort.plan
    used = {str(cap): cohort.cells_a_donor(cap) for cap in cohort.caps}
    cells = cohort.cells.iloc[cohort.within(cohort.main_cap)]
    return CohortFacts(
        name=cohort.name,
        source=PurePath(plan.path).name if plan.path else "simulated",
        simulated=cohort.counts.source.simulated,
        best_possible_auc=best_possible_auc(plan.simulate) if plan.simulate else None,
        case=plan.case,
        control=plan.control,
        counts_from=cohort.counts.where,
        genes=len(cohort.genes.names),
        merged_columns=cohort.counts.merged_columns,
        unnamed_columns=cohort.counts.unnamed_columns,
        repeated_barcodes=int(cells.duplicated(["donor", "rank"]).sum()),
        donors=[
            DonorFacts(
                donor=donor,
                label=int(cohort.labels[index]),
                available=int(cohort.available[donor]),
                cells={cap: int(counts[index]) for cap, counts in used.items()},
            )
            for index, donor in enumerate(cohort.donors)
        ],
        exclusions=[
            Exclusion(reason=reason, donor=donor, cells=count)
            for (reason, donor), count in sorted(cohort.excluded.items())
        ],
        characteristics=_characteristics(cohort, cells),
    )


def _characteristics(cohort: Cohort, cells: pd.DataFrame) -> list[Characteristic]:
    found = []
    donors = cells["donor"].to_numpy()
    for name in cohort.plan.covariates:
        values = cohort.counts.source.obs[name].iloc[cells["row"]]
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            means = pd.Series(values.to_numpy(float, na_value=float("nan"))).groupby(donors).mean()
            found.append(_by_class(f"{name}, median (range)", means, cohort.labels, _spread))
        else:
            modes = as_text(values).groupby(donors).agg(lambda texts: texts.mode()[0])
            found.append(_by_class(f"{name}, donors", modes, cohort.labels, _tally))
    if column := cohort.plan.cell_type:
        is_case = cells["label"].to_numpy(bool)
        found.append(_by_class(f"{column}, cells", cells["cell_type"], is_case, _tally))
    return found


def _by_class(
    name: str, values: pd.Series, is_case: Bools, worded: Callable[[pd.Series], str]
) -> Characteristic:
    cases, controls = worded(values[is_case]), worded(values[~is_case])
    return Characteristic(name=name, cases=cases, controls=controls)


def _spread(values: pd.Series) -> str:
    known = values.dropna()
    parts = [f"{known.median():.4g} ({known.min():.4g} to {known.max():.4g})"] * bool(len(known))
    missing = len(values) - len(known)
    return "; ".join(parts + [f"missing: {missing}"] * bool(missing))


def _tally(values: pd.Series) -> str:
    counts = values.replace("", "missing").value_counts().sort_index()
    common = counts.nlargest(_MOST_VALUES).sort_index()
    rest = counts.sum() - common.sum()
    parts = [f"{value}:\N{NO-BREAK SPACE}{count:,}" for value, count in common.items()]
    return "; ".join(parts + [f"all others: {rest:,}"] * bool(rest))
