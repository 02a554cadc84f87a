"""Do clusters of an arm's cell embeddings recover a known subtype? The labels play no part here."""

from collections.abc import Iterator, Sequence

import numpy as np

from capsule.analyses.leiden import cluster
from capsule.arrays import Floats
from capsule.cohorts.subtype import SubtypeSample
from capsule.evidence.clusters import Clusters
from capsule.features.arm import MainArm
from capsule.plans.hypotheses import H2
from capsule.stats.umap import layout

_MOST_DRAWN_CELLS, _MOST_DRAWN_ARMS = 2_000, 4


def find_clusters(arms: Sequence[MainArm], sample: SubtypeSample, rule: H2, seed: int) -> Clusters:
    cells = sample.cells
    count = len(cells.positions)
    drawn = np.sort(np.random.default_rng(seed).permutation(count)[:_MOST_DRAWN_CELLS])
    shown: dict[str, Floats] = {}

    def tables() -> Iterator[Floats]:
        for arm in arms:
            yield (vectors := arm.cell_vectors(cells))
            if len(shown) < _MOST_DRAWN_ARMS:
                shown[arm.name] = vectors[drawn]
        if len(drawn) < count:  # those that are drawn need a graph of their own
            yield from shown.values()

    found, graphs = zip(*cluster(tables(), rule.neighbours, rule.resolution, seed), strict=True)
    theirs = graphs[len(arms) :] or graphs
    return Clusters(
        donors=cells.donors,
        donor_of=cells.donor_of(cells.positions),
        is_subtype=sample.is_subtype,
        marker=sample.marker,
        arms={arm.name: clusters for arm, clusters in zip(arms, found, strict=False)},
        drawn=drawn,
        places={
            name: layout(graph, vectors, seed).astype(np.float32)
            for (name, vectors), graph in zip(shown.items(), theirs, strict=False)
        },
    )
