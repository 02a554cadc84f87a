"""The published Geneformer checkpoints, pinned to one revision and checked by hash."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from capsule.errors import InputError, UnavailableError
from capsule.files import check_room, sha256_of
from capsule.locations import cache_folder
from capsule.models.architecture import Architecture, read_architecture
from capsule.models.dictionaries import Generation, published_paths, refuse_lfs_pointer
from capsule.progress import note

REPOSITORY = "ctheodoris/Geneformer"
REVISION = "05fcbeb8a27d49e0a7a4349152202ee2c1cbfd28"


@dataclass(frozen=True)
class Preset:
    folder: str
    generation: Generation
    architecture: Architecture
    weights_megabytes: int


PRESETS = {
    "geneformer-v2-104m": Preset(
        "Geneformer-V2-104M", "V2", Architecture(12, 12, 768, 3072, 4096, 20275), 418
    ),
    "geneformer-v2-316m": Preset(
        "Geneformer-V2-316M", "V2", Architecture(18, 18, 1152, 4608, 4096, 20275), 1265
    ),
    "geneformer-v1-10m": Preset(
        "Geneformer-V1-10M", "V1", Architecture(6, 4, 256, 512, 2048, 25426), 41
    ),
}

# By the file's name, or for weights the folder's.
SHA256 = {
    "Geneformer-V2-104M": "fff5cba29ddd8792991fa77b4872246fbe548a178cebda3775cdc72b67780e7f",
    "Geneformer-V2-316M": "965ceccea81953d362081ef3843560a0e4fef88d396c28017881f1e94b1246f3",
    "Geneformer-V1-10M": "a5e33a757431643b3697de7ef6127950cdc49e06e58d4266b3a3ab191b683f14",
    "token_dictionary_gc104M.pkl": (
        "67c445f4385127adfc48dcc072320cd65d6822829bf27dd38070e6e787bc597f"
    ),
    "gene_median_dictionary_gc104M.pkl": (
        "a51c53f6a771d64508dfaf61529df70e394c53bd20856926117ae5d641a24bf5"
    ),
    "ensembl_mapping_dict_gc104M.pkl": (
        "0819bcbd869cfa14279449b037eb9ed1d09a91310e77bd1a19d927465030e95c"
    ),
    "token_dictionary_gc30M.pkl": (
        "ab9dc40973fa5224d77b793e2fd114cacf3d08423ed9c4c49caf0ba9c7f218f1"
    ),
    "gene_median_dictionary_gc30M.pkl": (
        "b3b589bb5ec75040d05fc44dd6bf0184cf87f3c362cf158d196a6ed3b7fe5f39"
    ),
    "ensembl_mapping_dict_gc30M.pkl": (
        "eac0fb0b3007267871b6305ac0003ceba19d4f28d85686cb9067ecf142787869"
    ),
    "gene_name_id_dict_gc30M.pkl": (
        "55e67962e79c0039a6c32d43c5c99f38e51964bbcfa32f736150ee1e285c438c"
    ),
}


def _files(preset: Preset, with_weights: bool) -> tuple[Path, str, dict[str, str]]:
    """The repository's copy in the cache, and in it the configuration and the pinned files."""
    pinned = {path: SHA256[Path(path).name] for path in published_paths(preset.generation)}
    if with_weights:
        pinned[f"{preset.folder}/model.safetensors"] = SHA256[preset.folder]
    return cache_folder() / "models" / "Geneformer", f"{preset.folder}/config.json", pinned


def missing_files(name: str, *, with_weights: bool) -> list[str]:
    root, config, pinned = _files(PRESETS[name], with_weights)
    return [path for path in (config, *pinned) if not (root / path).is_file()]


def fetch_preset(name: str, *, with_weights: bool) -> Path:
    """The preset's checkpoint folder in the cache. Files already there need no network."""
    preset = PRESETS[name]
    root, config, pinned = _files(preset, with_weights)
    if missing := missing_files(name, with_weights=with_weights):
        size = f" ({preset.weights_megabytes:,} MB of weights)" if with_weights else ""
        note(f"Downloading {name} from {REPOSITORY}{size}")
        check_room(root, preset.weights_megabytes * 10**6 * with_weights, name, "CAPSULE_CACHE")
        _download(name, missing, root)

    wrong = [path for path, expected in pinned.items() if sha256_of(root / path) != expected]
    if read_architecture(root / config) != preset.architecture:
        wrong.append(config)
    if wrong:
        refuse_lfs_pointer(root / wrong[0])
        raise InputError(
            f"{root / wrong[0]} is not the file published at revision {REVISION[:8]} of "
            f"{REPOSITORY}: it fails its pinned check. Delete it and run again."
        )
    return root / preset.folder


def _download(name: str, paths: list[str], root: Path) -> None:
    from huggingface_hub import hf_hub_download

    try:
        for path in paths:
            hf_hub_download(
                REPOSITORY,
                path,
                revision=REVISION,
                local_dir=root,
                endpoint=os.environ.get("HF_ENDPOINT"),
            )
    except Exception as error:  # the client's failures share no base class
        wanted = ["--include", f"{PRESETS[name].folder}/*", "--include", "geneformer/*.pkl"]
        command = ["hf", "download", REPOSITORY, "--revision", REVISION, *wanted]
        raise UnavailableError(
            f"{name} could not be downloaded ({type(error).__name__}). To stage it, run "
            f"`{shlex.join(command)} --local-dir Geneformer` on a machine with a network, and "
            "copy the folder 'Geneformer' into 'models' in capsule's cache folder "
            "(CAPSULE_CACHE, by default ~/.cache/capsule)."
        ) from error
