"""H2: among the Leiden clusters of a model's cell embeddings, the marker's is a known subtype."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H2


@pytest.mark.rule("H2")
def test_h2_clusters_recover_the_subtype(trial: Trial, rule: H2) -> None:
    """The model's clusters recover a subtype."""
    trial.needs(trial.plan.clustered, "the cohort with the subtype's cells")
    subtypes = trial.results.subtypes
    assert subtypes
    if subtypes.untestable:
        trial.not_testable(subtypes.untestable)
    found = subtypes.arms[trial.model()]
    trial.decide(clause("Adjusted Rand index", found.ari, "≥", rule.min_ari, found.ci95))
