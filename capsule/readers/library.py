"""One file's cells, whatever its format."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from capsule.errors import InputError
from capsule.readers.matrices import Matrix

GENE_EXPRESSION = "Gene Expression"
NOT_GENES = ("Peaks", "Antibody Capture", "Multiplexing Capture", "CRISPR Guide Capture")

Wanted = Callable[[str], bool] | None  # which columns of obs to read; None for all


@dataclass(frozen=True)
class Library:
    origin: str  # for messages
    obs: pd.DataFrame
    # 'X', 'raw' and 'layers/NAME': each a cells-by-genes matrix and its `var`
    matrices: dict[str, tuple[Matrix, pd.DataFrame]]
    obsm: Mapping[str, Callable[[], Matrix]] = field(default_factory=dict)
    simulated: bool = False
    citation: str | None = None  # as CELLxGENE's files carry
    unread: Sequence[str] = ()  # columns of obs
    name: str = ""  # what tells it from the cohort's other libraries


@contextmanager
def readable(origin: str | Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, InputError):
        raise
    except Exception as error:  # the failures of h5py, zarr, gzip and SciPy share no base class
        if isinstance(error, OSError) and error.strerror and error.filename:
            raise
        raise InputError(
            f"{origin} cannot be read ({error}). If a download or a copy was cut short, get it "
            "again. docs/data.md lists the formats; save any other with anndata's write_h5ad."
        ) from error
