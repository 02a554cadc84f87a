"""Where things are kept: the cache, data, results, and the files that ship with the package."""

import glob
import os
from pathlib import Path

PACKAGE = Path(__file__).parent
LABEL = "label.txt"  # in a folder of the cache: what it holds
_CONTAINER_OUT = Path("/out")


def cache_folder() -> Path:
    usual = f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/capsule"
    return expanded(Path(), os.environ.get("CAPSULE_CACHE") or usual)


def embeddings_folder() -> Path:
    return cache_folder() / "embeddings"


def tuned_folder() -> Path:
    return cache_folder() / "tuned"


def expanded(base: Path, written: str) -> Path:
    """A path as a user wrote it, which may be absolute or start with '~/'."""
    return Path(written).expanduser() if written.startswith("~/") else base / written


def matching(base: Path, written: str) -> list[Path]:
    """The path if it exists, or else those that fit it as a pattern such as `runs/*.h5`."""
    if (path := expanded(base, written)).exists():
        return [path]
    pattern = str(expanded(Path(), written))
    return sorted(base / found for found in glob.iglob(pattern, root_dir=base, recursive=True))  # noqa: PTH207


def in_container() -> bool:
    return bool(os.environ.get("CAPSULE_CONTAINER"))


def output_is_lost() -> bool:
    """Whether results would vanish with the container."""
    return in_container() and not _CONTAINER_OUT.is_mount()


def data_folder() -> Path:
    return Path("/data" if in_container() else "data")


def results_folder() -> Path:
    if output_is_lost():
        return Path("/tmp/results")
    return _CONTAINER_OUT if in_container() else Path("results")


def shipped(name: str) -> Path:
    """A top-level folder of the repository, which a wheel holds inside the package."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name
