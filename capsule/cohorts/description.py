"""A cohort's facts, for the evidence."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import pandas as pd

from capsule.arrays import Bools
from capsule.choices import StratumKind
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.covariates import Covariate
from capsule.cohorts.selection import at_cap
from capsule.cohorts.simulation import best_possible_auc
from capsule.evidence.facts import Characteristic, CohortFacts, DonorFacts, Exclusion

_MOST_VALUES = 8


def describe(
    cohort: Cohort, covariates: Sequence[Covariate], own: Sequence[Path] | None
) -> CohortFacts:
    """`own` are the files that the user named in place of the plan's."""
    plan, libraries = cohort.plan, len(cohort.source.libraries)
    files = own or [Path(path) for path in plan.path or ()]
    unfiled = f"CELLxGENE Census {plan.census.version}" if plan.census else "simulated"
    used = {str(cap): at_cap(cohort, cap).cells_a_donor for cap in cohort.caps}
    cells = cohort.cells.iloc[cohort.within(cohort.main_cap)]
    return CohortFacts(
        name=cohort.name,
        source=f"{len(files):,} paths" if files[1:] else files[0].name if files else unfiled,
        libraries=libraries if libraries > 1 else None,
        replaced=bool(own),
        sheet=cohort.source.sheet,
        simulated=cohort.source.simulated,
        best_possible_auc=best_possible_auc(plan.simulate) if plan.simulate else None,
        credit=plan.credit or cohort.source.citation,
        case=" or ".join(plan.case),
        control=" or ".join(plan.control),
        counts_from=cohort.counts.where,
        genes=len(cohort.genes.names),
        merged_columns=cohort.counts.merged_columns,
        unnamed_columns=cohort.counts.unnamed_columns,
        unshared_genes=cohort.counts.unshared_genes,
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
        characteristics=_characteristics(cohort, cells, covariates),
    )


def _characteristics(
    cohort: Cohort, cells: pd.DataFrame, covariates: Sequence[Covariate]
) -> list[Characteristic]:
    found = [
        _by_class(f"{one.name}, median (range)", one.numbers, cohort.labels, _spread)
        if one.shares is None
        else _by_class(f"{one.name}, donors", one.shares.idxmax(axis=1), cohort.labels, _tally)
        for one in covariates
    ]
    for kind in get_args(StratumKind):
        if column := getattr(cohort.plan, kind):
            is_case = cells["label"].to_numpy(bool)
            found.append(_by_class(f"{column}, cells", cells[kind], is_case, _tally))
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
