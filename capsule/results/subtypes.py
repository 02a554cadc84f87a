"""H2's results, from the clusters in the evidence."""

from collections.abc import Iterator

import numpy as np

from capsule.choices import BASELINE
from capsule.evidence.clusters import Clusters
from capsule.evidence.whole import Evidence
from capsule.results.records import Cluster, Recovery, Subtypes
from capsule.stats.agreement import agreement
from capsule.wording import percent

_ONE_DONORS_SHARE = 0.75


def subtype_results(evidence: Evidence) -> Subtypes | None:
    """None where the plan has no H2, or its cohort is absent."""
    rule, found = evidence.plan.hypotheses.h2, evidence.clusters
    if why := evidence.facts.subtypes_untestable:
        return Subtypes(untestable=why)
    if rule is None or found is None:
        return None
    arms = {}
    for arm in (BASELINE, *evidence.facts.models):
        by_cell = found.arms[arm], found.is_subtype, found.marker, found.donor_of
        agreed = agreement(*by_cell, rule.bootstrap_draws, evidence.plan.seed)
        arms[arm] = Recovery(**vars(agreed), clusters=list(_described(found, arm)))
    return Subtypes(
        cells=len(found.marker),
        subtype_cells=int(found.is_subtype.sum()),
        donors=dict(zip(found.donors, np.bincount(found.donor_of).tolist(), strict=True)),
        arms=arms,
    )


def _described(found: Clusters, arm: str) -> Iterator[Cluster]:
    for number in range(found.arms[arm].max() + 1):
        inside = found.arms[arm] == number
        donors, cells = np.unique(found.donor_of[inside], return_counts=True)
        yield Cluster(
            cells=int(inside.sum()),
            subtype_share=float(found.is_subtype[inside].mean()),
            marker_mean=float(found.marker[inside].mean()),
            largest_donor_share=float(cells.max() / cells.sum()),
            donors={found.donors[d]: n for d, n in zip(donors, cells.tolist(), strict=True)},
        )


def subtype_cautions(subtypes: Subtypes | None) -> Iterator[str]:
    for arm, found in subtypes.arms.items() if subtypes else ():
        if len(found.clusters) == 1:
            yield f"H2: {arm} gave one cluster. Check that its vectors differ, and the resolution."
        elif (share := found.clusters[found.chosen].largest_donor_share) >= _ONE_DONORS_SHARE:
            yield (
                f"H2: {percent(share)} of the marker's cluster in {arm} is from one donor, so it "
                "may be that donor and not a subtype."
            )
