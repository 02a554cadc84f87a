"""H1: the model tells cases from controls, and does so better than the baseline."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.schema import H1


@pytest.mark.rule("H1")
def test_h1_model_beats_the_baseline(trial: Trial, rule: H1) -> None:
    model, primary = trial.model(), trial.results.primary
    gain = primary.gains[model]
    trial.decide(
        clause("AUC", primary.arms[model].auc, ">", rule.min_auc),
        clause("AUC minus the baseline's", gain.delta, "≥", rule.min_gain),
        clause("Two-sided paired DeLong p", gain.delong_p_two_sided, "<", rule.alpha),
    )
