"""H2: clusters of the model's cell embeddings recover a known subtype."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.plans.hypotheses import H2
from capsule.published.quoted import Quoted


@pytest.mark.rule("H2")
def test_h2_clusters_recover_the_subtype(trial: Trial, rule: H2) -> None:
    """The model's clusters recover a subtype."""
    trial.needs(rule.cohort, "the cohort with the subtype's cells")
    model, results = trial.model(), trial.results
    if not isinstance(results, Quoted) or model not in results.subtype_ari:
        trial.not_run("The cells were not clustered.")
    trial.decide(clause("Adjusted Rand index", results.subtype_ari[model], "≥", rule.min_ari))
