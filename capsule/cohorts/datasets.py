"""Matching controls to cases by dataset, so that a cell's origin says nothing of its label."""

import pandas as pd

from capsule.cohorts.sampling import donor_lottery


def matched_groups(rows: pd.DataFrame, seed: int) -> pd.Series:
    """For rows of `donor`, `label` and `dataset`: a group's number, or -1 for a row to leave out.

    The donors of a group are in the very same datasets, and it keeps as many cases as controls.
    So every dataset does too, however they share donors.
    """
    both = rows.groupby("dataset", observed=True)["label"].transform("nunique") == 2
    usable = rows[both & (rows["dataset"] != "")]
    if usable.empty:
        return pd.Series(-1, rows.index)
    pairs = usable.drop_duplicates(["donor", "dataset"]).astype({"donor": str, "dataset": str})
    by_donor = pairs.sort_values("dataset").groupby("donor")
    groups = pd.factorize(by_donor["dataset"].agg(tuple), sort=True)[0]
    donors = by_donor[["label"]].first().assign(group=groups)
    donors = donors.iloc[donor_lottery(donors.index, seed, "matching").argsort()]
    sizes = pd.crosstab(donors["group"], donors["label"]).min(axis=1)
    kept = donors[donors.groupby(["group", "label"]).cumcount() < donors["group"].map(sizes)]
    found = usable["donor"].map(kept["group"]).astype(float)
    return found.reindex(rows.index).fillna(-1).astype(int)
