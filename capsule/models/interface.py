"""What the rest of capsule knows of a model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from capsule.arrays import Bools, Floats
from capsule.choices import Layer, Pooling
from capsule.genes import Genes
from capsule.models.training.record import TrainingRecord

# All of a cell that a model sees, and so its key in the cache: (length,) tokens, or (length, 2)
# tokens with a value each.
Tokens = NDArray[np.int32]
Encoded = Iterator[tuple[list[int], Floats]]  # a batch at a time: indices, and those cells' vectors


def in_order(encoded: Encoded) -> Floats:
    groups, vectors = zip(*encoded, strict=True)
    return np.asarray(np.concatenate(vectors)[np.argsort(np.concatenate(groups))])


class Tokeniser:
    """For matrices over one list of genes. `column_tokens` is -1 where the model lacks a gene."""

    cells_a_pass = 32  # keeps the temporaries of one pass in the CPU's cache

    def __init__(self, column_tokens: Sequence[int], vocabulary: int) -> None:
        self.column_tokens = np.array(column_tokens, np.int32)
        self.known: Bools = self.column_tokens >= 0
        columns = np.flatnonzero(self.known).astype(np.int32)
        # A product with this drops unknown genes and stored zeros, and sums a gene's columns.
        self.to_tokens = csr_array(
            (np.ones(len(columns), np.float32), (columns, self.column_tokens[columns])),
            shape=(len(self.known), vocabulary),
        )

    def __call__(self, counts: csr_array) -> list[Tokens]:
        """One sequence a row. A row with no known gene gives an empty one."""
        starts = range(0, counts.shape[0], self.cells_a_pass)
        parts = (counts[start : start + self.cells_a_pass] for start in starts)
        return [cell for part in parts for cell in self.some(part.astype(np.float32, copy=False))]

    def some(self, counts: csr_array) -> list[Tokens]:
        """By default, each known gene in token order, with its count."""
        known = (counts @ self.to_tokens).sorted_indices()
        pairs = np.c_[known.indices, known.data.clip(max=2**30)].astype(np.int32)
        return np.split(pairs, known.indptr[1:-1])


@dataclass(frozen=True)
class About:
    """For the report and the manifest. None where the model is not capsule's own encoder."""

    family: str
    weights_id: str
    width: int
    vocabulary: int
    vocabulary_sha256: str
    device: str
    precision: str
    layers: int | None = None
    layer: Layer | None = None
    pooling: Pooling | None = None
    tuned: TrainingRecord | None = None


class CellModel(Protocol):
    @property
    def about(self) -> About: ...

    @property
    def fingerprint(self) -> str:
        """Identifies the function from tokens to vectors."""

    def tokeniser(self, genes: Genes) -> Tokeniser: ...

    def cost(self, cell: Tokens) -> int:
        """Proportional to the time that a cell takes."""

    def encode(self, cells: Sequence[Tokens]) -> Encoded: ...
