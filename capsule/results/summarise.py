"""Computes the results from a run folder's evidence alone."""

from collections.abc import Iterator, Mapping
from math import isqrt
from pathlib import Path

from capsule.choices import BASELINE
from capsule.evidence import scores as names
from capsule.evidence.facts import Facts, StratumFacts
from capsule.evidence.scores import PRIMARY, REGISTERED, Predictions
from capsule.evidence.tables import Row
from capsule.evidence.whole import Evidence
from capsule.plans.fields import Cap
from capsule.plans.schema import Plan, adjusted_arm
from capsule.plans.training import TransferPlan
from capsule.published.quoted import read_quoted
from capsule.results.beside import beside_published
from capsule.results.cautions import cautions
from capsule.results.comparisons import compare, gains_over_baseline, head_to_head
from capsule.results.controls import control_results
from capsule.results.exploratory import null_result, removals, stratum_results
from capsule.results.fine_tuning import fine_tuning_results
from capsule.results.genes import gene_results, gene_tables
from capsule.results.outlook import observed_outlook
from capsule.results.records import Comparison, Curves, Estimator, Gain, Level, Outline, Results
from capsule.results.subtypes import subtype_results
from capsule.results.transfer import CellResults
from capsule.results.transfer_cautions import transfer_cautions
from capsule.results.transfer_records import TransferResults
from capsule.stats.calibration import calibration_curve
from capsule.stats.roc import roc_curve

_MOST_BINS = 10


AnyResults = Results | TransferResults


def summarise(stored: Evidence) -> AnyResults:
    section = stored.plan.transfer
    return _of_transfer(stored, section) if section else _of_comparison(stored)


def read_results(folder: Path, plan: Plan) -> AnyResults:
    return TransferResults.read(folder) if plan.transfer else Results.read(folder)


def result_tables(results: AnyResults) -> dict[str, Iterator[Row]]:
    return gene_tables(results.genes) if isinstance(results, TransferResults) else {}


def _outline(stored: Evidence) -> Outline:
    facts = stored.facts
    return Outline(
        simulated=any(cohort.simulated for cohort in facts.cohorts.values()),
        untrained=any(model.untrained for model in facts.models.values()),
        exploratory=stored.lock.exploratory,
        warnings=[],
        facts=facts,
        plan=stored.plan.in_full(),
        history=stored.lock.history,
    )


def _of_transfer(stored: Evidence, section: TransferPlan) -> TransferResults:
    # Without the model, the groups were split and nothing else was done.
    cells, ran = CellResults(stored, section), bool(stored.facts.models)
    results = TransferResults(
        **dict(_outline(stored)),
        analyses=list(cells.analyses()) if ran else [],
        advantages=list(cells.advantages()) if ran else [],
        genes=gene_results(stored.attention, section.attention, stored.plan.seed),
    )
    return results.model_copy(update={"warnings": transfer_cautions(stored.plan, results)})


def _of_comparison(stored: Evidence) -> Results:
    plan, facts = stored.plan, stored.facts
    predictions = {name: scores.predictions() for name, scores in stored.analyses.items()}
    evidence = _Analyses(plan, facts, predictions)
    primary, arms = evidence.compare(PRIMARY), evidence.analyses[PRIMARY]
    results = Results(
        **dict(_outline(stored)),
        primary=primary,
        registered=evidence.compare(REGISTERED, "registered") if plan.has_registered else None,
        levels=evidence.levels(),
        transfer={
            name: evidence.compare(names.transfer_analysis(name), "external", cohort=name)
            for name in plan.external
            if name in facts.cohorts
        },
        head_to_head=head_to_head(
            {arm: arms[arm] for arm in facts.models}, draws=plan.bootstrap_draws, seed=plan.seed
        ),
        subtypes=subtype_results(stored),
        fine_tuned=fine_tuning_results(stored),
        curves={arm: _curves(arms[arm]) for arm in primary.arms},
        permutation=null_result(stored.null, arms[BASELINE].labels) if stored.null else None,
        controls=control_results(arms, facts),
        adjusted_gains=evidence.adjusted_gains(),
        strata=stratum_results(facts.strata, [evidence.stratum(one) for one in facts.strata]),
        removals={
            arm: removals(arms[arm].refitted, arms[BASELINE].refitted, facts.cohorts[plan.primary])
            for arm in facts.models
        },
        resampled={
            seed: evidence.compare(names.seed_analysis(seed), cells=cells)
            for seed, cells in facts.resampled_cells.items()
        },
        power={arm: observed_outlook(plan, primary, arm) for arm in facts.models},
        quoted=read_quoted().elsewhere,
        beside_published=[],
    )
    if plan.has_published_values:
        results = results.model_copy(update={"beside_published": beside_published(results)})
    return results.model_copy(update={"warnings": cautions(plan, results)})


class _Analyses:
    def __init__(
        self, plan: Plan, facts: Facts, analyses: Mapping[str, Mapping[str, Predictions]]
    ) -> None:
        self.plan, self.facts, self.analyses = plan, facts, analyses
        self.main_arms = [BASELINE, *facts.models]

    def compare(
        self,
        analysis: str,
        estimator: Estimator = "calibrated",
        *,
        cohort: str | None = None,
        cap: Cap | None = None,
        cells: Mapping[str, int] | None = None,
        draws: int | None = None,
    ) -> Comparison:
        """What is not given is as in the primary analysis."""
        cohort, cap = cohort or self.plan.primary, cap or self.plan.cells
        donors = self.facts.cohorts[cohort].donors
        return compare(
            {arm: self.analyses[analysis][arm] for arm in self.main_arms},
            estimator,
            cohort,
            cap,
            cells or {donor.donor: donor.cells[str(cap)] for donor in donors},
            draws=draws or self.plan.bootstrap_draws,
            seed=self.plan.seed,
        )

    def levels(self) -> list[Level]:
        if (rule := self.plan.hypotheses.over_levels) is None:
            return []
        donors, levels = self.facts.cohorts[self.plan.primary].donors, []
        for below, cap in zip([None, *rule.levels], rule.levels, strict=False):
            found = self.compare(names.level_analysis(cap), cap=cap, draws=rule.bootstrap_draws)
            # Samples are nested, so equal counts mean the same cells.
            same = sum(donor.cells[str(cap)] == donor.cells.get(str(below)) for donor in donors)
            levels.append(Level(**dict(found), unchanged_donors=same))
        return levels

    def stratum(self, facts: StratumFacts) -> Comparison | None:
        analysis = names.stratum_analysis(facts.kind, facts.name)
        return self.compare(analysis, cells=facts.cells) if analysis in self.analyses else None

    def adjusted_gains(self) -> dict[str, Gain]:
        if adjusted_arm(BASELINE) not in self.facts.controls:
            return {}
        arms = {arm: self.analyses[PRIMARY][adjusted_arm(arm)] for arm in self.main_arms}
        return gains_over_baseline(arms, draws=self.plan.bootstrap_draws, seed=self.plan.seed)


def _curves(found: Predictions) -> Curves:
    labels, scores, probabilities, _ = found
    false, true = roc_curve(scores, labels)
    bins = min(_MOST_BINS, max(2, isqrt(len(labels) // 2)))
    return Curves(
        false_positive_rate=false.tolist(),
        true_positive_rate=true.tolist(),
        case_probabilities=probabilities[labels].tolist(),
        control_probabilities=probabilities[~labels].tolist(),
        calibration=calibration_curve(probabilities, labels, bins),
    )
