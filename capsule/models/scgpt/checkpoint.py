"""An scGPT checkpoint: a folder with `args.json`, `vocab.json` and its weights."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from capsule.genes import Genes, simulated_gene_ids
from capsule.models.architecture import Architecture
from capsule.models.scgpt.settings import (
    SPECIAL,
    Settings,
    find_symbols,
    read_settings,
    scgpt_architecture,
    write_settings,
)
from capsule.models.scgpt.tensors import read_tensors, untrained_tensors, weights_of
from capsule.models.scgpt.tokeniser import BinningTokeniser, tokens_of
from capsule.models.weights import WEIGHTS_FILE, Weights, untrained_id, weights_file_id

_TOY_GENES = 4_000


@dataclass(frozen=True)
class ScGpt:
    family: ClassVar[str] = "scGPT"
    has_cls: ClassVar[bool] = True
    gene_rows: ClassVar[slice] = slice(1, None)

    settings: Settings
    tensors: Callable[[], dict[str, Tensor]]
    weights_id: str
    seed: int
    symbol_of: dict[str, str] = field(default_factory=dict)

    @property
    def architecture(self) -> Architecture:
        return self.settings.architecture

    @property
    def dictionaries(self) -> dict[str, object]:
        return {"tokens": self.settings.tokens, "bins": self.settings.bins, "ids": self.symbol_of}

    def weights_of(self, tensors: Mapping[str, Tensor]) -> Weights:
        return weights_of(tensors, self.architecture, self.settings.bins)

    def describe_in(self, folder: Path) -> None:
        write_settings(folder, self.settings, self.symbol_of)

    def tokeniser(self, genes: Genes) -> BinningTokeniser:
        tokens, context = self.settings.tokens, self.architecture.positions
        columns = tokens_of(genes, tokens, self.symbol_of)
        return BinningTokeniser(columns, tokens, context, self.settings.bins, self.seed)


def open_folder(folder: Path, *, trained: bool, seed: int) -> ScGpt:
    settings = read_settings(folder)
    symbols = find_symbols(folder, settings.tokens)
    if not trained:
        return untrained(settings, seed, symbols)
    path = folder / (WEIGHTS_FILE if (folder / WEIGHTS_FILE).is_file() else "best_model.pt")
    weights_id = weights_file_id(path, "wanglab/scGPT-human")
    tensors = read_tensors(path, settings.architecture)
    return ScGpt(settings, lambda: tensors, weights_id, seed, symbols)


def untrained(settings: Settings, seed: int, symbols: dict[str, str] | None = None) -> ScGpt:
    def tensors() -> dict[str, Tensor]:
        return untrained_tensors(settings.architecture, seed)

    return ScGpt(settings, tensors, untrained_id(seed), seed, symbols or {})


def toy(seed: int) -> ScGpt:
    sizes = scgpt_architecture(
        layers=2, heads=2, width=64, inner_width=64, positions=256, vocabulary=_TOY_GENES + 3
    )
    return untrained(simulated_settings(sizes), seed)


def simulated_settings(sizes: Architecture) -> Settings:
    names = [*simulated_gene_ids(sizes.vocabulary - len(SPECIAL)), *SPECIAL]
    return Settings(sizes, 51, {name: token for token, name in enumerate(names)})
