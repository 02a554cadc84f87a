"""H5: the classifier, applied unchanged, tells cases from controls in every external cohort."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H5


@pytest.mark.rule("H5")
def test_h5_classifier_transfers(trial: Trial, rule: H5) -> None:
    """The model's classifier transfers to external cohorts."""
    cohorts, transfer = trial.plan.deciding_h5, trial.results.transfer
    evaluated = {cohort: transfer[cohort] for cohort in cohorts if cohort in transfer}
    missing = [cohort for cohort in cohorts if cohort not in evaluated]
    if not evaluated:
        trial.not_testable(
            f"No data for {', '.join(missing)}." if missing else "The plan has no external cohort."
        )
    model = trial.model()
    clauses = []
    for cohort, comparison in evaluated.items():
        found = comparison.arms[model]
        lower_bound = found.ci95[0] if found.ci95 else None
        clauses += [
            clause(f"{cohort}: AUC", found.auc, "≥", rule.min_auc, found.ci95),
            clause(f"{cohort}: lower 95% bound", lower_bound, "≥", rule.min_lower_bound),
        ]
    trial.decide(*clauses, missing_cohorts=missing)
