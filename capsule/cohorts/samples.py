"""Every selection of cells that a plan analyses."""

from collections.abc import Mapping
from dataclasses import dataclass

from capsule.cohorts.cohort import Cohort
from capsule.cohorts.selection import Selection, at_cap
from capsule.cohorts.strata import Stratum
from capsule.plans.fields import Cap
from capsule.plans.schema import Plan


@dataclass(frozen=True)
class Samples:
    main: Selection
    levels: dict[Cap, Selection]  # some may be `main`, or each other
    strata: list[Stratum]
    resampled: dict[int, Selection]  # by seed
    external: list[Selection]

    def by_cohort(self) -> list[list[Selection]]:
        """In groups whose cells can be read in one pass."""
        within = [stratum.cells for stratum in self.strata if stratum.cells]
        primary = [self.main, *self.levels.values(), *within]
        return [primary, *([cells] for cells in (*self.resampled.values(), *self.external))]


def draw_samples(
    plan: Plan,
    main: Selection,
    strata: list[Stratum],
    resampled: Mapping[int, Cohort],
    external: list[Selection],
) -> Samples:
    # Samples are nested, so two of one size are the same cells, and are analysed once.
    by_size, levels = {len(main.positions): main}, {}
    for cap in plan.levels:
        cells = at_cap(main.cohort, cap)
        levels[cap] = by_size.setdefault(len(cells.positions), cells)
    return Samples(
        main=main,
        levels=levels,
        strata=strata,
        resampled={
            seed: Selection(f"seed {seed}", cohort, cohort.within(plan.cells))
            for seed, cohort in resampled.items()
        },
        external=external,
    )
