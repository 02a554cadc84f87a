"""A checkpoint with its embedding settings, on a device."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from typing import get_args

import torch

from capsule.choices import Layer, Pooling, Precision
from capsule.errors import InputError, listed
from capsule.models.checkpoint import Checkpoint
from capsule.models.devices import choose_device, choose_kernels
from capsule.models.encoder import Encoder
from capsule.models.scheduling import Encoded, encode
from capsule.models.tokeniser import Tokeniser, Tokens
from capsule.models.weights import from_bert

# Raise this when the arithmetic changes, so that old and new vectors never mix in a cohort.
_ENCODER_VERSION = 1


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
    ) -> None:
        for value, kind in ((layer, Layer), (pooling or "cls", Pooling), (precision, Precision)):
            if value not in get_args(kind):
                raise InputError(
                    f"'{value}' is not a choice. Use one of: {listed(get_args(kind))}."
                )
        self._has_cls = "<cls>" in checkpoint.vocabulary.tokens
        if pooling == "cls" and not self._has_cls:
            raise InputError("Geneformer V1 has no <cls> token. Use the pooling 'mean'.")
        if workers is not None and workers < 1:
            raise InputError(f"'workers' must be 1 or more, not {workers}.")
        self.checkpoint, self.layer, self.workers = checkpoint, layer, workers
        self.pooling: Pooling = pooling or ("cls" if self._has_cls else "mean")
        self.kernels = choose_kernels(choose_device(device), precision)
        self.width = checkpoint.architecture.width
        self.precision = str(self.kernels.dtype).removeprefix("torch.")

    @property
    def device_name(self) -> str:
        device = self.kernels.device
        return (
            f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
        )

    @property
    def fingerprint(self) -> str:
        """Identifies the function from tokens to vectors."""
        settings = [self.layer, self.pooling, self.precision, type(self.kernels).__name__]
        content = json.dumps([_ENCODER_VERSION, self.checkpoint.identity, settings])
        return hashlib.sha256(content.encode()).hexdigest()[:32]

    def tokeniser(self, genes: Sequence[str]) -> Tokeniser:
        return Tokeniser(self.checkpoint.vocabulary, self.checkpoint.architecture.positions, genes)

    def cost(self, cell: Tokens) -> int:
        """Proportional to the arithmetic that a cell takes."""
        sizes = self.checkpoint.architecture
        return len(cell) * (2 * sizes.width + sizes.inner_width + len(cell))

    def encode(self, cells: Sequence[Tokens]) -> Encoded:
        return encode(self.encoder, cells, self.workers)

    @cached_property
    def encoder(self) -> Encoder:
        sizes = self.checkpoint.architecture
        gene_rows = slice(1, -1) if self._has_cls else slice(None)
        return Encoder(
            from_bert(self.checkpoint.tensors(), sizes),
            sizes,
            self.kernels,
            depth=sizes.layers - (self.layer == "penultimate"),
            averaged=gene_rows if self.pooling == "mean" else None,
        )
