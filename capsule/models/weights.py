"""An encoder's weights, and the checks that any checkpoint's tensors must pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from capsule.errors import InputError, UnavailableError, listed
from capsule.files import refuse_lfs_pointer, sha256_of, written_whole

Shapes = dict[str, tuple[int, ...]]
WEIGHTS_FILE = "model.safetensors"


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
    added: Tensor  # to each token: the row of its value if it has one, or else of its position
    input_norm: Affine | None
    layers: list[LayerWeights]


def untrained_id(seed: int) -> str:
    return f"untrained, seed {seed}"


def weights_file_id(path: Path, repository: str) -> str:
    if not path.is_file():
        raise UnavailableError(
            f"{path} is missing. To stage it, copy it there from the Hub repository {repository}, "
            "or name a preset so that capsule downloads it."
        )
    refuse_lfs_pointer(path)
    return f"sha256:{sha256_of(path)}"


def read_safetensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise InputError(
            f"{path} is not a whole safetensors file ({error}). Download it again."
        ) from error


def write_tensors(
    path: Path, tensors: Mapping[str, Tensor], notes: dict[str, str] | None = None
) -> None:
    try:
        with written_whole(path) as scratch:
            save_file({name: one.contiguous() for name, one in tensors.items()}, scratch, notes)
    except SafetensorError as error:
        raise InputError(
            f"{path} could not be written ({error}). Make room, or point CAPSULE_CACHE at a larger "
            "disk, and run again."
        ) from error


def checked(
    stored: Mapping[str, Tensor], expected: Shapes, unused: tuple[str, ...], path: Path, config: str
) -> dict[str, Tensor]:
    """In float32. Refuses any tensor that is missing, extra, misshapen or not finite."""

    def refuse(cause: str) -> InputError:
        return InputError(f"{path} {cause}. Download it again, with its own {config}.")

    found = {name: tensor for name, tensor in stored.items() if not name.startswith(unused)}
    if missing := sorted(expected.keys() - found.keys()):
        raise refuse(f"lacks the tensor {listed(missing, 3)}")
    if extra := sorted(found.keys() - expected.keys()):
        raise refuse(f"holds {listed(extra, 3)}, for which the architecture has no place")
    for name, shape in expected.items():
        if tuple(found[name].shape) != shape:
            raise refuse(f"gives '{name}' the shape {tuple(found[name].shape)}, not {shape}")
        if not found[name].is_floating_point() or not found[name].float().sum().isfinite():
            raise refuse(f"has values in '{name}' that are not finite floating-point numbers")
    return {name: tensor.float() for name, tensor in found.items()}
