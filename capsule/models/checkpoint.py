"""From a model reference to a vocabulary, sizes and weights."""

import hashlib
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import Tensor

from capsule.choices import UNTRAINED
from capsule.errors import InputError, UnavailableError
from capsule.files import sha256_of
from capsule.genes import simulated_gene_ids
from capsule.models.architecture import Architecture, read_architecture
from capsule.models.dictionaries import Vocabulary, find_vocabulary, refuse_lfs_pointer
from capsule.models.hub import PRESETS, fetch_preset
from capsule.models.refs import TOY, locate
from capsule.models.weights import read_tensors, untrained_tensors

_TOY_SIZES = Architecture(3, 4, 96, 192, 384, 4004)


@dataclass(frozen=True)
class Checkpoint:
    architecture: Architecture
    vocabulary: Vocabulary
    tensors: Callable[[], dict[str, Tensor]]  # deferred, since a full cache needs none
    weights_id: str  # the file's SHA-256, or the seed of untrained weights

    @property
    def vocabulary_sha256(self) -> str:
        content = json.dumps(vars(self.vocabulary), sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def identity(self) -> dict[str, object]:
        return {**asdict(self.architecture), "weights": self.weights_id}


def open_checkpoint(ref: str, *, seed: int, search: Sequence[Path] = (Path(),)) -> Checkpoint:
    """Open a preset, or a folder relative to one of `search`. `seed` draws untrained weights."""
    name = ref.removeprefix(UNTRAINED)
    trained = name == ref
    if name == TOY:
        if trained:
            raise InputError(f"{TOY} was never trained. Name it as '{UNTRAINED}{TOY}'.")
        return untrained(_TOY_SIZES, simulated_vocabulary(_TOY_SIZES.vocabulary), seed)

    folder = fetch_preset(name, with_weights=trained) if name in PRESETS else locate(name, search)
    sizes = read_architecture(folder / "config.json")
    vocabulary = find_vocabulary(folder, sizes.vocabulary)
    if not trained:
        return untrained(sizes, vocabulary, seed)
    path = folder / "model.safetensors"
    if not path.is_file():
        raise UnavailableError(
            f"{path} is missing. To stage it, copy it there from the Hub repository "
            "ctheodoris/Geneformer, or name a preset so that capsule downloads it."
        )
    refuse_lfs_pointer(path)
    tensors = read_tensors(path, sizes)
    return Checkpoint(sizes, vocabulary, lambda: tensors, f"sha256:{sha256_of(path)}")


def untrained(sizes: Architecture, vocabulary: Vocabulary, seed: int) -> Checkpoint:
    return Checkpoint(
        sizes, vocabulary, lambda: untrained_tensors(sizes, seed), f"untrained, seed {seed}"
    )


def simulated_vocabulary(size: int) -> Vocabulary:
    """A V2-style vocabulary over the simulator's genes, all with the same median."""
    special = ["<pad>", "<mask>", "<cls>", "<eos>"]
    genes = simulated_gene_ids(size - len(special))
    return Vocabulary(
        tokens={name: token for token, name in enumerate(special + genes)},
        medians=dict.fromkeys(genes, 1.0),
        aliases={gene: gene for gene in genes},
    )
