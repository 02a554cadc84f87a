"""Finding files that hold the same cells, which would count twice, or be tested after training.

One barcode in two libraries is usual. It is one cell only if the counts agree too.
"""

from itertools import combinations

import numpy as np
import pandas as pd

from capsule.arrays import Floats, Ints
from capsule.cohorts.counts import Counts
from capsule.errors import InputError
from capsule.genes import common_genes

_PROBED_BARCODES = 8  # of each library or donor
_MOST_PROBED_CELLS = 20_000
_FEWEST_GENES = 20  # two nearly empty cells can be alike by chance
_MOST_PAIRED = 30  # libraries of one donor


def check_no_repeats(counts: Counts, cells: pd.DataFrame) -> None:
    """Among one cohort's libraries."""
    source = counts.source
    if len(source.libraries) == 1:
        return
    table = cells[["row", "donor"]].assign(
        barcode=pd.factorize(cells["barcode"])[0],
        library=np.searchsorted(source.starts, cells["row"], "right") - 1,
    )
    sizes = table.groupby(["donor", "library"], observed=True).size()
    table = table.drop_duplicates(["barcode", "library"])
    table = table[table.duplicated("barcode", keep=False)].sort_values(["barcode", "library"])

    def refusal(first: int, second: int, row: int) -> InputError:
        return InputError(
            f"{source.libraries[first].origin} and {source.libraries[second].origin} hold the same "
            f"cells, such as '{source.barcodes[row]}'. Leave one of them out of 'path'."
        )

    chosen = table.groupby("library")["barcode"].head(_PROBED_BARCODES)
    probed = _signed(
        counts, table[table["barcode"].isin(chosen)], np.arange(len(counts.genes.names))
    )
    for _, same in probed[probed.duplicated(["barcode", "sign"], keep=False)].groupby(
        ["barcode", "sign"]
    ):
        raise refusal(same["library"].iloc[0], same["library"].iloc[1], same["row"].iloc[0])

    # Counted twice, as by Cell Ranger and CellBender, a library keeps most of its barcodes.
    table = table[table.duplicated(["donor", "barcode"], keep=False)]
    for donor, theirs in table.groupby("donor", observed=True):
        rows = {n: one.set_index("barcode")["row"] for n, one in theirs.groupby("library")}
        for first, second in combinations(list(rows)[:_MOST_PAIRED], 2):
            both = rows[first].index.intersection(rows[second].index)
            if len(both) > max(_PROBED_BARCODES, min(sizes[donor][[first, second]]) / 2):
                pair = [rows[n][both[: 2 * _PROBED_BARCODES]].to_numpy() for n in (first, second)]
                if _follow_each_other(*(counts.read(some).toarray() for some in pair)):
                    raise refusal(first, second, pair[0][0])


def check_no_shared_cells(
    names: tuple[str, str], counts: tuple[Counts, Counts], cells: tuple[pd.DataFrame, pd.DataFrame]
) -> None:
    """Between the training cohort and a test cohort, whatever their donors are called."""
    trained, tested = (table[["row", "donor", "barcode"]] for table in cells)
    tested = tested[tested["barcode"].isin(trained["barcode"])]
    tested = tested.groupby("donor", observed=True).head(_PROBED_BARCODES)
    trained = trained[trained["barcode"].isin(tested["barcode"])]
    if trained.empty:
        return
    sides = zip(
        counts, (trained, tested), common_genes(counts[0].genes, counts[1].genes), strict=True
    )
    first, second = (_signed(*side) for side in sides)
    for _, one in first.merge(second, on=["barcode", "sign"])[:1].iterrows():
        raise InputError(
            f"The cell '{one['barcode']}' is in both the training cohort '{names[0]}' (donor "
            f"'{one['donor_x']}') and the test cohort '{names[1]}' (donor '{one['donor_y']}'), "
            "with the same counts. Check both paths, or declare that donor under 'overlaps'."
        )


def _signed(counts: Counts, cells: pd.DataFrame, genes: Ints) -> pd.DataFrame:
    """The cells that are full enough, each with a number that stands for its counts of `genes`."""
    cells, weights = cells[:_MOST_PROBED_CELLS], np.zeros(len(counts.genes.names))
    weights[genes] = np.random.default_rng(0).integers(1, 2**30, len(genes))  # sums stay exact
    signs, detected = np.zeros((2, len(cells)))
    for places, piece in counts.pieces(cells["row"].to_numpy()):
        signs[places], detected[places] = piece @ weights, piece.sign() @ np.sign(weights)
    return cells.assign(sign=signs)[detected >= _FEWEST_GENES]


def _follow_each_other(first: Floats, second: Floats) -> bool:
    """Whether nearly every row is most like its own partner, which chance never gives."""
    logs = (np.log1p(values) for values in (first, second))
    ours, theirs = (values - values.mean(axis=0) for values in logs)
    likeness = ours @ theirs.T / np.linalg.norm(theirs, axis=1).clip(min=1e-9)
    return bool((likeness.argmax(axis=1) == np.arange(len(first))).mean() > 0.8)
