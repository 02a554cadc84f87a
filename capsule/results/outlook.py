"""The chance of passing H1, laid out over gains and numbers of donors."""

from typing import Literal

from capsule.choices import BASELINE
from capsule.plans.hypotheses import H1
from capsule.plans.schema import FEWEST_IN_A_CLASS, Plan
from capsule.results.records import Comparison, Outlook, Prospect
from capsule.stats.power import WANTED_POWER, Power, Thresholds, noise_of, observed_noise

_GAINS = [step / 100 for step in range(51)]
_MULTIPLES = (0.5, 2, 4, 8)


def thresholds_of(plan: Plan) -> Thresholds:
    rule = plan.hypotheses.h1 or H1()
    return Thresholds(rule.min_auc, rule.min_gain, rule.alpha)


def observed_outlook(plan: Plan, primary: Comparison, model: str) -> Outlook | None:
    gain, baseline = primary.gains[model], primary.arms[BASELINE]
    if not (gain.variance and gain.ci95):
        return None
    noise = noise_of(primary.arms[model].variance or 0, baseline.variance or 0, gain.variance)
    spread = observed_noise(noise, primary.cases + primary.controls)
    power = Power(primary.cases, primary.controls, baseline.auc, spread, thresholds_of(plan))
    return outlook(power, "observed", ruled_out_above=gain.ci95[1])


def outlook(
    power: Power, noise: Literal["assumed", "observed"], ruled_out_above: float | None = None
) -> Outlook:
    gains = [gain for gain in _GAINS if round(power.baseline_auc + gain, 12) <= 1]

    def prospect(multiple: float) -> Prospect:
        donors = round(multiple * (power.cases + power.controls))
        chances = [power.chance(gain, donors) for gain in gains]
        return Prospect(
            donors=donors, detectable_gain=power.detectable_gain(donors), chances=chances
        )

    smaller = min(power.cases, power.controls)
    return Outlook(
        noise=noise,
        cases=power.cases,
        controls=power.controls,
        baseline_auc=power.baseline_auc,
        gain_spread=power.noise(power.cases, power.controls, 0).gain,
        wanted=WANTED_POWER,
        gains=gains,
        donors_needed=[power.donors_needed(gain) for gain in gains],
        own=prospect(1),
        others=[prospect(times) for times in _MULTIPLES if times * smaller >= FEWEST_IN_A_CLASS],
        ruled_out_above=ruled_out_above,
    )
