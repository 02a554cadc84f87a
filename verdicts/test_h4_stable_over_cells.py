"""H4: the model's gain over the baseline does not depend on the number of cells a donor."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.schema import H4


@pytest.mark.rule("H4")
def test_h4_gain_is_stable_across_levels(trial: Trial, rule: H4) -> None:
    model, levels = trial.model(), trial.results.levels
    gains = [level.gains[model].delta for level in levels]
    trivial = any(level.unchanged_donors > (level.cases + level.controls) / 2 for level in levels)
    span = None if trivial else max(gains) - min(gains)
    trial.decide(
        clause("Span of the AUC difference across levels", span, "≤", rule.max_span),
        why_undefined="Two levels select the same cells for most donors, so stability is trivial.",
    )
