"""H3's results, from the cells' scores in the evidence."""

from scipy.special import expit

from capsule.choices import BASELINE
from capsule.evidence.cell_scores import (
    CellScores,
    fine_tuning_analysis,
    from_random_arm,
    tuned_arm,
)
from capsule.evidence.scores import Predictions
from capsule.evidence.whole import Evidence
from capsule.plans.schema import Plan
from capsule.results.comparisons import arm_result, gains_over_baseline
from capsule.results.records import FineTuned


def fine_tuning_results(evidence: Evidence) -> dict[str, dict[str, FineTuned]]:
    results: dict[str, dict[str, FineTuned]] = {}
    for cohort in evidence.plan.deciding_h3:
        found = evidence.cell_scores.get(fine_tuning_analysis(cohort))
        for model in evidence.facts.models:
            if found and tuned_arm(model) in found.arms:
                results.setdefault(model, {})[cohort] = _compared(found, model, evidence.plan)
    return results


def _compared(found: CellScores, model: str, plan: Plan) -> FineTuned:
    labels = found.labels
    scores = (found.donor_scores(arm) for arm in (tuned_arm(model), from_random_arm(model)))
    tuned, random = (Predictions(labels, values, expit(values), None) for values in scores)
    arms = {model: tuned, BASELINE: random}
    return FineTuned(
        cases=int(labels.sum()),
        controls=int((~labels).sum()),
        cells=len(found.donor_of),
        tuned=arm_result(tuned, "external"),
        from_random_weights=arm_result(random, "external"),
        gain=gains_over_baseline(arms, draws=plan.bootstrap_draws, seed=plan.seed)[model],
    )
