"""Fine-tuned models in the cache, each a checkpoint folder named by all that went into it."""

import hashlib
import json
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock
from safetensors.torch import load_file
from torch import Tensor

from capsule.arrays import Floats
from capsule.choices import TUNED
from capsule.errors import InputError
from capsule.files import check_room, hash_files, mark_used
from capsule.models.model import Model
from capsule.models.opening import open_folder
from capsule.models.training.head import HEAD, log_odds_of, new_head
from capsule.models.training.learner import Learner
from capsule.models.training.loop import Examples, train
from capsule.models.training.recipe import Recipe
from capsule.models.training.record import UNFINISHED, TrainingRecord
from capsule.models.weights import WEIGHTS_FILE, write_tensors
from capsule.progress import Advance, unseen

_TRAINING_VERSION = 1  # raise it when the arithmetic changes
_HEAD_FILE = "head.safetensors"
_COPIES_ON_DISK = 9  # the model, and two saved states of four each while one replaces the other


@dataclass(frozen=True)
class Tuned:
    ref: str
    model: Model
    head: Mapping[str, Tensor]
    record: TrainingRecord

    def log_odds(self, vectors: Floats) -> Floats:
        return log_odds_of(self.head, vectors)


def fine_tune(
    start: Model | Tuned,
    training: Examples,
    validation: Examples,
    recipe: Recipe,
    seed: int,
    *,
    store: Path,
    origin: str = "",
    seen: Sequence[str] = (),
    advance: Advance = unseen,
) -> Tuned:
    """From the store if it is there. A `Tuned` goes on with its own head."""
    if isinstance(start, Tuned):
        model, head, seen = start.model, start.head, [*start.record.seen, *seen]
    else:
        model, head = start, new_head(start.about.width, seed)
    folder = store / _key(model, head, (training, validation), recipe, seed, seen)
    store.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        work = folder.with_suffix(UNFINISHED)
        if _is_whole(folder):
            advance(recipe.epochs * len(training.cells))
        else:
            learner = Learner(model, head, recipe)
            size = sum(tensor.nbytes for tensor in learner.tensors.values())
            check_room(store, _COPIES_ON_DISK * size, "Fine-tuning", "CAPSULE_CACHE")
            tensors, trace = train(learner, training, validation, seed, work / "state", advance)
            _write(made := work / "model", model, tensors)
            record = TrainingRecord(origin, **asdict(trace), seen=[*seen], files=hash_files(made))
            record.write(made)
            shutil.rmtree(folder, ignore_errors=True)
            made.rename(folder)
        shutil.rmtree(work, ignore_errors=True)
    mark_used(folder)
    trained = model.with_checkpoint(open_folder(folder, trained=True, seed=seed))
    head = load_file(folder / _HEAD_FILE)
    return Tuned(TUNED + folder.name, trained, head, TrainingRecord.read(folder))


def _key(
    model: Model,
    head: Mapping[str, Tensor],
    sets: Sequence[Examples],
    recipe: Recipe,
    seed: int,
    seen: Sequence[str],
) -> str:
    settings = model.fingerprint, model.about.vocabulary_sha256, asdict(recipe), seed, seen
    digest = hashlib.sha256(json.dumps([_TRAINING_VERSION, *settings]).encode())
    for name in sorted(head):
        digest.update(head[name].numpy().tobytes())
    for cells, labels in sets:
        digest.update(json.dumps([list(map(len, cells)), labels.tolist()]).encode())
        for cell in cells:
            digest.update(cell.data)
    return digest.hexdigest()[:16]


def _write(folder: Path, model: Model, tensors: Mapping[str, Tensor]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    model.checkpoint.describe_in(folder)
    for file, of_head in ((WEIGHTS_FILE, False), (_HEAD_FILE, True)):
        some = {name: one for name, one in tensors.items() if name.startswith(HEAD) == of_head}
        write_tensors(folder / file, some)


def _is_whole(folder: Path) -> bool:
    try:
        return TrainingRecord.read(folder).files.items() <= hash_files(folder).items()
    except (InputError, OSError):
        return False
