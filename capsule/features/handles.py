"""A model that can be sent to a worker: by its reference, to be opened there."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsule import tasks
from capsule.errors import InputError
from capsule.features.cache import EmbeddingCache
from capsule.models.interface import About, CellModel
from capsule.plans.analysis import ModelPlan
from capsule.progress import Advance, unseen
from capsule.tasks import Lasting, Pool

if TYPE_CHECKING:
    from capsule.models.model import Model


@dataclass(frozen=True)
class ModelSpec:
    plan: ModelPlan
    seed: int
    search: Sequence[Path]
    device: str

    def open(self) -> CellModel:
        # A plan without models should not wait for torch to load.
        from capsule.models.opening import open_model

        return open_model(
            self.plan.ref,
            seed=self.seed,
            search=self.search,
            layer=self.plan.layer,
            pooling=self.plan.pooling,
            precision=self.plan.precision,
            device=self.device,
            workers=tasks.cores_of_this_worker,
        )


class ModelHandle(Lasting):
    """`about` is the model as the pool's workers run it, who may have a GPU where this has none."""

    def __init__(self, spec: ModelSpec, pool: Pool) -> None:
        self.spec, self.plan, self._pool = spec, spec.plan, pool
        self.model = (replace(spec, device="cpu") if pool.remote else spec).open()
        self.about, self._fingerprint = (
            next(pool.map(_described, [spec], unseen))
            if pool.remote
            else (self.model.about, self.model.fingerprint)
        )

    @cached_property
    def cache(self) -> EmbeddingCache:
        return EmbeddingCache(self._fingerprint, f"{self.plan.ref} in {self.about.precision}")

    @property
    def can_be_trained(self) -> bool:
        return self.about.layers is not None

    @property
    def trainable(self) -> "Model":
        from capsule.models.model import Model

        assert isinstance(self.model, Model)
        return self.model

    @cached_property
    def from_random_weights(self) -> "ModelHandle":
        if self.plan.untrained:
            return self
        return ModelHandle(replace(self.spec, plan=self.plan.twin), self._pool)

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("spec", "plan", "about", "_fingerprint")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.model = self.spec.open()
        if self.model.fingerprint != self._fingerprint:
            raise InputError(
                f"The workers do not run {self.plan.arm} alike: one on {self.about.device} in "
                f"{self.about.precision}, another on {self.model.about.device} in "
                f"{self.model.about.precision}. Give them all one kind of device, and the same "
                "weights."
            )


def _described(spec: ModelSpec, advance: Advance) -> tuple[About, str]:
    model = spec.open()
    return model.about, model.fingerprint
