"""What a file's name says of its format, and of the library that it holds."""

import re
from pathlib import Path
from typing import Literal

Kind = Literal["archive", "zarr", "hdf5", "matrix", "features", "barcodes"]

_LIST = r"\.(tsv|txt|csv)(\.gz)?$"
_FEATURES, _BARCODES = "features?|genes?|gene_?names", "barcodes?|bcd|cells"
_KINDS: dict[Kind, str] = {
    "archive": r"\.(tar(\.(gz|bz2|xz))?|tgz|zip|(h5ad|h5|hdf5)\.gz)$",
    "zarr": r"\.zarr$",
    "hdf5": r"\.(h5ad|h5|hdf5)$",
    "matrix": r"\.mtx(\.gz)?$",
    # The last such word decides: GSM1_filtered_feature_bc_matrix_barcodes.tsv.gz
    "features": rf"(?<![a-z])({_FEATURES})(?![a-z])(?!.*({_BARCODES})(?![a-z])).*{_LIST}",
    "barcodes": rf"(?<![a-z])({_BARCODES})(?![a-z]).*{_LIST}",
}
_ENDING = re.compile(r"(\.(gz|bz2|xz|tar|tgz|zip|h5ad|h5|hdf5|zarr|mtx|tsv|txt|csv))+$", re.I)
# What Cell Ranger and GEO put in every library's name.
_USUAL = re.compile(
    r"[_. -]?(?<![a-z])((sample_)?(filtered|raw)[_.](feature|gene)[_.]bc[_.]matri(x|ces)(_h5)?"
    r"|matrix|features?|genes?|barcodes?|bcd)(?![a-z])"
    r"|^(outs|count|per_sample_outs|filtered|raw|GRCh38|hg19|hg38)$",
    re.IGNORECASE,
)
_ROLE = re.compile(rf"(?<![a-z])(matrix|counts?|{_FEATURES}|{_BARCODES})(?![a-z])")
_UNFILTERED = re.compile(r"raw[_.](feature|gene)[_.]bc|^raw$", re.IGNORECASE)
_DOCUMENT = re.compile(r"\.(csv|tsv|txt|xlsx|soft|html|json|md|pdf|yaml|lock)(\.gz)?$", re.I)
_NOT_EXPRESSION = re.compile(r"(peak|tf|probe)_bc_matrix|molecule_info|^__MACOSX$|^\.[^.]")


def kind_of(name: str) -> Kind | None:
    found = (kind for kind, pattern in _KINDS.items() if re.search(pattern, name, re.IGNORECASE))
    return next(found, None)


def is_beside_the_point(name: str) -> bool:
    """Hidden files, and Cell Ranger's other outputs."""
    return bool(_NOT_EXPRESSION.search(name))


def is_no_matrix(path: Path) -> bool:
    document = _DOCUMENT.search(path.name) and not kind_of(path.name)
    return bool(document) or is_beside_the_point(path.name)


def is_unfiltered(name: str) -> bool:
    return bool(_UNFILTERED.search(name))


def own_part(name: str) -> str:
    """`GSM1_A10` of `GSM1_A10_filtered_feature_bc_matrix.h5`, and nothing of `matrix.mtx.gz`."""
    return _USUAL.sub("", _ENDING.sub("", name)).strip("_.- ")


def prefix_of(name: str) -> str:
    """Equal for a matrix and its two lists."""
    return " ".join(re.findall(r"[^\W_]+", _ROLE.sub("", _ENDING.sub("", name).lower())))
