"""Do the intervals cover, and the tests keep their size? See docs/calibration.md."""

import pytest
from joblib import Parallel, delayed
from scipy.stats import norm

from capsule.cohorts.selection import at_cap
from capsule.features.baseline import Baseline
from capsule.features.controls import Pseudobulk
from capsule.plans.analysis import BaselinePlan
from capsule.stats.classifier import all_but_one
from capsule.stats.power import Power, Thresholds, assumed_noise
from tests.builders import opened
from tests.oracles.calibration import Setting, Shuffled, could_be_within, trials

SEED = 2028  # the method was settled on other seeds
ROWS = {  # each with its number of cohorts, and the coverage that it must reach
    "73/24, 0.5, 50": (Setting(73, 24, (0.5, 0.5), (50, 50)), 500, (0.93, 0.98)),
    "73/24, 0.8, 50": (Setting(73, 24, (0.8, 0.8), (50, 50)), 500, (0.93, 0.98)),
    "73/24, 0.8, 768": (Setting(73, 24, (0.8, 0.8), (768, 50)), 500, (0.93, 0.98)),
    "20/20, 0.8, 50, heavy-tailed": (
        Setting(20, 20, (0.8, 0.8), (50, 50), "heavy-tailed"),
        500,
        (0.93, 0.98),
    ),
    "200/200, 0.8, 50": (Setting(200, 200, (0.8, 0.8), (50, 50)), 200, (0.93, 0.98)),
    "13/10, 0.8, 50": (Setting(13, 10, (0.8, 0.8), (50, 50)), 500, (0.92, 1)),
    "13/10, 0.5, 768": (Setting(13, 10, (0.5, 0.5), (768, 50)), 500, (0.92, 1)),
    "73/24, 0.5, 1, binary": (Setting(73, 24, (0.5, 0.5), (1, 1), "binary"), 500, (0.92, 1)),
}
COLUMNS = {
    "Intervals": [
        "truth",
        "bias",
        "pooled bias",
        "gain bias",
        "width",
        "auc covered",
        "DeLong auc covered",
        "gain covered",
        "DeLong gain covered",
    ],
    "False positives": [
        "auc false",
        "DeLong auc false",
        "gain false",
        "DeLong gain false",
        "bootstrap gain false",
        "two-sided",
        "DeLong two-sided",
    ],
}


def on_every_core(work, tasks):
    return Parallel(n_jobs=-1)(delayed(work)(task) for task in tasks)


@pytest.fixture
def measured(table):
    def measure(name, setting, cohorts):
        found = trials(setting, cohorts, SEED, on_every_core)
        for title, columns in COLUMNS.items():
            table(title, {"Cases/controls, AUC, features": name, **found[columns].mean()})
        return found

    return measure


def check(found, coverage):
    for column in ("auc covered", "gain covered"):
        assert could_be_within(found[column], *coverage), column
    for column in ("auc false", "gain false", "two-sided"):
        assert could_be_within(found[column], 0, 0.065), column
    assert abs(found["bias"].mean()) < 0.02


@pytest.mark.parametrize("name", ROWS)
def test_simulated_cohorts(measured, name):
    setting, cohorts, coverage = ROWS[name]
    check(measured(name, setting, cohorts), coverage)


def test_a_real_cohort_with_shuffled_labels(measured, reference):
    columns = {"donor": "donor_id", "case": "ASD", "control": "Control"}
    with opened(reference / "data/velmeshev2019/cortex.h5ad", **columns) as cohort:
        cells, training = at_cap(cohort, "all"), all_but_one(cohort.labels)
        arms = Baseline(BaselinePlan()), Pseudobulk(BaselinePlan())
        features = tuple(arm.fold_features(cells, training) for arm in arms)
    check(measured("13/10, real, shuffled", Shuffled(cells.labels, features), 500), (0.92, 1))


def test_a_lone_feature(measured):
    """Choosing its sign makes a one-sided test nearly two-sided, so here the method falls short."""
    found = measured("73/24, 0.5, 1", Setting(73, 24, (0.5, 0.5), (1, 1)), 500)
    assert found["auc covered"].mean() > found["DeLong auc covered"].mean()


def test_power(table):
    found = trials(Setting(73, 24, (0.87, 0.75), (50, 50)), 500, SEED, on_every_core)
    gain, spread = found["true gain"].mean(), found["gain bias"].std()
    baseline = (found["truth"] - gain).mean()
    correlation = found["bias"].corr(found["bias"] - found["gain bias"])
    noise = assumed_noise(baseline, correlation, 50)
    power = Power(73, 24, baseline, noise, Thresholds(0.75, 0.05, 0.05))
    passed = (found["auc"] > 0.75) & (found["gain"] >= 0.05) & found["two-sided"]
    rows = {
        "One-sided test": (found["one-sided"], (found["gain"] > norm.ppf(0.95) * spread).mean()),
        "Two-sided test": (
            found["two-sided"],
            (found["gain"].abs() > norm.ppf(0.975) * spread).mean(),
        ),
        "All of H1, against `capsule power`": (passed, power.chance(gain)),
    }
    for name, (ours, expected) in rows.items():
        table("Power", {"Test": name, "true gain": gain, "ours": ours.mean(), "peer": expected})
    for ours, expected in rows.values():
        assert abs(ours.mean() - expected) <= 0.1
