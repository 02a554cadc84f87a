"""Choosing a device, a precision and the kernels for them, by capability."""

import re

import torch

from capsule.choices import Precision
from capsule.errors import InputError
from capsule.models.kernels.cuda import CudaKernels
from capsule.models.kernels.onednn import OneDnnKernels, onednn_is_usable
from capsule.models.kernels.plain import PlainKernels


def gpu_count() -> int:
    return torch.cuda.device_count()


def choose_device(name: str) -> torch.device:
    present = [f"cuda:{index}" for index in range(gpu_count())]
    present += ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    wanted = present[0] if name == "auto" else re.sub("^cuda$", "cuda:0", name)
    if wanted not in present:
        raise InputError(
            f"The device '{name}' is not available to torch {torch.__version__}. "
            f"Choose from: auto, {', '.join(present)}."
        )
    return torch.device(wanted)


def bfloat16_is_native(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def choose_kernels(device: torch.device, precision: Precision) -> PlainKernels:
    native = bfloat16_is_native(device)
    reduced = precision == "bfloat16" or (precision == "auto" and native)
    dtype = torch.bfloat16 if reduced else torch.float32
    if device.type == "cuda" and reduced and native:
        return CudaKernels(device, dtype)
    if device.type == "cpu" and onednn_is_usable() and (native or not reduced):
        return OneDnnKernels(device, dtype)
    return PlainKernels(device, dtype)
