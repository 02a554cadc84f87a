"""Geneformer's rank encoding: a cell becomes its genes, most over-expressed first.

Departures from the authors' tokeniser: columns that name one gene are always summed, a stored
zero never gets a token, and tied genes go in token order where theirs vary with the CPU.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from capsule.arrays import Bools
from capsule.models.dictionaries import Vocabulary

Tokens = NDArray[np.int32]

_CELLS_A_PASS = 32  # keeps the temporaries of one pass in the CPU's cache
_COUNTS_A_CELL = np.float32(10_000)


class Tokeniser:
    """Tokenises matrices whose columns are `genes`, as Ensembl ids or symbols."""

    def __init__(self, vocabulary: Vocabulary, context: int, genes: Sequence[str]) -> None:
        tokens, size = vocabulary.tokens, len(vocabulary.tokens)
        self.column_tokens = np.array(
            [tokens.get(vocabulary.aliases.get(gene.upper(), ""), -1) for gene in genes], np.int32
        )
        self.known: Bools = self.column_tokens >= 0
        columns = np.flatnonzero(self.known).astype(np.int32)
        self._to_tokens = csr_array(
            (np.ones(len(columns), np.float32), (columns, self.column_tokens[columns])),
            shape=(len(genes), size),
        )
        self._inverse_medians = np.ones(size)
        for gene, token in tokens.items():
            self._inverse_medians[token] = 1 / vocabulary.medians.get(gene, 1.0)
        self._token_mask = (1 << size.bit_length()) - 1
        self._opening, self._closing = (
            np.array([tokens[name]] if name in tokens else [], np.int32)
            for name in ("<cls>", "<eos>")
        )
        self._room = context - len(self._opening) - len(self._closing)

    def __call__(self, counts: csr_array) -> list[Tokens]:
        """One token sequence a row. A row with no known gene gives an empty one."""
        return [
            cell
            for start in range(0, counts.shape[0], _CELLS_A_PASS)
            for cell in self._rank(counts[start : start + _CELLS_A_PASS])
        ]

    def _rank(self, counts: csr_array) -> list[Tokens]:
        counts = counts.astype(np.float32, copy=False)
        totals = np.maximum(counts.sum(axis=1), 1)
        # One product drops unknown genes and stored zeros, and sums a gene's columns.
        known = counts @ self._to_tokens
        # The authors' order of operations, so that near-ties round as theirs do.
        scaled = known.data * np.repeat(1 / totals, np.diff(known.indptr)) * _COUNTS_A_CELL
        scores = scaled * self._inverse_medians.take(known.indices)
        # Positive floats order as their bits do. With the token in the lowest bits, a plain
        # sort (several times faster than an argsort) ranks the genes and settles ties.
        keys = ~(scores.view(np.int64) | self._token_mask) | known.indices
        cells = []
        for row in np.split(keys, known.indptr[1:-1]):
            row.sort()
            genes = (row[: self._room] & self._token_mask).astype(np.int32)
            cells.append(
                np.concatenate((self._opening, genes, self._closing)) if len(row) else genes
            )
        return cells
