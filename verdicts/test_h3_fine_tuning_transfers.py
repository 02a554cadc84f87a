"""H3: fine-tuned on one cohort, the model transfers, and better than from random weights."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H3
from capsule.published.quoted import Quoted


@pytest.mark.rule("H3")
def test_h3_fine_tuning_transfers(trial: Trial, rule: H3) -> None:
    """The fine-tuned model transfers to external cohorts."""
    trial.needs(rule.source, "the cohort to fine-tune on")
    results = trial.results
    if not isinstance(results, Quoted) or not results.fine_tuned:
        trial.not_run("No model was fine-tuned.")
    clauses = []
    for cohort, found in results.fine_tuned.items():
        gain = found.auc - found.from_random_weights
        clauses += [
            clause(f"{cohort}: AUC", found.auc, "≥", rule.min_auc),
            clause(f"{cohort}: AUC minus that from random weights", gain, "≥", rule.min_gain),
        ]
    missing = [cohort for cohort in trial.plan.deciding_h5 if cohort not in results.fine_tuned]
    trial.decide(*clauses, missing_cohorts=missing)
