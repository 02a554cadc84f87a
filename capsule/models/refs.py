"""What a model reference points to. Needs neither torch nor a network."""

from collections.abc import Sequence
from pathlib import Path

from capsule.errors import InputError, UnavailableError
from capsule.locations import expanded
from capsule.models.hub import PRESETS

TOY = "geneformer-toy"


def is_preset(name: str) -> bool:
    return name in (*PRESETS, TOY)


def locate(name: str, search: Sequence[Path]) -> Path:
    """The checkpoint folder `name`, under the first of `search` that has it."""
    for base in search:
        folder = expanded(base, name)
        if (folder / "config.json").is_file():
            return folder
        if folder.exists():
            raise InputError(
                f"{folder} holds no config.json. Name the checkpoint's own folder, such as "
                "Geneformer/Geneformer-V2-104M."
            )
    presets = ", ".join(PRESETS)
    if "/" not in name:
        raise InputError(f"The model '{name}' is neither a folder nor one of: {presets}.")
    raise UnavailableError(
        f"The checkpoint folder {name} does not exist. To stage it, copy the checkpoint there in "
        f"its published layout, or name one of: {presets}."
    )
