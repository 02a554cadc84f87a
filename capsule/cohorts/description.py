"""A cohort's facts, for the evidence."""

from pathlib import PurePath

import pandas as pd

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
    for name in cohort.plan.covariates:
        values = cohort.counts.source.obs[name].iloc[cells["row"]]
        donors = cells["donor"].to_numpy()
        if pd.api.types.is_numeric_dtype(values) and not pd.api.types.is_bool_dtype(values):
            by_donor = pd.Series(values.to_numpy(float, na_value=float("nan"))).groupby(donors)
            cases, controls = (_spread(by_donor.mean()[side]) for side in _sides(cohort))
            found.append(
                Characteristic(name=f"{name}, median (range)", cases=cases, controls=controls)
            )
        else:
            by_donor = as_text(values).groupby(donors).agg(lambda texts: texts.mode()[0])
            cases, controls = (_tally(by_donor[side]) for side in _sides(cohort))
            found.append(Characteristic(name=f"{name}, donors", cases=cases, controls=controls))
    if cohort.plan.cell_type:
        cases, controls = (_tally(cells["cell_type"][cells["label"] == side]) for side in (1, 0))
        name = f"{cohort.plan.cell_type}, cells"
        found.append(Characteristic(name=name, cases=cases, controls=controls))
    return found


def _sides(cohort: Cohort) -> tuple[list[bool], list[bool]]:
    return cohort.labels.tolist(), (~cohort.labels).tolist()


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
