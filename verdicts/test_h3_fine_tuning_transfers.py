"""H3: fine-tuned on one cohort, the model transfers, and better than from random weights."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H3
from capsule.results.records import Results


@pytest.mark.rule("H3")
def test_h3_fine_tuning_transfers(trial: Trial, rule: H3) -> None:
    """The fine-tuned model transfers to external cohorts."""
    trial.needs(rule.source, "the cohort to fine-tune on")
    results, cohorts = trial.results, trial.plan.deciding_h3
    if not (isinstance(results, Results) and set(cohorts) & results.facts.cohorts.keys()):
        trial.not_testable(
            f"No data for {', '.join(cohorts)}." if cohorts else "The plan has no cohort to test."
        )
    if not results.fine_tuned:
        trial.not_run("No model was fine-tuned.")
    if (model := trial.model()) not in results.fine_tuned:
        trial.not_run("It does not run on capsule's encoder, so it cannot be fine-tuned.")
    clauses = []
    for cohort, found in results.fine_tuned[model].items():
        tuned, gain = found.tuned, found.gain
        clauses += [
            clause(f"{cohort}: AUC", tuned.auc, "≥", rule.min_auc, tuned.ci95),
            clause(
                f"{cohort}: gain over random weights", gain.delta, "≥", rule.min_gain, gain.ci95
            ),
        ]
    missing = [cohort for cohort in cohorts if cohort not in results.fine_tuned[model]]
    trial.decide(*clauses, missing_cohorts=missing)
