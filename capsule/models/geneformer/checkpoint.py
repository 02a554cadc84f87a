"""A Geneformer checkpoint: `config.json`, `model.safetensors`, and the dictionaries beside them."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from capsule.genes import Genes, simulated_gene_ids
from capsule.models.architecture import Architecture
from capsule.models.geneformer.config import as_bert_config, read_architecture
from capsule.models.geneformer.dictionaries import (
    Vocabulary,
    find_vocabulary,
    published_paths,
    write_dictionary,
)
from capsule.models.geneformer.tensors import from_bert, read_tensors, untrained_tensors
from capsule.models.geneformer.tokeniser import RankTokeniser
from capsule.models.weights import WEIGHTS_FILE, Weights, untrained_id, weights_file_id

_TOY_SIZES = Architecture(3, 4, 96, 192, 384, 4004)


@dataclass(frozen=True)
class Geneformer:
    family: ClassVar[str] = "Geneformer"

    architecture: Architecture
    vocabulary: Vocabulary
    tensors: Callable[[], dict[str, Tensor]]  # deferred, since a full cache needs none
    weights_id: str

    @property
    def has_cls(self) -> bool:
        return "<cls>" in self.vocabulary.tokens

    @property
    def gene_rows(self) -> slice:
        return slice(1, -1) if self.has_cls else slice(None)

    @property
    def dictionaries(self) -> dict[str, object]:
        return vars(self.vocabulary)

    def weights_of(self, tensors: Mapping[str, Tensor]) -> Weights:
        return from_bert(tensors, self.architecture)

    def describe_in(self, folder: Path) -> None:
        (folder / "config.json").write_text(json.dumps(as_bert_config(self.architecture)))
        for path, content in zip(published_paths("V2"), self.dictionaries.values(), strict=True):
            write_dictionary(folder / path, content)

    def tokeniser(self, genes: Genes) -> RankTokeniser:
        return RankTokeniser(self.vocabulary, self.architecture.positions, genes.names)


def open_folder(folder: Path, *, trained: bool, seed: int) -> Geneformer:
    sizes = read_architecture(folder / "config.json")
    vocabulary = find_vocabulary(folder, sizes.vocabulary)
    if not trained:
        return untrained(sizes, vocabulary, seed)
    weights_id = weights_file_id(path := folder / WEIGHTS_FILE, "ctheodoris/Geneformer")
    tensors = read_tensors(path, sizes)
    return Geneformer(sizes, vocabulary, lambda: tensors, weights_id)


def untrained(sizes: Architecture, vocabulary: Vocabulary, seed: int) -> Geneformer:
    return Geneformer(sizes, vocabulary, lambda: untrained_tensors(sizes, seed), untrained_id(seed))


def toy(seed: int) -> Geneformer:
    return untrained(_TOY_SIZES, simulated_vocabulary(_TOY_SIZES.vocabulary), seed)


def simulated_vocabulary(size: int) -> Vocabulary:
    """A V2-style vocabulary over the simulator's genes, all with the same median."""
    special = ["<pad>", "<mask>", "<cls>", "<eos>"]
    genes = simulated_gene_ids(size - len(special))
    return Vocabulary(
        tokens={name: token for token, name in enumerate(special + genes)},
        medians=dict.fromkeys(genes, 1.0),
        aliases={gene: gene for gene in genes},
    )
