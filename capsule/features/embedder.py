"""From counts to cell embeddings, through the cache."""

import re
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy.sparse import csr_array

from capsule.arrays import Floats
from capsule.cohorts.counts import Counts
from capsule.errors import InputError, listed
from capsule.features.cache import EmbeddingCache, Keys, keys_of
from capsule.genes import Genes
from capsule.models.interface import CellModel, Tokens
from capsule.models.scgpt.settings import GENE_NAMES
from capsule.progress import Advance

CELLS_A_TASK = 16_384  # a GPU waits only for the first block of each
_FEWEST_KNOWN = 0.1  # of the file's genes or the vocabulary's, whichever are fewer
_MOUSE_SYMBOL = re.compile(r"[A-Z][a-z]")
_SAVE_EVERY_SECONDS = 10
_IDS_FOR_SCGPT = f" For ids alone, a folder of scGPT needs {GENE_NAMES} inside or beside it."


class Embedder:
    """One model on one file's genes."""

    def __init__(self, model: CellModel, genes: Genes, cache: EmbeddingCache) -> None:
        self.model, self._cache = model, cache
        self.tokeniser = model.tokeniser(genes)
        self.known = self.tokeniser.known
        tokens = self.tokeniser.column_tokens[self.known]
        self.merged = len(tokens) - len(np.unique(tokens))
        self.embedded = 0

    def check_coverage(self, model: str, counts: Counts) -> None:
        names = np.array(counts.genes.names, dtype=object)
        matched = names[self.known]
        # Many mouse symbols are human ones in another case, and would match unnoticed.
        mouse = [name for name in matched if _MOUSE_SYMBOL.match(name)]
        if len(mouse) > len(matched) / 2:
            raise InputError(
                f"{counts.source.name}: genes such as {listed(mouse[:3])} look like mouse symbols, "
                f"and the vocabulary of {model} is human. Map them to human orthologues, or write "
                "human symbols in capitals."
            )
        possible = min(len(names), self.model.about.vocabulary)
        if len(matched) < _FEWEST_KNOWN * possible:
            lookup = _IDS_FOR_SCGPT * (self.model.about.family == "scGPT")
            raise InputError(
                f"{counts.source.name}: only {len(matched):,} of {len(names):,} genes "
                f"({self.known.mean():.1%}) are in the vocabulary of {model}. Unmatched names "
                f"include {listed(names[~self.known][:3])}. Set 'genes' to a column of var that "
                f"holds human Ensembl ids or symbols.{lookup}"
            )

    def uncached(self, counts: csr_array) -> list[Tokens]:
        """The tokens of the cells that would have to be embedded."""
        cells = self.tokeniser(counts)
        return [
            cell
            for cell, had in zip(cells, self._cache.has(keys_of(cells)), strict=True)
            if not had
        ]

    def __call__(self, blocks: Iterable[csr_array], advance: Advance) -> Iterator[Floats]:
        """(cells, width) for each block of cells that have a known gene. Reports progress in cells.

        The next block is read and tokenised while the device works on this one.
        """
        tokenised = ((cells, keys_of(cells)) for cells in map(self.tokeniser, blocks))
        with ThreadPoolExecutor(1) as helper:
            coming = helper.submit(next, tokenised, None)
            while block := coming.result():
                coming = helper.submit(next, tokenised, None)
                yield self._embed(*block, advance)

    def _embed(self, cells: list[Tokens], every_key: Keys, advance: Advance) -> Floats:
        keys, first, copies = np.unique(every_key, return_index=True, return_inverse=True)
        vectors = np.empty((len(keys), self.model.about.width), np.float32)
        cached = self._cache.fill(keys, vectors)
        missing = np.flatnonzero(~cached)
        reused = int(cached[copies].sum())
        self.embedded += len(cells) - reused
        advance(reused)
        if not len(missing):
            return vectors[copies]

        pending = [cells[index] for index in first[missing]]
        costs = np.array([self.model.cost(cell) for cell in pending])
        shares = costs / costs.sum() * (len(cells) - reused)  # long cells take longer
        unsaved: list[int] = []
        saved_at = time.monotonic()
        try:
            for group, result in self.model.encode(pending):
                if not np.isfinite(result).all():
                    raise InputError(
                        "The model gave embeddings that are not finite. Check its weights."
                    )
                vectors[missing[group]] = result
                unsaved.extend(missing[group])
                advance(shares[group].sum())
                if time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                    saving, unsaved, saved_at = unsaved, [], time.monotonic()
                    self._cache.add(keys[saving], vectors[saving])
        finally:  # an interrupted run keeps what it finished
            if unsaved:
                self._cache.add(keys[unsaved], vectors[unsaved])
        return vectors[copies]
