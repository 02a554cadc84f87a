"""H1: the model tells cases from controls, and does so better than the baseline.

A plan that must honour a registration decides H1 on the registered analysis, and adds H1c: the
same thresholds on the calibrated one.
"""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H1
from capsule.published.quoted import QuotedComparison
from capsule.results.records import Comparison


def decide(trial: Trial, rule: H1, analysis: Comparison | QuotedComparison) -> None:
    model = trial.model()
    found, gain = analysis.arms[model], analysis.gains[model]
    auc, test = (
        ("AUC", "calibrated") if analysis.estimator == "calibrated" else ("Pooled AUC", "DeLong")
    )
    trial.decide(
        clause(auc, found.auc, ">", rule.min_auc, found.ci95),
        clause(f"{auc} minus the baseline's", gain.delta, "≥", rule.min_gain, gain.ci95),
        clause(f"Two-sided paired {test} p", gain.p_two_sided, "<", rule.alpha),
    )


@pytest.mark.rule("H1")
def test_h1_model_beats_the_baseline(trial: Trial, rule: H1) -> None:
    """The model beats the baseline."""
    decide(trial, rule, getattr(trial.results, rule.analysis))


@pytest.mark.rule("H1c")
def test_h1c_and_does_so_on_the_calibrated_analysis(trial: Trial) -> None:
    """The model beats the baseline by the calibrated analysis too."""
    assert trial.plan.hypotheses.h1
    decide(trial, trial.plan.hypotheses.h1, trial.results.primary)
