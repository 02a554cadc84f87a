"""Checking a downloaded file against its published hash, or against the one from its first use."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from capsule.errors import InputError
from capsule.evidence.record import Record
from capsule.files import written_whole
from capsule.plans.sections import Download
from capsule.progress import progress


class Receipt(Record):
    url: str
    bytes: int
    sha256: str
    md5: str | None
    modified: int  # a file that still has this time and size is not hashed again


def receipt_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.receipt.json")


def read_receipt(path: Path) -> Receipt | None:
    if not receipt_path(path).exists():
        return None
    try:
        return Receipt.model_validate_json(receipt_path(path).read_bytes())
    except ValidationError as error:
        raise InputError(f"{receipt_path(path)} is damaged. Delete it and run again.") from error


def write_receipt(path: Path, receipt: Receipt) -> None:
    with suppress(OSError), written_whole(receipt_path(path)) as scratch:  # it may be read-only
        scratch.write_text(receipt.model_dump_json(indent=2) + "\n", encoding="utf-8")


def measure(file: Path, wanted: Download) -> Receipt:
    state, sha256 = file.stat(), hashlib.sha256()
    md5 = hashlib.md5(usedforsecurity=False) if wanted.md5 else None
    with file.open("rb") as stream, progress(f"Checking {wanted.file}", state.st_size) as advance:
        while content := stream.read(1 << 22):
            for digest in filter(None, (sha256, md5)):
                digest.update(content)
            advance(len(content))
    return Receipt(
        url=wanted.url,
        bytes=state.st_size,
        sha256=sha256.hexdigest(),
        md5=md5.hexdigest() if md5 else None,
        modified=state.st_mtime_ns,
    )


def fault_in(found: Receipt, wanted: Download, first: Receipt | None) -> str | None:
    for name, key in (("size", "bytes"), ("SHA-256", "sha256"), ("MD5", "md5")):
        if getattr(wanted, key) not in (None, getattr(found, key)):
            return f"its {name} is {getattr(found, key)}, and the plan says {getattr(wanted, key)}"
    published = wanted.sha256 or wanted.md5
    if first and first.url == wanted.url and first.sha256 != found.sha256 and not published:
        return (
            f"its SHA-256 is {found.sha256}, and at its first use it was {first.sha256}; to accept "
            f"a new version, delete {receipt_path(Path(wanted.file))} from its folder"
        )
    return None


def check_present(path: Path, wanted: Download, *, afresh: bool) -> str | None:
    """The SHA-256 of a file that is in place, where it is known or can be recorded."""
    first, state = read_receipt(path), path.stat()
    published = wanted.sha256 or wanted.md5
    if first and first.url != wanted.url and not published:
        raise InputError(
            f"{path} came from {first.url}, and the plan names {wanted.url}. Move the file away, "
            "or give the download another 'name'."
        )
    unchanged = first and (first.bytes, first.modified) == (state.st_size, state.st_mtime_ns)
    if first and unchanged and not afresh and (first.md5 or not wanted.md5):
        found = first
    elif first or published or wanted.bytes is not None or os.access(path.parent, os.W_OK):
        found = measure(path, wanted)
    else:
        return None
    if fault := fault_in(found, wanted, first):
        raise InputError(
            f"{path} is not the file that the plan names: {fault}. Delete it and run 'capsule "
            "fetch', or name it with --cohort NAME=PATH to use it as it is."
        )
    if found != first:
        write_receipt(path, found)
    return found.sha256
