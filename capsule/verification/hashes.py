"""Are the files those that the manifest lists?"""

import re
from collections.abc import Iterator
from pathlib import Path

from capsule.errors import DamagedError, InputError, MismatchError
from capsule.evidence.manifest import FORMAT, Manifest
from capsule.files import list_files, sha256_of
from capsule.results.records import Results

_OURS = re.compile(
    r"plan\.(yaml|lock)|(predictions|splits|genes(-shared|-vanishing)?)\.csv|(results|manifest)\.json|verdicts\.(json|xml)"
    r"|report\.(pdf|html)|figures(/figure\d\.(pdf|png))?"
    r"|evidence(/(facts\.json|(null|clusters|(scores|cells|attention)-\d+|features-\d+-\d+)\.npz))?"
)


def open_manifest(folder: Path) -> Manifest:
    if not any((folder / name).exists() for name in (Manifest.FILE, Results.FILE)):
        raise InputError(
            f"{folder} is not a run folder. Name one that 'capsule run' wrote, or 'published'."
        )
    # Reading a link or a device from a stranger could reach other files, or never end.
    for path in (folder / name for name in list_files(folder) if _OURS.fullmatch(name)):
        if path.is_symlink() or not path.is_file():
            raise InputError(f"{path} is not a plain file. Copy the folder with 'cp -rL'.")
    try:
        manifest = Manifest.read(folder)
    except DamagedError as error:
        raise MismatchError(folder, [f"{Manifest.FILE}: is missing or damaged"]) from error
    if manifest.format > FORMAT:
        raise InputError(
            f"{folder} is of format {manifest.format}. Verify it with a newer capsule."
        )
    return manifest


def altered_files(folder: Path, manifest: Manifest, *, skip: tuple[str, ...] = ()) -> Iterator[str]:
    """Files of the user's own that lie beside the run's are no mismatch."""
    present = set(filter(_OURS.fullmatch, list_files(folder))) - {Manifest.FILE}
    for name in sorted(present | manifest.files.keys()):
        if name.startswith(skip):
            continue
        if name not in present:
            yield f"{name}: is missing"
        elif name not in manifest.files:
            yield f"{name}: is not in the manifest"
        elif (found := sha256_of(folder / name)) != (listed := manifest.files[name]):
            yield f"{name}: its SHA-256 is {found:.12}…; the manifest has {listed:.12}…"
