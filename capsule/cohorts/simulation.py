"""Seeded multi-donor counts with a known disease effect.

A cell's log expression is its type's profile plus its donor's shift; counts are Poisson around
it, with gamma noise. The shift holds gene-wise noise, batch, age and sex effects, and several
gene programmes of standard normal activity. Cases have the first programme raised by `effect`,
so no classifier can expect an AUC above Φ(effect / √2), unless `confounding` ties batch to label.
A `subtype` of the first cell type has a profile of its own, and the first gene as its marker.
`enriched` makes the first cell type more common in cases, and gives it the second gene as its own.
"""

from dataclasses import dataclass

import anndata
import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, vstack
from scipy.special import ndtr, softmax

from capsule.arrays import Floats
from capsule.genes import simulated_gene_ids
from capsule.plans.schema import Simulation

_PROGRAMMES = 6
_PROGRAMME_SPREAD = 0.35
_GENES_IN_A_PROGRAMME = 0.1
_CELLS_A_DRAW = 500
_MARKER_LOG_RISE = 4


@dataclass(frozen=True)
class _Biology:
    """What cohorts with one `biology_seed` have in common. Each row spans the genes."""

    cell_types: Floats
    programmes: Floats
    age: Floats
    sex: Floats
    subtype: Floats


def best_possible_auc(settings: Simulation) -> float | None:
    return (
        None
        if settings.confounding or settings.enriched
        else float(ndtr(settings.effect / np.sqrt(2)))
    )


def simulate(settings: Simulation) -> anndata.AnnData:
    biology = _draw_biology(settings)
    random = np.random.default_rng([settings.seed, 1])
    donors = _draw_donors(settings, random)
    batches = random.normal(0, settings.batch_spread, (settings.batches, settings.genes))
    blocks, tables, planting = [], [], np.random.default_rng([settings.seed, 3])
    for donor in donors.itertuples():
        activity = random.standard_normal(_PROGRAMMES)
        activity[0] += settings.effect * (donor.disease == "case")
        shift = (
            activity @ biology.programmes
            + random.normal(0, settings.donor_spread, settings.genes)
            + batches[donor.batch]
            + biology.age * (donor.age - 75) / 10
            + biology.sex * (donor.sex == "male")
        )
        shares = softmax(np.vstack([biology.cell_types, biology.subtype]) + shift, axis=1)
        weights = np.full(settings.cell_types, 10.0)
        weights[0] *= np.exp(settings.enriched * (donor.disease == "case"))
        mix = random.dirichlet(weights)
        types = random.choice(settings.cell_types, settings.cells, p=mix)
        planted = (types == 0) & (planting.random(settings.cells) < settings.subtype)
        profiles = np.where(planted, -1, types)
        for start in range(0, settings.cells, _CELLS_A_DRAW):
            blocks.append(
                _draw_counts(shares[profiles[start : start + _CELLS_A_DRAW]], settings, random)
            )
        tables.append(pd.DataFrame({"donor": donor.donor, "cell_type": types + 1}))
        if settings.subtype:
            tables[-1]["subtype"] = np.where(planted, "planted", "other")

    obs = pd.concat(tables).merge(donors, on="donor", how="left")
    obs.index = (
        obs["donor"].to_numpy() + "-" + obs.groupby("donor").cumcount().astype(str).to_numpy()
    )
    obs["cell_type"] = "type " + obs["cell_type"].astype(str)
    obs["batch"] = "batch " + (obs["batch"] + 1).astype(str)
    var = pd.DataFrame(index=simulated_gene_ids(settings.genes))
    return anndata.AnnData(vstack(blocks, "csr"), obs=obs, var=var, uns={"simulated": True})


def _draw_biology(settings: Simulation) -> _Biology:
    random = np.random.default_rng([settings.biology_seed, 0])

    def effects(rows: int, share: float, spread: float) -> Floats:
        shape = (rows, settings.genes)
        return random.normal(0, spread, shape) * (random.random(shape) < share)

    cell_types = random.normal(0, 1.4, settings.genes)
    cell_types = cell_types + effects(settings.cell_types, 0.15, settings.type_spread)
    if settings.enriched:
        cell_types[:, 1] = np.where(np.arange(settings.cell_types), -np.inf, cell_types[0].max())
    marker = _MARKER_LOG_RISE * (np.arange(settings.genes) == 0)
    return _Biology(
        cell_types=cell_types,
        programmes=effects(_PROGRAMMES, _GENES_IN_A_PROGRAMME, _PROGRAMME_SPREAD),
        age=effects(1, 0.05, 0.15)[0],
        sex=effects(1, 0.01, 0.8)[0],
        subtype=cell_types[0] + effects(1, 0.15, 1.2)[0] + marker,
    )


def _draw_donors(settings: Simulation, random: np.random.Generator) -> pd.DataFrame:
    count = settings.cases + settings.controls
    donors = pd.DataFrame(
        {
            "donor": [f"sim{settings.seed}-{index + 1:04d}" for index in range(count)],
            "disease": random.permutation(
                ["case"] * settings.cases + ["control"] * settings.controls
            ),
            "age": random.normal(75, 8, count).round(),
            "sex": random.choice(["female", "male"], count),
            "pmi": random.gamma(4, 4, count).round(1),
            "batch": random.integers(settings.batches, size=count),
        }
    )
    sorted_by_label = np.random.default_rng([settings.seed, 2]).random(count) < settings.confounding
    by_label = (donors["disease"] == "control") * (settings.batches - 1)
    return donors.assign(batch=donors["batch"].mask(sorted_by_label, by_label))


def _draw_counts(shares: Floats, settings: Simulation, random: np.random.Generator) -> csr_matrix:
    depths = settings.depth * random.lognormal(0, 0.35, (len(shares), 1))
    burstiness = random.standard_gamma(4, shares.shape, np.float32) / 4
    return csr_matrix(random.poisson(shares * depths * burstiness).astype(np.int32))
