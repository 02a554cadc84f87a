"""Gene names: Ensembl ids where a file gives them, symbols otherwise."""

import re
from dataclasses import dataclass

import numpy as np

from capsule.arrays import Ints

# Also matches `SYMBOL_ENSG…`. Only a real id loses its version: `AC000068.10` is a symbol.
_ENSEMBL_ID = re.compile(r"(?:^|[_|])(ENS[A-Z]*G\d{11})(?:\.\d+)?(?:$|[_|])", re.IGNORECASE)


def ensembl_id(name: str) -> str | None:
    found = _ENSEMBL_ID.search(name)
    return found[1].upper() if found else None


def simulated_gene_ids(count: int) -> list[str]:
    """Well-formed ids from a range that no real gene uses."""
    return [f"ENSG9{index:010d}" for index in range(count)]


@dataclass(frozen=True)
class Genes:
    names: list[str]  # unique and sorted
    symbols: list[str]


def common_genes(first: Genes, second: Genes) -> tuple[Ints, Ints]:
    """Paired columns of two cohorts: by name, then by symbol where that is unambiguous."""
    by_name = {name: column for column, name in enumerate(second.names)}
    pairs = {column: by_name[name] for column, name in enumerate(first.names) if name in by_name}
    ours, theirs = _unique_symbols(first, set(pairs)), _unique_symbols(second, set(pairs.values()))
    pairs |= {ours[symbol]: theirs[symbol] for symbol in ours.keys() & theirs.keys()}
    columns = np.array(sorted(pairs.items()), dtype=np.intp).reshape(-1, 2)
    return columns[:, 0], columns[:, 1]


def _unique_symbols(genes: Genes, taken: set[int]) -> dict[str, int]:
    columns: dict[str, list[int]] = {}
    for column, symbol in enumerate(genes.symbols):
        if symbol and column not in taken:
            columns.setdefault(symbol, []).append(column)
    return {symbol: found[0] for symbol, found in columns.items() if len(found) == 1}
