"""A model that can be sent to a worker: by its reference, to be opened there."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsule.models.interface import CellModel
from capsule.plans.schema import ModelPlan
from capsule.tasks import Lasting

if TYPE_CHECKING:
    from capsule.models.model import Model


class ModelHandle(Lasting):
    def __init__(
        self, plan: ModelPlan, seed: int, search: Sequence[Path], device: str, workers: int | None
    ) -> None:
        self.plan, self.seed, self.search = plan, seed, search
        self.device, self.workers = device, workers

    @cached_property
    def model(self) -> CellModel:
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
            workers=self.workers,
        )

    @property
    def can_be_trained(self) -> bool:
        return self.model.about.layers is not None

    @property
    def trainable(self) -> "Model":
        from capsule.models.model import Model

        assert isinstance(self.model, Model)
        return self.model

    @cached_property
    def from_random_weights(self) -> "ModelHandle":
        if self.plan.untrained:
            return self
        return ModelHandle(self.plan.twin, self.seed, self.search, self.device, self.workers)

    def __getstate__(self) -> dict[str, Any]:
        left = ("model", "from_random_weights")
        return {name: value for name, value in vars(self).items() if name not in left}
