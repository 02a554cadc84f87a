"""A replication's values beside the published ones."""

from collections.abc import Iterator

from capsule.choices import BASELINE
from capsule.published.quoted import QuotedArm, QuotedGain, read_quoted
from capsule.results.records import ArmResult, Beside, Gain, Results
from capsule.stats.delong import Interval


def beside_published(results: Results) -> list[Beside]:
    """Like with like: pooled AUCs, DeLong's and the bootstrap's intervals, and trained weights."""
    quoted, ours = read_quoted(), results.registered or results.primary
    theirs = quoted.plan.models[0].arm
    models = results.facts.models.items()
    model = next(
        (arm for arm, one in models if one.family == "Geneformer" and not one.untrained), ""
    )
    arms = (("Geneformer", model, theirs), ("Baseline", BASELINE, BASELINE))
    rows = []
    for name, our_arm, their_arm in arms:
        found, published = ours.arms.get(our_arm), quoted.primary.arms[their_arm]
        rows.append(_auc(f"{name}: pooled AUC", found, published))
        rows += _plain(f"{name}: Brier score", found.brier if found else None, published.brier)
    gain, published_gain = ours.gains.get(model), quoted.primary.gains[theirs]
    rows.append(_gain("Pooled difference", gain, published_gain))
    p = gain.bootstrap_p_greater if gain else None
    rows += _plain("Its one-sided bootstrap p", p, published_gain.bootstrap_p_greater)
    null = results.permutation.arms.get(model) if results.permutation else None
    rows += _plain(
        "Geneformer: null's 95th percentile",
        null.percentile95 if null else None,
        quoted.null_percentile95,
    )
    levels = {level.cap: level.gains.get(model) for level in results.levels}
    for level in quoted.levels:
        name = f"Pooled difference at {level.cap} nuclei"
        rows.append(_gain(name, levels.get(level.cap), level.gains[theirs]))
    for cohort, published_cohort in quoted.transfer.items():
        named = (one.arms for name, one in results.transfer.items() if cohort in name.lower())
        external = next(named, {})
        for name, our_arm, their_arm in arms:
            quantity = f"{name}: AUC on {cohort.capitalize()}"
            rows.append(_auc(quantity, external.get(our_arm), published_cohort.arms[their_arm]))
    return rows


def _auc(quantity: str, ours: ArmResult | None, quoted: QuotedArm) -> Beside:
    value, ci95 = (ours.pooled_auc, ours.delong_ci95) if ours else (None, None)
    return _row(quantity, value, ci95, quoted.auc, quoted.ci95)


def _gain(quantity: str, ours: Gain | None, quoted: QuotedGain) -> Beside:
    value, ci95 = (ours.pooled_delta, ours.bootstrap_ci95) if ours else (None, None)
    return _row(quantity, value, ci95, quoted.delta, quoted.ci95)


def _plain(quantity: str, ours: float | None, quoted: float | None) -> Iterator[Beside]:
    if quoted is not None:
        yield _row(quantity, ours, None, quoted, None)


def _row(
    quantity: str,
    ours: float | None,
    our_ci95: Interval | None,
    quoted: float,
    ci95: Interval | None,
) -> Beside:
    return Beside(quantity=quantity, ours=ours, our_ci95=our_ci95, quoted=quoted, quoted_ci95=ci95)
