"""The published checkpoints, each pinned to one revision and checked by hash."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from capsule.errors import InputError, UnavailableError
from capsule.files import check_room, mark_used, refuse_lfs_pointer, sha256_of
from capsule.locations import cache_folder
from capsule.models.architecture import Architecture
from capsule.models.geneformer.config import read_architecture
from capsule.models.geneformer.dictionaries import Generation, published_paths
from capsule.models.scgpt.settings import GENE_NAMES, read_settings, scgpt_architecture
from capsule.progress import note


class Repository(NamedTuple):
    name: str
    revision: str

    @property
    def root(self) -> Path:
        """Its copy in the cache."""
        return cache_folder() / "models" / self.name.partition("/")[2]


GENEFORMER = Repository("ctheodoris/Geneformer", "05fcbeb8a27d49e0a7a4349152202ee2c1cbfd28")
SCGPT = Repository("wanglab/scGPT-human", "a24c237737a40f3720f75abb555489e9fe753be6")


class _File(NamedTuple):
    repository: Repository
    name: str
    sha256: str | None = None  # a file without one is checked by the sizes that it gives

    @property
    def path(self) -> Path:
        return self.repository.root / self.name


@dataclass(frozen=True)
class Preset:
    folder: str
    generation: Generation | None  # Geneformer's; None for scGPT
    architecture: Architecture
    weights_megabytes: int

    def files(self, with_weights: bool) -> list[_File]:
        """The configuration comes first, in the checkpoint's own folder."""
        if self.generation:
            plain = [_File(GENEFORMER, f"{self.folder}/config.json")]
            weights = _File(GENEFORMER, f"{self.folder}/model.safetensors", SHA256[self.folder])
        else:
            plain = [_File(SCGPT, "args.json"), _File(SCGPT, "vocab.json")]
            weights = _File(SCGPT, "best_model.pt", SHA256[self.folder])
        names = published_paths(self.generation) if self.generation else [GENE_NAMES]
        dictionaries = [_File(GENEFORMER, name, SHA256[Path(name).name]) for name in names]
        return [*plain, *dictionaries, *[weights] * with_weights]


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
    "scgpt-human": Preset(
        "scGPT-human",
        None,
        scgpt_architecture(
            layers=12, heads=8, width=512, inner_width=512, positions=1200, vocabulary=60_697
        ),
        206,
    ),
}

# By the file's name, or for weights the folder's.
SHA256 = {
    "Geneformer-V2-104M": "fff5cba29ddd8792991fa77b4872246fbe548a178cebda3775cdc72b67780e7f",
    "Geneformer-V2-316M": "965ceccea81953d362081ef3843560a0e4fef88d396c28017881f1e94b1246f3",
    "Geneformer-V1-10M": "a5e33a757431643b3697de7ef6127950cdc49e06e58d4266b3a3ab191b683f14",
    "scGPT-human": "6cb5d451ab5c4b33eb673adbe4fddc61d2389df1b89b7651a9fe2e557572b922",
    "gene_name_id_dict_gc104M.pkl": (
        "fabfa0c2f49c598c59ae432a32c3499a5908c033756c663b5e0cddf58deea8e1"
    ),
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


def is_fetched(name: str, *, with_weights: bool) -> bool:
    return all(file.path.is_file() for file in PRESETS[name].files(with_weights))


def fetch_preset(name: str, *, with_weights: bool) -> Path:
    """The preset's checkpoint folder in the cache. Files already there need no network."""
    preset = PRESETS[name]
    config = (files := preset.files(with_weights))[0]
    if missing := [file for file in files if not file.path.is_file()]:
        size = f" ({preset.weights_megabytes:,} MB of weights)" if with_weights else ""
        note(f"Downloading {name} from {config.repository.name}{size}")
        needed = preset.weights_megabytes * 10**6 * with_weights
        check_room(config.repository.root, needed, name, "CAPSULE_CACHE")
        _download(name, missing)

    wrong = [file for file in files if file.sha256 and sha256_of(file.path) != file.sha256]
    folder = config.path.parent
    found = (
        read_architecture(config.path) if preset.generation else read_settings(folder).architecture
    )
    for file in wrong + [config] * (found != preset.architecture):
        refuse_lfs_pointer(file.path)
        raise InputError(
            f"{file.path} is not the file published at revision {file.repository.revision[:8]} of "
            f"{file.repository.name}: it fails its pinned check. Delete it and run again."
        )
    mark_used(config.repository.root)
    return folder


def _download(name: str, files: list[_File]) -> None:
    from huggingface_hub import hf_hub_download

    try:
        for repository, path, _ in files:
            hf_hub_download(
                repository.name,
                path,
                revision=repository.revision,
                local_dir=repository.root,
                endpoint=os.environ.get("HF_ENDPOINT"),
            )
    except Exception as error:  # the client's failures share no base class
        raise UnavailableError(
            f"{name} could not be downloaded ({type(error).__name__}). To stage it, run "
            "`capsule fetch` on a machine with a network, and copy the folder "
            "'models' from capsule's cache folder there to the one here (CAPSULE_CACHE, by default "
            "~/.cache/capsule)."
        ) from error
