"""What went into a run and what came out, by hash."""

import platform
from collections.abc import Sequence
from datetime import datetime
from importlib.metadata import distributions
from pathlib import Path
from typing import Annotated, ClassVar

from capsule.evidence.record import Record, RunFile
from capsule.files import sha256_of
from capsule.plans.fields import IF_ANY

FORMAT = 2
RESULTS_SINCE = {"head_to_head": 2}  # the keys of results.json that an earlier format lacks
RENDERED = ("figures/figure", "report.html", "report.pdf")  # what `capsule report` writes again
_LARGEST_HASHED = 1 << 30  # hashing an atlas whole would take longer than sampling it


class InputRecord(Record):
    cells_sha256: str  # the gene names, and the sampled cells' identities, labels and counts
    file_bytes: int | None
    file_sha256: str | None  # of a cohort that is one file
    downloads: Annotated[dict[str, str], IF_ANY] = {}  # each one's SHA-256, by its address


class ModelRecord(Record):
    ref: str
    weights: str
    vocabulary_sha256: str
    device: str
    precision: str
    cells_embedded: int
    cells_from_cache: int


class Manifest(RunFile):
    FILE: ClassVar[str] = "manifest.json"

    format: int
    created: datetime
    plan_sha256: str
    inputs: dict[str, InputRecord]
    models: dict[str, ModelRecord]
    subtypes_sha256: Annotated[str | None, IF_ANY] = None  # of H2's cells, counts and labels
    supplied: Annotated[dict[str, str], IF_ANY] = {}  # the SHA-256 of each such arm's donor means
    platform: str
    packages: dict[str, str]
    seconds: dict[str, float]
    files: dict[str, str]


def record_input(
    cells_sha256: str, paths: Sequence[Path], downloads: dict[str, str]
) -> InputRecord:
    # A matrix's lists are files of their own, so its hash would not cover the cohort.
    alone = len(paths) == 1 and paths[0].is_file() and ".mtx" not in paths[0].name.lower()
    size = paths[0].stat().st_size if alone else None
    whole = sha256_of(paths[0]) if size and size <= _LARGEST_HASHED else None
    return InputRecord(
        cells_sha256=cells_sha256, file_bytes=size, file_sha256=whole, downloads=downloads
    )


def describe_platform() -> str:
    return f"{platform.system()} {platform.machine()}, Python {platform.python_version()}"


def package_versions() -> dict[str, str]:
    return dict(sorted((str(found.name).lower(), found.version) for found in distributions()))
