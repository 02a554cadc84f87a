"""Geneformer's rank encoding: a cell becomes its genes, most over-expressed first.

Departures from the authors' tokeniser: columns that name one gene are always summed, a stored
zero never gets a token, and tied genes go in token order where theirs vary with the CPU.
"""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from capsule.models.geneformer.dictionaries import Vocabulary
from capsule.models.interface import Tokeniser, Tokens

_COUNTS_A_CELL = np.float32(10_000)


class RankTokeniser(Tokeniser):
    """Tokenises matrices whose columns are `genes`, as Ensembl ids or symbols."""

    def __init__(self, vocabulary: Vocabulary, context: int, genes: Sequence[str]) -> None:
        tokens, size = vocabulary.tokens, len(vocabulary.tokens)
        super().__init__(
            [tokens.get(vocabulary.aliases.get(g.upper(), ""), -1) for g in genes], size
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

    def some(self, counts: csr_array) -> list[Tokens]:
        totals = np.maximum(counts.sum(axis=1), 1)
        known = counts @ self.to_tokens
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
