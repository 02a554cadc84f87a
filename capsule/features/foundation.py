"""A foundation model as an arm: each cell's embedding at unit length, and the mean a donor."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from capsule.arrays import Bools, Floats
from capsule.cohorts.cohort import Cohort
from capsule.cohorts.selection import Selection
from capsule.errors import UnavailableError
from capsule.evidence.facts import ModelFacts
from capsule.evidence.manifest import ModelRecord
from capsule.features.embedder import Embedder
from capsule.plans.schema import ModelPlan
from capsule.progress import note, progress

if TYPE_CHECKING:
    from capsule.models.model import Model


class ModelArm:
    def __init__(self, plan: ModelPlan, model: "Model", cohorts: Sequence[Cohort]) -> None:
        self.name, self.plan, self.model = plan.arm, plan, model
        self.embedders = {
            cohort.name: Embedder(self.name, model, cohort.counts) for cohort in cohorts
        }
        self._means: dict[Selection, Floats] = {}
        self._norms: dict[Selection, list[Floats]] = defaultdict(list)

    def summarise(self, selections: Sequence[Selection]) -> None:
        """Embed the cells of these selections, all from one cohort, once."""
        first = selections[0]
        cohort = first.cohort
        embedder = self.embedders[cohort.name]
        embedded, reused = embedder.embedded, embedder.reused
        wanted = np.unique(np.concatenate([cells.positions for cells in selections]))
        sums = {cells: np.zeros((len(cells.donors), self.model.width)) for cells in selections}
        with progress(f"Embedding {cohort.name} with {self.name}", len(wanted)) as advance:
            for positions, counts in cohort.read(wanted):
                vectors = embedder(counts, advance).astype(float)
                norms = np.linalg.norm(vectors, axis=1)
                self._norms[first].append(norms[np.isin(positions, first.positions)])
                vectors /= norms[:, None].clip(min=1e-30)
                for cells, total in sums.items():
                    total += cells.sum_by_donor(positions, vectors)
        for cells, total in sums.items():
            self._means[cells] = total / cells.cells_a_donor[:, None]
        note(
            f"{self.name} on {cohort.name}: embedded {embedder.embedded - embedded:,} cells, "
            f"took {embedder.reused - reused:,} from the cache"
        )

    def fold_features(self, cells: Selection, training: Bools) -> Floats:
        return self._means[cells][None]

    def transfer_features(self, source: Selection, target: Selection) -> tuple[Floats, Floats]:
        return self._means[source], self._means[target]

    def norm_quartiles(self, cells: Selection) -> list[float]:
        """Of the embeddings' lengths, in a selection that came first in `summarise`."""
        quartiles = np.percentile(np.concatenate(self._norms[cells]), [0, 25, 50, 75, 100])
        return [float(f"{value:.6g}") for value in quartiles]

    def facts(self) -> ModelFacts:
        return ModelFacts(
            arm=self.name,
            untrained=self.plan.untrained,
            layers=self.model.checkpoint.architecture.layers,
            width=self.model.width,
            layer=self.model.layer,
            pooling=self.model.pooling,
            precision=self.model.precision,
            vocabulary=len(self.model.checkpoint.vocabulary.tokens),
            merged_genes={name: found.merged for name, found in self.embedders.items()},
            known_genes={name: int(found.known.sum()) for name, found in self.embedders.items()},
        )

    def record(self) -> ModelRecord:
        return ModelRecord(
            ref=self.plan.ref,
            weights=self.model.checkpoint.weights_id,
            vocabulary_sha256=self.model.checkpoint.vocabulary_sha256,
            device=self.model.device_name,
            precision=self.model.precision,
            cells_embedded=sum(found.embedded for found in self.embedders.values()),
            cells_from_cache=sum(found.reused for found in self.embedders.values()),
        )


def open_model_arms(
    entries: Sequence[ModelPlan],
    cohorts: Sequence[Cohort],
    seed: int,
    search: Sequence[Path],
    device: str,
    workers: int | None,
) -> tuple[list[ModelArm], dict[str, str]]:
    """The models, and for each whose weights cannot be had, how to stage them."""
    arms, absent = [], {}
    for entry in entries:
        # A plan without models should not wait for torch to load.
        from capsule.models.checkpoint import open_checkpoint
        from capsule.models.model import Model

        try:
            checkpoint = open_checkpoint(entry.ref, seed=seed, search=search)
        except UnavailableError as error:
            absent[entry.arm] = str(error)
            note(f"{entry.arm} will not be run. {error}")
            continue
        model = Model(
            checkpoint,
            layer=entry.layer,
            pooling=entry.pooling,
            precision=entry.precision,
            device=device,
            workers=workers,
        )
        arms.append(ModelArm(entry, model, cohorts))
    return arms, absent
