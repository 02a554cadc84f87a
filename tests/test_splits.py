"""Who is trained on, who is tested, and who is matched."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from capsule.cohorts.datasets import matched_groups
from capsule.cohorts.selection import at_cap
from capsule.cohorts.splits import by_cell, by_donor
from tests.builders import opened, small_atlas


def barcodes(split):
    return {role: set(cells.cells["barcode"]) for role, cells in split}


def test_donors_have_one_role_whatever_the_order_of_the_file():
    atlas, found = small_atlas(cases=20, controls=10, cells=10), []
    for data in (atlas, atlas[::-1].copy()):
        with opened(data) as cohort:
            split = by_donor(cells := at_cap(cohort, "all"), 0.3, 0.15, 1)
            found.append([barcodes(split), barcodes(split.few(0.3, 1))])
    assert found[0] == found[1]
    assert [(part.labels.sum(), len(part.donors)) for _, part in split] == [
        (11, 16),
        (3, 5),
        (6, 9),
    ]
    assert len({donor for _, part in split for donor in part.donors}) == 30
    assert by_donor(cells, 0.3, 0.15, 2).test.donors != split.test.donors
    leaky = by_cell(cells, 0.3, 0.15, 1)
    assert [len(part.positions) for _, part in leaky] == [165, 45, 90]
    assert len(set(leaky.train.donors) & set(leaky.test.donors)) > 25


def test_few_labels_are_nested_even_over_donors_and_leave_the_test_alone():
    with opened(small_atlas(cases=10, controls=10, cells=40)) as cohort:
        split = by_donor(at_cap(cohort, "all"), 0.3, 0.2, 1)
        few, more = split.few(0.1, 1), split.few(0.25, 1)
        assert (set(few.train.cells_a_donor), set(more.validation.cells_a_donor)) == ({4}, {10})
        assert barcodes(few)["train"] < barcodes(more)["train"] < barcodes(split)["train"]
        assert few.test is split.test
        assert split.few(1e-4, 1).train.cell_labels.sum() == 2


def test_each_dataset_gives_every_role_as_many_controls_as_cases():
    atlas = small_atlas(cases=40, controls=30, cells=2, batches=3, confounding=0.3)
    with opened(atlas, dataset="batch") as cohort:
        for _, part in by_donor(at_cap(cohort, "all"), 0.3, 0.15, 0):
            table = pd.crosstab(atlas.obs["batch"].to_numpy()[part.cells["row"]], part.cell_labels)
            assert len(table) > 1
            assert table[True].tolist() == table[False].tolist()


@given(st.lists(st.tuples(st.integers(0, 15), st.sampled_from(["a", "b", "c", ""])), min_size=1))
def test_matching_balances_every_group_and_ignores_the_order(pairs):
    rows = pd.DataFrame([(f"d{n}", int(n % 3 == 0), dataset) for n, dataset in pairs])
    rows.columns = "donor", "label", "dataset"
    rows["group"] = matched_groups(rows, 0)
    kept = rows[rows["group"] >= 0].drop_duplicates(["donor", "group"])
    assert kept["donor"].is_unique
    assert (kept.groupby("group")["label"].mean() == 0.5).all()
    assert np.array_equal(matched_groups(rows[::-1], 0)[::-1], rows["group"])
    present = rows[rows["group"] >= 0].drop_duplicates(["donor", "dataset"])
    assert (present.groupby("dataset")["label"].mean() == 0.5).all()
    if rows["donor"].is_unique:
        sizes = pd.crosstab(rows["dataset"], rows["label"]).reindex(columns=[0, 1], fill_value=0)
        assert len(kept) == 2 * sizes.drop(index="", errors="ignore").min(axis=1).sum()
