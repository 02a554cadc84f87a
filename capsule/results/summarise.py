"""Computes the results from a run folder's evidence alone."""

from math import isqrt
from pathlib import Path
from statistics import median

from capsule.choices import BASELINE
from capsule.evidence.facts import CohortFacts, Facts
from capsule.evidence.scores import (
    PRIMARY,
    Predictions,
    level_analysis,
    read_predictions,
    transfer_analysis,
)
from capsule.plans.loading import load_plan
from capsule.plans.locking import checked_lock
from capsule.plans.schema import Cap, Plan, cap_order
from capsule.results.cautions import cautions
from capsule.results.records import ArmResult, Comparison, Curves, Gain, Level, Results
from capsule.stats.bootstrap import paired_bootstrap
from capsule.stats.calibration import brier_score, calibration_curve
from capsule.stats.delong import auc_with_interval, paired_difference
from capsule.stats.multiplicity import holm
from capsule.stats.roc import roc_curve

_MOST_BINS = 10


def summarise(folder: Path) -> Results:
    source = load_plan(folder / "plan.yaml")
    plan, facts, analyses = source.plan, Facts.read(folder), read_predictions(folder)
    exploratory = checked_lock(source).exploratory

    def compare(analysis: str, cohort: str) -> Comparison:
        return _compare(
            analyses[analysis], facts.cohorts[cohort], plan.cells, plan.bootstrap_draws, plan.seed
        )

    primary = compare(PRIMARY, plan.primary)
    transfer = {
        name: compare(transfer_analysis(name), name)
        for name in plan.external
        if name in facts.cohorts
    }
    return Results(
        simulated=any(cohort.simulated for cohort in facts.cohorts.values()),
        untrained=any(model.untrained for model in facts.models.values()),
        exploratory=exploratory,
        warnings=cautions(plan, facts, [primary, *transfer.values()], exploratory=exploratory),
        primary=primary,
        levels=_levels(plan, facts.cohorts[plan.primary], analyses),
        transfer=transfer,
        curves={arm: _curves(found) for arm, found in analyses[PRIMARY].items()},
        facts=facts,
    )


def _compare(
    arms: dict[str, Predictions], cohort: CohortFacts, cap: Cap, draws: int, seed: int
) -> Comparison:
    labels, baseline, _ = arms[BASELINE]
    cells = {donor.donor: donor.cells[str(cap)] for donor in cohort.donors}
    models = {arm: found.scores for arm, found in arms.items() if arm != BASELINE}
    tests = [paired_difference(scores, baseline, labels) for scores in models.values()]
    adjusted = holm([test.p_two_sided for test in tests])
    gains = {}
    for (arm, scores), test, p_holm in zip(models.items(), tests, adjusted, strict=True):
        bootstrap = paired_bootstrap(scores, baseline, labels, draws=draws, seed=seed)
        gains[arm] = Gain(
            delta=test.estimate,
            delong_ci95=test.ci95,
            delong_p_two_sided=test.p_two_sided,
            delong_p_holm=p_holm,
            bootstrap_ci95=bootstrap.ci95,
            bootstrap_p_greater=bootstrap.p_greater,
        )
    return Comparison(
        cohort=cohort.name,
        cap=str(cap),
        cases=int(labels.sum()),
        controls=int((~labels).sum()),
        cells=sum(cells.values()),
        median_cells=median(cells.values()),
        short_donors={d: n for d, n in cells.items() if cap != "all" and n < cap_order(cap)},
        arms={arm: _arm_result(found) for arm, found in arms.items()},
        gains=gains,
    )


def _arm_result(found: Predictions) -> ArmResult:
    auc = auc_with_interval(found.scores, found.labels)
    brier = brier_score(found.probabilities, found.labels)
    return ArmResult(auc=auc.estimate, ci95=auc.ci95, brier=brier)


def _levels(
    plan: Plan, cohort: CohortFacts, analyses: dict[str, dict[str, Predictions]]
) -> list[Level]:
    if (rule := plan.hypotheses.h4) is None:
        return []
    levels = []
    for below, cap in zip([None, *rule.levels], rule.levels, strict=False):
        arms = analyses[level_analysis(cap)]
        found = _compare(arms, cohort, cap, rule.bootstrap_draws, plan.seed)
        # Samples are nested, so equal counts mean the same cells.
        same = sum(donor.cells[str(cap)] == donor.cells.get(str(below)) for donor in cohort.donors)
        levels.append(Level(**dict(found), unchanged_donors=same))
    return levels


def _curves(found: Predictions) -> Curves:
    labels, scores, probabilities = found
    false, true = roc_curve(scores, labels)
    bins = min(_MOST_BINS, max(2, isqrt(len(labels) // 2)))
    return Curves(
        false_positive_rate=false.tolist(),
        true_positive_rate=true.tolist(),
        case_probabilities=probabilities[labels].tolist(),
        control_probabilities=probabilities[~labels].tolist(),
        calibration=calibration_curve(probabilities, labels, bins),
    )
