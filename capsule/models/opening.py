"""From a model reference to a model."""

from collections.abc import Sequence
from pathlib import Path

from capsule.choices import UNTRAINED, Layer, Pooling, Precision
from capsule.errors import InputError
from capsule.models.geneformer import checkpoint as geneformer
from capsule.models.hub import PRESETS, fetch_preset
from capsule.models.interface import CellModel
from capsule.models.model import Checkpoint, Model
from capsule.models.plugins import PluginModel, Request
from capsule.models.refs import TOYS, is_scgpt, locate, plugins, training_record
from capsule.models.scgpt import checkpoint as scgpt


def open_model(
    ref: str,
    *,
    seed: int,
    search: Sequence[Path] = (Path(),),
    layer: Layer = "last",
    pooling: Pooling | None = None,
    precision: Precision = "auto",
    device: str = "auto",
    workers: int | None = None,
) -> CellModel:
    name, _, argument = ref.removeprefix(UNTRAINED).partition(":")
    if entry := plugins().get(name):
        if (layer, pooling, precision) != ("last", None, "auto"):
            raise InputError(
                f"'layer', 'pooling' and 'precision' do not reach the model {name}, which comes "
                f"from another package. Remove them; any settings of its own go after '{name}:'."
            )
        return PluginModel(entry, Request(argument, ref.startswith(UNTRAINED), seed, device))
    checkpoint = open_checkpoint(ref, seed=seed, search=search)
    return Model(
        checkpoint,
        layer=layer,
        pooling=pooling,
        precision=precision,
        device=device,
        workers=workers,
        tuned=None if ref.startswith(UNTRAINED) else training_record(ref, search),
    )


def open_checkpoint(ref: str, *, seed: int, search: Sequence[Path] = (Path(),)) -> Checkpoint:
    """Open a preset, or a folder relative to one of `search`. `seed` draws all that is random."""
    name = ref.removeprefix(UNTRAINED)
    trained = name == ref
    if name in TOYS:
        if trained:
            raise InputError(f"{name} was never trained. Name it as '{UNTRAINED}{name}'.")
        return scgpt.toy(seed) if name.startswith("scgpt") else geneformer.toy(seed)
    folder = fetch_preset(name, with_weights=trained) if name in PRESETS else locate(name, search)
    return open_folder(folder, trained=trained, seed=seed)


def open_folder(folder: Path, *, trained: bool, seed: int) -> Checkpoint:
    family = scgpt.open_folder if is_scgpt(folder) else geneformer.open_folder
    return family(folder, trained=trained, seed=seed)
