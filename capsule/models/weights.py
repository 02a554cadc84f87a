"""An encoder's weights: read strictly from a BERT checkpoint, or drawn from a seed."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from capsule.errors import InputError, listed
from capsule.models.architecture import Architecture

# Heads and buffers that published checkpoints carry and embedding never uses.
_UNUSED = ("cls.", "bert.pooler.", "bert.embeddings.position_ids")
_BERT_INITIAL_SPREAD = 0.02


class Affine(NamedTuple):
    weight: Tensor  # (out, in) for a linear map, (width,) for a norm
    bias: Tensor


@dataclass(frozen=True)
class LayerWeights:
    query_key_value: Affine
    attention_out: Affine
    attention_norm: Affine
    expand: Affine
    contract: Affine
    output_norm: Affine


@dataclass(frozen=True)
class Weights:
    tokens: Tensor  # (vocabulary, width)
    positions: Tensor  # (positions, width), with the one token type added in
    input_norm: Affine
    layers: list[LayerWeights]


def bert_shapes(sizes: Architecture) -> dict[str, tuple[int, ...]]:
    """The name and shape of every tensor that the encoder needs."""
    width, inner = sizes.width, sizes.inner_width
    modules: dict[str, tuple[int, ...]] = {"bert.embeddings.LayerNorm": (width,)}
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
    """Load a checkpoint, refusing any tensor that is missing, extra, misshapen or not finite."""

    def refuse(cause: str) -> InputError:
        return InputError(f"{path} {cause}. Download it again, with its own config.json.")

    try:
        found = {name: t for name, t in load_file(path).items() if not name.startswith(_UNUSED)}
    except SafetensorError as error:
        raise refuse(f"is not a whole safetensors file ({error})") from error
    expected = bert_shapes(sizes)
    if missing := sorted(expected.keys() - found.keys()):
        raise refuse(f"lacks the tensor {listed(missing, 3)}")
    if extra := sorted(found.keys() - expected.keys()):
        raise refuse(f"holds {listed(extra, 3)}, for which config.json has no place")
    for name, shape in expected.items():
        if tuple(found[name].shape) != shape:
            raise refuse(f"gives '{name}' the shape {tuple(found[name].shape)}, not {shape}")
        if not found[name].is_floating_point() or not found[name].float().sum().isfinite():
            raise refuse(f"has values in '{name}' that are not finite floating-point numbers")
    return {name: tensor.float() for name, tensor in found.items()}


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
        positions=table("position") + table("token_type")[0],
        input_norm=module("embeddings.LayerNorm"),
        layers=[layer(f"encoder.layer.{index}") for index in range(sizes.layers)],
    )
