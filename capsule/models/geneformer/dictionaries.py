"""Geneformer's gene dictionaries, read from their pickles without running any code."""

import math
import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from capsule.errors import InputError, UnavailableError, listed
from capsule.files import refuse_lfs_pointer

Generation = Literal["V1", "V2"]

_PUBLISHED = {
    "V2": "geneformer/{}_gc104M.pkl",
    "V1": "geneformer/gene_dictionaries_30m/{}_gc30M.pkl",
}


@dataclass(frozen=True)
class Vocabulary:
    tokens: dict[str, int]  # Ensembl id or special name to token
    medians: dict[str, float]  # Ensembl id to its median expression in pretraining
    aliases: dict[str, str]  # upper-case id, symbol or synonym to Ensembl id


def published_paths(generation: Generation) -> list[str]:
    """Tokens, medians, then aliases, relative to the root of the Hub repository."""
    names = ["token_dictionary", "gene_median_dictionary", "ensembl_mapping_dict"]
    if generation == "V1":  # its mapping knows no symbols
        names.append("gene_name_id_dict")
    return [_PUBLISHED[generation].format(name) for name in names]


class _NumberType:
    """Stands in for `numpy.dtype`, whose pickled state could otherwise describe objects."""

    def __init__(self, code: str, *_: object) -> None:
        if code not in ("f4", "f8", "i2", "i4", "i8"):
            raise pickle.UnpicklingError(f"it holds values of type {code!r}")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _number(kind: _NumberType, raw: bytes) -> Any:
    return np.frombuffer(raw, kind.dtype).item()


class _DataUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("numpy", "dtype"):
            return _NumberType
        if module in ("numpy.core.multiarray", "numpy._core.multiarray") and name == "scalar":
            return _number
        raise pickle.UnpicklingError(f"it names {module}.{name}, which is never run")


def read_dictionary(path: Path, value_type: type) -> dict[str, Any]:
    refuse_lfs_pointer(path)
    remedy = "Replace it with the published file."
    with path.open("rb") as stream:
        try:
            content = _DataUnpickler(stream).load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise InputError(f"{path} is not a gene dictionary: {error}. {remedy}") from error
    if not isinstance(content, dict) or not all(
        isinstance(key, str) and isinstance(value, value_type) for key, value in content.items()
    ):
        raise InputError(f"{path} does not map names to {value_type.__name__} values. {remedy}")
    return content


def write_dictionary(path: Path, content: object) -> None:
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol=4))


def find_vocabulary(folder: Path, size: int) -> Vocabulary:
    """Read the dictionaries of `size` tokens that are published beside a checkpoint folder."""
    generations: tuple[Generation, ...] = ("V2", "V1")
    others = []
    for root in (folder, folder.resolve().parent):
        for generation in generations:
            token_path, *rest = (root / path for path in published_paths(generation))
            if token_path.is_file():
                tokens = read_dictionary(token_path, int)
                if sorted(tokens.values()) == list(range(len(tokens))) and len(tokens) == size:
                    return _complete(tokens, rest)
                others.append(token_path)
    if others:
        raise InputError(
            f"{folder / 'config.json'} has a vocabulary of {size:,} tokens, which does not match "
            f"{listed(others)}. Use the dictionaries that were published with these weights."
        )
    raise UnavailableError(
        f"No gene dictionaries are beside {folder}. Copy the 'geneformer' folder of the Hub "
        f"repository ctheodoris/Geneformer into it."
    )


def _complete(tokens: dict[str, int], paths: list[Path]) -> Vocabulary:
    if missing := [path for path in paths if not path.is_file()]:
        raise UnavailableError(
            f"{listed(missing)} is missing. Copy it from the Hub repository ctheodoris/Geneformer."
        )
    medians = read_dictionary(paths[0], float)
    genes = (name for name in tokens if not name.startswith("<"))
    if lacking := [gene for gene in genes if not 0 < medians.get(gene, 0) < math.inf]:
        raise InputError(
            f"{paths[0]} has no positive median for {listed(lacking, 3)}. Use the dictionaries "
            "that were published together."
        )
    aliases: dict[str, str] = {}
    for path in reversed(paths[1:]):
        aliases |= {name.upper(): gene for name, gene in read_dictionary(path, str).items()}
    return Vocabulary(tokens, medians, aliases)
