"""Models from other packages, which name them in the entry-point group `capsule.models`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import EntryPoint
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from capsule.errors import InputError
from capsule.genes import Genes
from capsule.models.interface import About, Encoded, Tokeniser, Tokens

_CELLS_A_CALL = 256


@dataclass(frozen=True)
class Request:
    """What a plugin's entry point is called with."""

    argument: str  # what follows the colon in `name:argument`, or ""
    untrained: bool  # whether random weights are wanted, drawn from `seed`
    seed: int
    device: str  # as the user gave it: auto, cpu, cuda, cuda:N or mps


class Plugin(Protocol):
    """What it returns."""

    genes: Sequence[str]  # Ensembl ids or symbols
    width: int
    weights: str  # must change whenever `embed` would give other vectors

    def embed(self, counts: csr_array) -> ArrayLike:
        """(cells, genes) raw counts to (cells, width). No cell may depend on another."""


class PluginModel:
    def __init__(self, entry: EntryPoint, request: Request) -> None:
        try:
            self._plugin: Plugin = entry.load()(request)
        except ImportError as error:
            raise InputError(
                f"The model {entry.name} ({entry.value}) cannot be loaded: {error}. Install what "
                "it needs beside capsule."
            ) from error
        self._genes = list(self._plugin.genes)
        version = f"{entry.dist.name} {entry.dist.version}" if entry.dist else entry.value
        vocabulary = hashlib.sha256(json.dumps(self._genes).encode()).hexdigest()
        self.about = About(
            family=f"{entry.name} (from {version})",
            weights_id=str(self._plugin.weights),
            width=int(self._plugin.width),
            vocabulary=len(self._genes),
            vocabulary_sha256=vocabulary,
            device=request.device,
            precision="its own precision",
        )
        # With the request, so that even a careless `weights` keeps the untrained control apart.
        self.fingerprint = hashlib.sha256(repr((self.about, request)).encode()).hexdigest()[:32]

    def tokeniser(self, genes: Genes) -> Tokeniser:
        tokens = {gene: token for token, gene in enumerate(self._genes)}
        pairs = zip(genes.names, genes.symbols, strict=True)
        return Tokeniser([tokens.get(n, tokens.get(s, -1)) for n, s in pairs], len(self._genes))

    def cost(self, cell: Tokens) -> int:
        return 1

    def encode(self, cells: Sequence[Tokens]) -> Encoded:
        for start in range(0, len(cells), _CELLS_A_CALL):
            some = cells[start : start + _CELLS_A_CALL]
            genes, counts = np.concatenate(some).T
            parts = counts.astype(np.float32), genes, np.cumsum([0, *map(len, some)])
            found = np.asarray(self._plugin.embed(csr_array(parts, (len(some), len(self._genes)))))
            if found.shape != (len(some), self.about.width):
                raise InputError(
                    f"The model {self.about.family} gave an array of shape {found.shape} for "
                    f"{len(some)} cells. Its embed() must give a row of 'width' values for each."
                )
            yield list(range(start, start + len(some))), found.astype(np.float32)
