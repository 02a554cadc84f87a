"""A checkpoint with its embedding settings, on a device."""

import copy
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Protocol, get_args

import torch
from torch import Tensor

from capsule.arrays import Floats
from capsule.choices import Layer, Pooling, Precision
from capsule.errors import InputError, listed
from capsule.genes import Genes
from capsule.models.architecture import Architecture
from capsule.models.batch import Batch
from capsule.models.devices import choose_device, choose_kernels
from capsule.models.encoder import Encoder
from capsule.models.interface import About, Encoded, Tokeniser, Tokens
from capsule.models.kernels.plain import PlainKernels
from capsule.models.scheduling import encode, on_cores
from capsule.models.training.record import TrainingRecord
from capsule.models.weights import Weights

# Raise this when the arithmetic changes, so that old and new vectors never mix in a cohort.
_ENCODER_VERSION = 1
_NARROWEST_SHARED = 256


class Checkpoint(Protocol):
    """What a family of models must give to run on the one encoder."""

    @property
    def family(self) -> str: ...
    @property
    def architecture(self) -> Architecture: ...
    @property
    def weights_id(self) -> str: ...  # the file's SHA-256, or the seed of untrained weights
    @property
    def has_cls(self) -> bool: ...
    @property
    def gene_rows(self) -> slice: ...  # of a cell's tokens
    @property
    def dictionaries(self) -> dict[str, object]: ...  # all that its tokeniser reads
    @property
    def tensors(self) -> Callable[[], dict[str, Tensor]]: ...  # under their published names

    def weights_of(self, tensors: Mapping[str, Tensor]) -> Weights: ...
    def describe_in(self, folder: Path) -> None: ...  # writes all of its files but the weights
    def tokeniser(self, genes: Genes) -> Tokeniser: ...


class Model:
    def __init__(
        self,
        checkpoint: Checkpoint,
        *,
        layer: Layer = "last",
        pooling: Pooling | None = None,
        precision: Precision = "auto",
        device: str = "auto",
        workers: int | None = None,
        tuned: TrainingRecord | None = None,
    ) -> None:
        for value, kind in ((layer, Layer), (pooling or "cls", Pooling), (precision, Precision)):
            if value not in get_args(kind):
                raise InputError(
                    f"'{value}' is not a choice. Use one of: {listed(get_args(kind))}."
                )
        if pooling == "cls" and not checkpoint.has_cls:
            raise InputError("Geneformer V1 has no <cls> token. Use the pooling 'mean'.")
        if workers is not None and workers < 1:
            raise InputError(f"'workers' must be 1 or more, not {workers}.")
        self.checkpoint, self.layer, self.workers = checkpoint, layer, workers
        self.pooling: Pooling = pooling or ("cls" if checkpoint.has_cls else "mean")
        self.depth, self._tuned = checkpoint.architecture.layers - (layer == "penultimate"), tuned
        self.kernels = choose_kernels(choose_device(device), precision)
        self.precision = str(self.kernels.dtype).removeprefix("torch.")

    @cached_property
    def about(self) -> About:
        sizes, device = self.checkpoint.architecture, self.kernels.device
        dictionaries = json.dumps(self.checkpoint.dictionaries, sort_keys=True)
        card = f" ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else ""
        return About(
            family=self.checkpoint.family,
            weights_id=self.checkpoint.weights_id,
            width=sizes.width,
            vocabulary=sizes.vocabulary,
            vocabulary_sha256=hashlib.sha256(dictionaries.encode()).hexdigest(),
            device=device.type + card,
            precision=self.precision,
            layers=sizes.layers,
            layer=self.layer,
            pooling=self.pooling,
            tuned=self._tuned,
        )

    @property
    def fingerprint(self) -> str:
        network = {**asdict(self.checkpoint.architecture), "weights": self.checkpoint.weights_id}
        settings = [self.layer, self.pooling, self.precision, type(self.kernels).__name__]
        content = json.dumps([_ENCODER_VERSION, network, settings])
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def tokeniser(self, genes: Genes) -> Tokeniser:
        return self.checkpoint.tokeniser(genes)

    def cost(self, cell: Tokens) -> int:
        sizes = self.checkpoint.architecture
        return len(cell) * (2 * sizes.width + sizes.inner_width + len(cell))

    def encode(self, cells: Sequence[Tokens]) -> Encoded:
        return encode(self.encoder, cells, self.workers)

    @property
    def cores_a_product(self) -> int | None:
        """Where cores share each product. A small model's take less time than waking them."""
        return 1 if self.checkpoint.architecture.width < _NARROWEST_SHARED else self.workers

    @torch.inference_mode()
    def attention(self, cell: Tokens) -> Floats:
        """The last layer's, from `<cls>` to each token."""
        with on_cores(self.cores_a_product):
            return self.encoder.attention(Batch([cell], self.kernels.device))[0].cpu().numpy()

    @cached_property
    def encoder(self) -> Encoder:
        return self.encoder_of(self.checkpoint.tensors(), self.kernels)

    def encoder_of(self, tensors: Mapping[str, Tensor], kernels: PlainKernels) -> Encoder:
        return Encoder(
            self.checkpoint.weights_of(tensors),
            self.checkpoint.architecture,
            kernels,
            depth=self.depth,
            averaged=self.checkpoint.gene_rows if self.pooling == "mean" else None,
        )

    def with_checkpoint(self, checkpoint: Checkpoint) -> "Model":
        """Other weights of the same architecture, with these settings."""
        other = copy.copy(self)
        other.checkpoint = checkpoint
        for derived in ("about", "encoder"):
            vars(other).pop(derived, None)
        return other
