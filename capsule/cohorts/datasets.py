"""Matching controls to cases by dataset, so that a cell's origin says nothing of its label."""

import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from capsule.cohorts.sampling import donor_lottery


def matched_groups(rows: pd.DataFrame, seed: int) -> pd.Series:
    """For rows of `donor`, `label` and `dataset`: a group's number, or -1 for a row to leave out.

    A dataset needs both classes. Datasets that share a donor are one group, which keeps as many
    cases as controls.
    """
    both = rows[rows.groupby("dataset", observed=True)["label"].transform("nunique") == 2]
    both = both[both["dataset"] != ""]
    if both.empty:
        return pd.Series(-1, rows.index)
    pairs = both.drop_duplicates(["donor", "dataset"]).astype({"donor": str, "dataset": str})
    donor, dataset = (pd.factorize(pairs[key], sort=True)[0] for key in ("donor", "dataset"))
    links = csr_array(([1] * len(pairs), (dataset, donor)))
    donors = pairs.assign(group=connected_components(links @ links.T)[1][dataset])
    donors = donors.drop_duplicates("donor")
    donors = donors.iloc[donor_lottery(donors["donor"], seed, "matching").argsort()]
    classes = donors.groupby(["group", "label"])
    smaller = donors["group"].map(classes.size().groupby("group").min())
    kept = donors[classes.cumcount() < smaller].set_index("donor")["group"]
    groups = both["donor"].map(kept).astype(float)
    return groups.reindex(rows.index).fillna(-1).astype(int)
