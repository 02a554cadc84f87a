"""Results that decide no verdict: the strata, each donor's influence, and the permutation null."""

from collections.abc import Sequence

import numpy as np

from capsule.arrays import Bools
from capsule.evidence.facts import CohortFacts, StratumFacts
from capsule.evidence.nulls import Null
from capsule.results.records import ArmNull, Comparison, NullResult, Removal, StratumResult
from capsule.stats.calibrated import Pairs, differences_without
from capsule.stats.multiplicity import holm

_BINS = 40


def stratum_results(
    strata: Sequence[StratumFacts], comparisons: Sequence[Comparison | None]
) -> list[StratumResult]:
    """Two families for Holm's adjustment: every gain, and every AUC against one half."""
    ran = [found for found in comparisons if found]
    of_gains = iter(holm([gain.p_two_sided for found in ran for gain in found.gains.values()]))
    of_aucs = iter(holm([arm.p_greater for found in ran for arm in found.arms.values()]))
    results = []
    for facts, found in zip(strata, comparisons, strict=True):
        if found:
            gains = {
                arm: gain.model_copy(update={"p_holm": next(of_gains)})
                for arm, gain in found.gains.items()
            }
            found = found.model_copy(update={"gains": gains, "short_donors": {}})
        p_holm = {arm: next(of_aucs) for arm in found.arms} if found else {}
        results.append(StratumResult(**dict(facts), comparison=found, p_holm=p_holm))
    return results


def removals(model: Pairs, baseline: Pairs, cohort: CohortFacts) -> list[Removal]:
    found = []
    for group, delta in enumerate(differences_without(model, baseline)):
        members = [cohort.donors[index] for index in np.flatnonzero(model.groups == group)]
        donors = [member.donor for member in members]
        found.append(Removal(donors=donors, label=members[0].label, delta=delta))
    return sorted(found, key=lambda removal: (removal.delta, removal.donors))


def null_result(null: Null, labels: Bools) -> NullResult:
    arms = {
        arm: ArmNull(
            observed=null.observed[arm],
            mean=draws.mean(),
            percentile95=np.percentile(draws, 95),
            p=(1 + (draws >= null.observed[arm]).sum()) / (1 + len(draws)),
            histogram=np.histogram(draws, _BINS, (0, 1))[0].tolist(),
        )
        for arm, draws in null.draws.items()
    }
    draws = len(next(iter(null.draws.values())))
    movable = np.isin(null.groups, np.intersect1d(null.groups[labels], null.groups[~labels]))
    return NullResult(draws=draws, movable_donors=movable.sum(), arms=arms)
