"""What a model reference points to. Needs neither torch nor a network."""

from collections.abc import Sequence
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from capsule.choices import TUNED
from capsule.errors import InputError, UnavailableError
from capsule.files import mark_used
from capsule.locations import expanded, tuned_folder
from capsule.models.hub import PRESETS
from capsule.models.training.record import RECORD, TrainingRecord

TOYS = ("geneformer-toy", "scgpt-toy")


def plugins() -> dict[str, EntryPoint]:
    """None may take a built-in name, or a locked plan could come to mean another model."""
    found = entry_points(group="capsule.models")
    return {entry.name: entry for entry in found if entry.name not in (*PRESETS, *TOYS, TUNED[:-1])}


def is_named(name: str) -> bool:
    """Whether it is a preset's, a toy's, a plugin's or a cached model's, and so no path."""
    return name in (*PRESETS, *TOYS) or name.partition(":")[0] in (TUNED[:-1], *plugins())


def is_scgpt(folder: Path) -> bool:
    return (folder / "args.json").is_file()


def training_record(name: str, search: Sequence[Path]) -> TrainingRecord | None:
    """Of a model that capsule fine-tuned."""
    if name in (*PRESETS, *TOYS) or not ((folder := locate(name, search)) / RECORD).is_file():
        return None
    return TrainingRecord.read(folder)


def _in_cache(name: str) -> Path:
    key = name.removeprefix(TUNED)
    if not (key.isalnum() and (tuned_folder() / key).is_dir()):
        raise UnavailableError(
            f"The fine-tuned model {name} is not in {tuned_folder()}. Run the study that trains "
            "it, or copy its folder there. 'capsule cache' lists those that are."
        )
    mark_used(tuned_folder() / key)
    return tuned_folder() / key


def locate(name: str, search: Sequence[Path]) -> Path:
    """The checkpoint folder `name`, under the first of `search` that has it."""
    if name.startswith(TUNED):
        return _in_cache(name)
    for base in search:
        folder = expanded(base, name)
        if (folder / "config.json").is_file() or is_scgpt(folder):
            return folder
        if folder.exists():
            raise InputError(
                f"{folder} holds neither Geneformer's config.json nor scGPT's args.json. Name the "
                "checkpoint's own folder, such as Geneformer/Geneformer-V2-104M."
            )
    known = ", ".join([*PRESETS, *plugins()])
    if "/" not in name.partition(":")[0]:
        raise InputError(f"The model '{name}' is neither a folder nor one of: {known}.")
    raise UnavailableError(
        f"The checkpoint folder {name} does not exist. To stage it, copy the checkpoint there in "
        f"its published layout, or name one of: {known}."
    )
