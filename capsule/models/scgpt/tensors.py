"""scGPT's tensors: their shapes, reading them, and the encoder's weights from them."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from capsule.errors import InputError
from capsule.models.architecture import Architecture
from capsule.models.scgpt.tokeniser import CLS_VALUE
from capsule.models.weights import (
    WEIGHTS_FILE,
    Affine,
    LayerWeights,
    Shapes,
    Weights,
    checked,
    read_safetensors,
)

# Heads that published checkpoints carry and embedding never uses.
_UNUSED = ("decoder.", "mvc_decoder.", "cls_decoder.", "flag_encoder.")
_TABLE, _TABLE_BOUND = "encoder.embedding.weight", 0.1
_LAYER = ("self_attn.Wqkv", "self_attn.out_proj", "norm1", "linear1", "linear2", "norm2")


def shapes_of(sizes: Architecture) -> Shapes:
    width, inner = sizes.width, sizes.inner_width
    modules: Shapes = {
        "encoder.enc_norm": (width,),
        "value_encoder.linear1": (width, 1),
        "value_encoder.linear2": (width, width),
        "value_encoder.norm": (width,),
    }
    layer = (3 * width, width), (width, width), (width,), (inner, width), (width, inner), (width,)
    for index in range(sizes.layers):
        names = (f"transformer_encoder.layers.{index}.{name}" for name in _LAYER)
        modules |= dict(zip(names, layer, strict=True))
    return {
        _TABLE: (sizes.vocabulary, width),
        **{f"{name}.weight": shape for name, shape in modules.items()},
        **{f"{name}.bias": shape[:1] for name, shape in modules.items()},
    }


def read_tensors(path: Path, sizes: Architecture) -> dict[str, Tensor]:
    stored = read_safetensors(path) if path.name == WEIGHTS_FILE else _read_pickled(path)
    # Without flash-attn, the same attention is saved under torch's own names.
    found = {name.replace("in_proj_", "Wqkv."): t for name, t in stored.items()}
    return checked(found, shapes_of(sizes), _UNUSED, path, "args.json and vocab.json")


def _read_pickled(path: Path) -> dict[str, Tensor]:
    """Through torch's restricted unpickler, which builds tensors and plain containers alone."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged archive or pickle can raise nearly anything
        raise InputError(
            f"{path} is not a whole file of plain tensors ({type(error).__name__}), so none of it "
            "was loaded or run. Download it again."
        ) from error
    if not (
        isinstance(stored, dict)
        and all(isinstance(name, str) and isinstance(t, Tensor) for name, t in stored.items())
    ):
        raise InputError(f"{path} is not a state dict. Save the model's state_dict() alone.")
    return stored


def untrained_tensors(sizes: Architecture, seed: int) -> dict[str, Tensor]:
    """torch's default initialisation. With BERT's zero biases, the norm would erase every bin."""
    random, shapes = np.random.default_rng(seed), shapes_of(sizes)

    def draw(name: str, shape: tuple[int, ...]) -> Tensor:
        weight = shapes[f"{name.rpartition('.')[0]}.weight"]
        if len(weight) == 1:
            return torch.zeros(shape) if name.endswith(".bias") else torch.ones(shape)
        bound = _TABLE_BOUND if name == _TABLE else 1 / math.sqrt(weight[1])
        return torch.from_numpy(random.random(shape, np.float32)).sub_(0.5).mul_(2 * bound)

    return {name: draw(name, shape) for name, shape in shapes.items()}


def weights_of(tensors: Mapping[str, Tensor], sizes: Architecture, bins: int) -> Weights:
    """The value encoder only ever sees a bin or `<cls>`'s value, so it becomes a small table."""

    def module(name: str) -> Affine:
        return Affine(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def normalised(rows: Tensor, name: str) -> Tensor:
        return functional.layer_norm(rows, (sizes.width,), *module(name), sizes.norm_eps)

    values = torch.arange(CLS_VALUE, bins, dtype=torch.float32, device=tensors[_TABLE].device)[
        :, None
    ]
    hidden = functional.linear(values, *module("value_encoder.linear1")).relu()
    encoded = functional.linear(hidden, *module("value_encoder.linear2"))
    return Weights(
        tokens=normalised(tensors[_TABLE], "encoder.enc_norm"),
        added=normalised(encoded, "value_encoder.norm").roll(CLS_VALUE, 0),  # so row -2 is its own
        input_norm=None,
        layers=[
            LayerWeights(*(module(f"transformer_encoder.layers.{index}.{name}") for name in _LAYER))
            for index in range(sizes.layers)
        ],
    )
