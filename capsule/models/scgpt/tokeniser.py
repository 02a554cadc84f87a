"""scGPT's input: a cell's genes, each with the quantile bin of its count within that cell.

Tied counts are spread over their bins at random, and a long cell keeps a random share of its
genes. The authors draw both from global generators. Here each draw is a hash of the seed, the
cell's own counts and the gene, so nothing else can change it. Columns of one gene are summed.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from capsule.arrays import Floats, Ints
from capsule.genes import Genes, ensembl_id
from capsule.models.interface import Tokeniser, Tokens

CLS_VALUE = -2  # the authors give `<cls>` the value of padding
Hashes = NDArray[np.uint64]

_LARGEST = 2**30  # count; a row's number goes in the bits above it


def tokens_of(genes: Genes, tokens: dict[str, int], symbol_of: dict[str, str]) -> list[int]:
    """By the exact symbol, as the authors match. `symbol_of` serves genes that have only an id."""
    by_id = {found: token for name, token in tokens.items() if (found := ensembl_id(name))}

    def token(name: str, symbol: str) -> int:
        if symbol.startswith("<"):
            return -1
        if symbol in tokens or name in by_id:
            return tokens.get(symbol, by_id.get(name, -1))
        if symbol and not ensembl_id(symbol):
            return -1
        plain = symbol.rpartition("_ENS")[0]  # SNCA_ENSG00000145335
        return tokens.get(plain or symbol_of.get(name, ""), -1)

    return [token(*gene) for gene in zip(genes.names, genes.symbols, strict=True)]


class BinningTokeniser(Tokeniser):
    def __init__(
        self,
        column_tokens: Sequence[int],
        tokens: dict[str, int],
        context: int,
        bins: int,
        seed: int,
    ) -> None:
        super().__init__(column_tokens, len(tokens))
        self._opening = np.array([[tokens["<cls>"], CLS_VALUE]], np.int32)
        self._room, self._bins, self._seed = context - 1, bins, _mixed(np.array([seed], np.uint64))

    def some(self, counts: csr_array) -> list[Tokens]:
        known = counts @ self.to_tokens
        bounds, values = known.indptr, known.data.clip(max=_LARGEST).astype(np.int64)
        rows, genes = (
            np.arange(len(bounds) - 1).repeat(np.diff(bounds)),
            known.indices.astype(np.uint64),
        )
        # A sum, so that the order of the genes plays no part.
        running = np.r_[np.uint64(0), _mixed(genes << 32 | values.astype(np.uint64)).cumsum()]
        cells = _mixed(np.diff(running[bounds]) + self._seed)
        lottery = _mixed(cells[rows] ^ _mixed(genes))

        kept = np.ones(len(values), bool)
        for row in np.flatnonzero(np.diff(bounds) > self._room):
            theirs = lottery[(span := slice(*bounds[row : row + 2]))]
            kept[span] = theirs < np.partition(theirs, self._room)[self._room]
        edges = bin_edges(values, bounds, self._bins)  # of the whole cell, before any gene is cut
        rows, uniform = rows[kept], (_mixed(lottery[kept]) >> 11) * 2.0**-53
        bins = binned(values[kept], rows, edges, uniform)

        order = np.argsort(rows << 32 | known.indices[kept])
        pairs = np.c_[known.indices[kept], bins].astype(np.int32)[order]
        split = np.split(pairs, np.bincount(rows, minlength=len(cells)).cumsum()[:-1])
        return [np.concatenate((self._opening, cell)) if len(cell) else cell for cell in split]


def bin_edges(values: Ints, bounds: Ints, bins: int) -> Floats:
    """(rows, bins - 1): each row's evenly spaced quantiles, rounded exactly as NumPy's are."""
    lengths = np.diff(bounds)
    rows = np.arange(len(lengths)).repeat(lengths)
    ordered = np.r_[np.sort(rows << 32 | values) & 0xFFFFFFFF, 0].astype(float)
    last = np.maximum(lengths - 1, 0)[:, None]
    places = last * np.linspace(0, 1, bins - 1)
    below = places.astype(np.int64)
    low, high = (ordered[bounds[:-1, None] + at] for at in (below, np.minimum(below + 1, last)))
    share = places - below
    gap = high - low
    return np.asarray(np.where(share < 0.5, low + gap * share, high - gap * (1 - share)))


def bin_range(values: Ints, rows: Ints, edges: Floats) -> tuple[Ints, Ints]:
    """How many of its row's edges lie below each whole value, and how many not above it."""
    offsets, keys = np.arange(len(edges))[:, None] << 32, rows << 32 | values
    below, reached = (
        np.searchsorted((offsets | least.astype(np.int64)).ravel(), keys, "right")
        for least in (np.floor(edges) + 1, np.ceil(edges))
    )
    return below - rows * edges.shape[1], reached - rows * edges.shape[1]


def binned(values: Ints, rows: Ints, edges: Floats, uniform: Floats) -> Ints:
    below, reached = bin_range(values, rows, edges)
    return np.asarray(np.ceil(reached - uniform * (reached - below)), np.int32)


def _mixed(values: Hashes) -> Hashes:
    """SplitMix64, which is one-to-one, so no two of a cell's genes draw the same number."""
    values = values + np.uint64(0x9E3779B97F4A7C15)
    values = (values ^ values >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> 27) * np.uint64(0x94D049BB133111EB)
    return np.asarray(values ^ values >> 31)
