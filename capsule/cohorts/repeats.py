"""Finding files that hold the same cells, which would count twice, or leak between donors."""

import numpy as np
import pandas as pd

from capsule.cohorts.counts import Counts
from capsule.errors import InputError

_PROBED_BARCODES = 8  # of each library
_FEWEST_GENES = 20  # two nearly empty cells can be alike by chance


def check_no_repeats(counts: Counts, cells: pd.DataFrame) -> None:
    """One barcode in two libraries is usual. With the same counts too, it is one cell."""
    source = counts.source
    if len(source.libraries) == 1:
        return
    rows = cells["row"].to_numpy()
    table = pd.DataFrame(
        {
            "row": rows,
            "barcode": pd.factorize(cells["barcode"])[0],
            "library": np.searchsorted(source.starts, rows, "right") - 1,
        }
    ).drop_duplicates(["barcode", "library"])
    table = table[table.duplicated("barcode", keep=False)].sort_values(["barcode", "library"])
    probed = table[
        table["barcode"].isin(table.groupby("library")["barcode"].head(_PROBED_BARCODES))
    ]
    seen: dict[tuple[int, int], int] = {}
    for places, piece in counts.pieces(probed["row"].to_numpy()):
        for index, (row, barcode, library) in enumerate(probed.iloc[places].to_numpy().tolist()):
            entries = slice(*piece.indptr[index : index + 2])
            content = hash(piece.indices[entries].tobytes() + piece.data[entries].tobytes())
            other = seen.setdefault((barcode, content), library)
            if other != library and entries.stop - entries.start >= _FEWEST_GENES:
                first, second = (source.libraries[n].origin for n in (other, library))
                raise InputError(
                    f"{first} and {second} hold the same cells, such as '{source.barcodes[row]}'. "
                    "Leave one of them out of 'path'."
                )
