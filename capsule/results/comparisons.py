"""From one analysis's predictions to its AUCs and gains."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from statistics import median

from capsule.choices import BASELINE
from capsule.evidence.scores import Predictions
from capsule.plans.fields import Cap, cap_order
from capsule.results.records import ArmResult, Comparison, Estimator, Gain, HeadToHead
from capsule.stats.bootstrap import bootstrap_difference, resampled_aucs
from capsule.stats.calibrated import calibrated_auc, calibrated_difference
from capsule.stats.calibration import brier_score
from capsule.stats.delong import auc_with_interval, paired_difference
from capsule.stats.external import external_auc
from capsule.stats.multiplicity import holm


def compare(
    arms: Mapping[str, Predictions],
    estimator: Estimator,
    cohort: str,
    cap: Cap,
    cells: Mapping[str, int],
    *,
    draws: int,
    seed: int,
) -> Comparison:
    """`arms` holds the baseline and the models, and `cells` each donor's number of cells."""
    labels = arms[BASELINE].labels
    return Comparison(
        cohort=cohort,
        estimator=estimator,
        cap=str(cap),
        cases=int(labels.sum()),
        controls=int((~labels).sum()),
        cells=sum(cells.values()),
        median_cells=median(cells.values()),
        short_donors={d: n for d, n in cells.items() if cap != "all" and n < cap_order(cap)},
        arms={arm: arm_result(found, estimator) for arm, found in arms.items()},
        gains=gains_over_baseline(arms, draws=draws, seed=seed),
    )


def arm_result(found: Predictions, estimator: Estimator) -> ArmResult:
    pooled = auc_with_interval(found.scores, found.labels)
    tested = None
    if estimator == "calibrated":
        tested = calibrated_auc(found.refitted)
    elif estimator == "external":
        tested = external_auc(found.scores, found.labels)
    auc = tested or pooled
    return ArmResult(
        auc=auc.estimate,
        ci95=auc.ci95,
        variance=auc.variance,
        p_greater=tested.p_greater if tested else None,
        pooled_auc=pooled.estimate,
        delong_ci95=pooled.ci95,
        brier=brier_score(found.probabilities, found.labels),
    )


def gains_over_baseline(
    arms: Mapping[str, Predictions], *, draws: int, seed: int
) -> dict[str, Gain]:
    models = [arm for arm in arms if arm != BASELINE]
    gains = _differences(arms, [(arm, BASELINE) for arm in models], draws, seed)
    return dict(zip(models, gains, strict=True))


def head_to_head(models: Mapping[str, Predictions], *, draws: int, seed: int) -> list[HeadToHead]:
    pairs = list(combinations(models, 2))
    found = zip(pairs, _differences(models, pairs, draws, seed), strict=True)
    return [HeadToHead(**dict(gain), first=a, second=b) for (a, b), gain in found]


def _differences(
    arms: Mapping[str, Predictions], pairs: Sequence[tuple[str, str]], draws: int, seed: int
) -> Iterator[Gain]:
    """By the calibrated test where there are refits, and otherwise by DeLong's."""
    if not pairs:
        return
    any_arm = next(iter(arms.values()))
    labels, scores = any_arm.labels, [found.scores for found in arms.values()]
    resampled = dict(zip(arms, resampled_aucs(scores, labels, draws, seed), strict=True))
    tests = delong = [paired_difference(arms[a].scores, arms[b].scores, labels) for a, b in pairs]
    if any_arm.pairs:
        tests = [calibrated_difference(arms[a].refitted, arms[b].refitted) for a, b in pairs]
    adjusted = holm([test.p_two_sided for test in tests])
    for (a, b), test, p_holm, pooled in zip(pairs, tests, adjusted, delong, strict=True):
        bootstrap = bootstrap_difference(resampled[a], resampled[b], labels)
        yield Gain(
            delta=test.estimate,
            ci95=test.ci95,
            variance=test.variance,
            p_two_sided=test.p_two_sided,
            p_greater=test.p_greater,
            p_holm=p_holm,
            pooled_delta=pooled.estimate,
            delong_ci95=pooled.ci95,
            delong_p_two_sided=pooled.p_two_sided,
            bootstrap_ci95=bootstrap.ci95,
            bootstrap_p_greater=bootstrap.p_greater,
        )
