"""H2: clusters of the model's cell embeddings recover a known subtype."""

import pytest

from capsule.judge.clauses import clause
from capsule.judge.trial import Trial
from capsule.published.quoted import H2, Quoted


@pytest.mark.rule("H2")
def test_h2_clusters_recover_the_subtype(trial: Trial, rule: H2) -> None:
    """The model's clusters recover a subtype."""
    results = trial.results
    assert isinstance(results, Quoted)
    if rule.cells in results.absent_cells:
        trial.not_testable(f"The available cohorts hold no {rule.cells} nuclei.")
    if (model := trial.model()) not in results.subtype_ari:
        trial.not_run("The cells were not clustered.")
    trial.decide(clause("Adjusted Rand index", results.subtype_ari[model], "≥", rule.min_ari))
