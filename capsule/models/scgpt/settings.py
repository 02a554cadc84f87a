"""scGPT's `args.json` and `vocab.json`, and the symbols of genes that have only an id."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capsule.errors import InputError, UnavailableError
from capsule.files import refuse_lfs_pointer
from capsule.models.architecture import Architecture
from capsule.models.geneformer.dictionaries import read_dictionary, write_dictionary

GENE_NAMES = "geneformer/gene_name_id_dict_gc104M.pkl"  # scGPT publishes no ids of its own
SPECIAL = ("<pad>", "<cls>", "<eoc>")

_SIZES = {
    "layers": "nlayers",
    "heads": "nheads",
    "width": "embsize",
    "inner_width": "d_hid",
    "positions": "max_seq_len",
}
_FIXED = {
    "input_emb_style": "continuous",
    "input_style": "binned",
    "pad_value": -2,
    "pre_norm": False,
}
_MOST_BINS = 513  # the authors' value encoder clamps above 512


@dataclass(frozen=True)
class Settings:
    architecture: Architecture
    bins: int
    tokens: dict[str, int]


def read_settings(folder: Path) -> Settings:
    def refuse(name: str, cause: str) -> InputError:
        return InputError(f"{folder / name}: {cause}. Restore the file published with the weights.")

    def read(name: str) -> dict[str, Any]:
        if not (path := folder / name).is_file():
            raise UnavailableError(f"{path} is missing. Copy it from the published checkpoint.")
        refuse_lfs_pointer(path)
        try:
            content = json.loads(path.read_bytes())
        except ValueError as error:
            raise refuse(name, f"not JSON ({error})") from error
        if not isinstance(content, dict):
            raise refuse(name, "not a JSON object")
        return content

    args, tokens = read("args.json"), read("vocab.json")
    for key in (*_SIZES.values(), "n_bins"):
        if type(args.get(key)) is not int or args[key] < 1:
            raise refuse("args.json", f"'{key}' must be a positive whole number")
    for key, value in _FIXED.items():
        if args.get(key, value) != value:
            raise refuse("args.json", f"'{key}' must be {value!r}, as in the whole-human model")
    if args["embsize"] % args["nheads"] or not 2 < args["n_bins"] <= _MOST_BINS:
        raise refuse("args.json", "'embsize', 'nheads' and 'n_bins' describe no scGPT network")
    numbers = [token for token in tokens.values() if type(token) is int]
    if sorted(numbers) != list(range(len(tokens))):
        raise refuse("vocab.json", "its tokens are not the numbers from 0 up, once each")
    for name in SPECIAL:
        tokens.setdefault(name, len(tokens))
    sizes = {size: args[key] for size, key in _SIZES.items()}
    return Settings(scgpt_architecture(**sizes, vocabulary=len(tokens)), args["n_bins"], tokens)


def write_settings(folder: Path, settings: Settings, symbol_of: dict[str, str]) -> None:
    args = {key: getattr(settings.architecture, size) for size, key in _SIZES.items()}
    (folder / "args.json").write_text(json.dumps(args | {"n_bins": settings.bins}))
    (folder / "vocab.json").write_text(json.dumps(settings.tokens))
    write_dictionary(folder / GENE_NAMES, {name: gene for gene, name in symbol_of.items()})


def scgpt_architecture(**sizes: int) -> Architecture:
    """`positions` is the longest input; nothing encodes a position."""
    return Architecture(**sizes, activation="relu", norm_eps=1e-5)


def find_symbols(folder: Path, tokens: dict[str, int]) -> dict[str, str]:
    """By Ensembl id, from Geneformer's names inside `folder`, beside it or in a sibling."""
    parent = folder.resolve().parent
    paths = [folder / GENE_NAMES, parent / GENE_NAMES, *sorted(parent.glob(f"*/{GENE_NAMES}"))]
    if (path := next((path for path in paths if path.is_file()), None)) is None:
        return {}
    return {gene: name for name, gene in read_dictionary(path, str).items() if name in tokens}
