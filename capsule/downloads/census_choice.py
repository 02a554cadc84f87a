"""Which of the Census's donors each cohort gets, and which of their cells."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pandas as pd

from capsule.arrays import Ints
from capsule.cohorts.datasets import matched_groups
from capsule.cohorts.sampling import donor_lottery
from capsule.cohorts.text import donor_key, folded
from capsule.plans.schema import CohortPlan

_NOBODY = ("", "pooled", "unknown", "na")
RUNS_A_DONOR = 8  # one alone could lie within a single cell type


def choose_donors(
    found: pd.DataFrame, cohorts: Mapping[str, CohortPlan], seed: int
) -> dict[str, pd.DataFrame]:
    """From rows of `dataset_id`, `donor_id` and `disease`, each cohort's rows with a `diagnosis`.

    No donor is in two cohorts. One with two cohorts' diseases is in neither, and so is an id that
    is a case in one dataset and a control in another, or is spelled in two ways.
    """
    found = found[~found["donor_id"].isin(_NOBODY)].sort_values(["donor_id", "dataset_id"])
    found = found[
        found.groupby(found["donor_id"].map(donor_key))["donor_id"].transform("nunique") == 1
    ]
    cases: dict[str, dict[str, str]] = {name: {} for name in cohorts}
    controls: dict[str, dict[str, str]] = {}  # each donor's possible cohorts, and its label there
    for donor, diseases in found.groupby("donor_id")["disease"]:
        sets = [set(map(folded, text.split("||"))) for text in diseases]
        ill = {n: _among(c.case, set.union(*sets)) for n, c in cohorts.items()}
        ill = {name: value for name, value in ill.items() if value}
        for name, value in ill.items():
            if len(ill) == 1 and all(_among(cohorts[name].case, one) for one in sets):
                cases[name][donor] = value
        if not ill and len(only := set.union(*sets)) == 1:
            controls[donor] = {n: v for n, c in cohorts.items() if (v := _among(c.control, only))}
    dealt, chosen = _dealt(found, cases, controls, seed), {}
    for name in cohorts:
        rows = found.assign(diagnosis=found["donor_id"].map(cases[name] | dealt[name])).dropna()
        named = rows.rename(columns={"donor_id": "donor", "dataset_id": "dataset"})
        labelled = named.assign(label=named["donor"].isin(cases[name]).astype(int))
        chosen[name] = rows[matched_groups(labelled, seed) >= 0]
    return chosen


def _among(values: list[str], diseases: set[str]) -> str:
    return next((value for value in values if folded(value) in diseases), "")


def _dealt(
    found: pd.DataFrame,
    cases: Mapping[str, Mapping[str, str]],
    controls: Mapping[str, Mapping[str, str]],
    seed: int,
) -> dict[str, dict[str, str]]:
    """Each control goes to the cohort whose cases in its datasets have the fewest so far."""
    datasets = found.groupby("donor_id")["dataset_id"].agg(set).to_dict()
    wanted = Counter((name, d) for name in cases for donor in cases[name] for d in datasets[donor])
    given, order = Counter[tuple[str, str]](), list(controls)
    dealt: dict[str, dict[str, str]] = {name: {} for name in cases}
    for donor in (order[place] for place in donor_lottery(order, seed, "dealing").argsort()):
        places = [(n, d) for n in controls[donor] for d in datasets[donor] if wanted[n, d]]
        if places:
            _, name = min((given[place] / wanted[place], place[0]) for place in places)
            dealt[name][donor] = controls[donor][name]
            given.update((name, dataset) for dataset in datasets[donor])
    return dealt


def choose_cells(cells: pd.DataFrame, total: int, seed: int) -> Ints:
    """About `total` rising ids, in a few runs of neighbours a donor: scattered reads are slow."""
    sizes, chosen = cells["donor_id"].value_counts().loc[lambda count: count > 0], []
    each = -(-total // len(sizes))
    for (donor, dataset), ids in cells.groupby(["donor_id", "dataset_id"], observed=True)[
        "soma_joinid"
    ]:
        # Some from each of a donor's datasets, by which it was matched.
        wanted = max(1, round(each * len(ids) / sizes[donor]))
        runs = min(RUNS_A_DONOR, wanted)
        parts, lengths = np.array_split(np.sort(ids), runs), np.array_split(range(wanted), runs)
        offsets = donor_lottery((f"{donor} {dataset} {run}" for run in range(runs)), seed, "runs")
        for part, length, offset in zip(parts, map(len, lengths), offsets, strict=True):
            start = int(offset * max(0, len(part) - length + 1))
            chosen.append(part[start : start + length])
    return np.sort(np.concatenate(chosen))
