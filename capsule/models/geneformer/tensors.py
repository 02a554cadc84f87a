"""Geneformer's tensors: their shapes, reading them, and the encoder's weights from them."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from capsule.models.architecture import Architecture
from capsule.models.weights import Affine, LayerWeights, Shapes, Weights, checked, read_safetensors

# Heads and buffers that published checkpoints carry and embedding never uses.
_UNUSED = ("cls.", "bert.pooler.", "bert.embeddings.position_ids")
_BERT_INITIAL_SPREAD = 0.02


def bert_shapes(sizes: Architecture) -> Shapes:
    """The name and shape of every tensor that the encoder needs."""
    width, inner = sizes.width, sizes.inner_width
    modules: Shapes = {"bert.embeddings.LayerNorm": (width,)}
    for index in range(sizes.layers):
        layer = f"bert.encoder.layer.{index}"
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            modules[f"{layer}.attention.{name}"] = (width, width)
        modules[f"{layer}.attention.output.LayerNorm"] = (width,)
        modules[f"{layer}.intermediate.dense"] = (inner, width)
        modules[f"{layer}.output.dense"] = (width, inner)
        modules[f"{layer}.output.LayerNorm"] = (width,)
    return {
        "bert.embeddings.word_embeddings.weight": (sizes.vocabulary, width),
        "bert.embeddings.position_embeddings.weight": (sizes.positions, width),
        "bert.embeddings.token_type_embeddings.weight": (sizes.token_types, width),
        **{f"{name}.weight": shape for name, shape in modules.items()},
        **{f"{name}.bias": shape[:1] for name, shape in modules.items()},
    }


def read_tensors(path: Path, sizes: Architecture) -> dict[str, Tensor]:
    return checked(read_safetensors(path), bert_shapes(sizes), _UNUSED, path, "config.json")


def untrained_tensors(sizes: Architecture, seed: int) -> dict[str, Tensor]:
    """BERT's own initialisation, drawn with NumPy so that every device gets the same network."""
    random = np.random.default_rng(seed)

    def draw(name: str, shape: tuple[int, ...]) -> Tensor:
        if len(shape) == 1:
            return torch.zeros(shape) if name.endswith(".bias") else torch.ones(shape)
        return torch.from_numpy(random.standard_normal(shape, np.float32)).mul_(
            _BERT_INITIAL_SPREAD
        )

    return {name: draw(name, shape) for name, shape in bert_shapes(sizes).items()}


def from_bert(tensors: Mapping[str, Tensor], sizes: Architecture) -> Weights:
    def module(name: str) -> Affine:
        return Affine(tensors[f"bert.{name}.weight"], tensors[f"bert.{name}.bias"])

    def table(name: str) -> Tensor:
        return tensors[f"bert.embeddings.{name}_embeddings.weight"]

    def layer(prefix: str) -> LayerWeights:
        parts = [module(f"{prefix}.attention.self.{name}") for name in ("query", "key", "value")]
        return LayerWeights(
            query_key_value=Affine(*(torch.cat(same) for same in zip(*parts, strict=True))),
            attention_out=module(f"{prefix}.attention.output.dense"),
            attention_norm=module(f"{prefix}.attention.output.LayerNorm"),
            expand=module(f"{prefix}.intermediate.dense"),
            contract=module(f"{prefix}.output.dense"),
            output_norm=module(f"{prefix}.output.LayerNorm"),
        )

    return Weights(
        tokens=table("word"),
        added=table("position") + table("token_type")[0],
        input_norm=module("embeddings.LayerNorm"),
        layers=[layer(f"encoder.layer.{index}") for index in range(sizes.layers)],
    )
