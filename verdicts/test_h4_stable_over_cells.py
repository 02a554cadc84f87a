"""H4: the model's gain over the baseline does not depend on the number of cells a donor.

H4s is the same rule at substitute levels, and never stands in for H4.
"""

import pytest

from capsule.choices import BASELINE
from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H4
from capsule.wording import joined


def decide(trial: Trial, rule: H4) -> None:
    model, ran = trial.model(), {level.cap: level for level in trial.results.levels}
    if missing := [str(cap) for cap in rule.levels if str(cap) not in ran]:
        trial.not_run(f"The levels of {joined(missing)} cells a donor were not run.")
    levels = [ran[str(cap)] for cap in rule.levels]
    gains = [level.gains[model] for level in levels]
    span = max(gain.delta for gain in gains) - min(gain.delta for gain in gains)
    trivial = None
    if any(level.unchanged_donors > (level.cases + level.controls) / 2 for level in levels):
        trivial = "two levels select the same cells for most donors"
    elif span == 0 and all(gain.ci95 is None for gain in gains):
        trivial = "the difference has no variance at any level"
    elif span == 0 and all(
        level.arms[arm].auc == 1 for level in levels for arm in (model, BASELINE)
    ):
        trivial = "both arms are perfect at every level"
    trial.decide(
        clause(
            "Span of the AUC difference",
            None if trivial else span,
            "≤",
            rule.max_span,
        ),
        why_undefined=f"Stability is trivial, since {trivial}.",
    )


@pytest.mark.rule("H4")
def test_h4_gain_is_stable_across_levels(trial: Trial, rule: H4) -> None:
    """The model's difference from the baseline is stable over numbers of cells."""
    decide(trial, rule)


@pytest.mark.rule("H4s")
def test_h4s_and_across_the_substitute_levels(trial: Trial, rule: H4) -> None:
    """The model's difference from the baseline is stable over the substitute levels."""
    decide(trial, rule)
