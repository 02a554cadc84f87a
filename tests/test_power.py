import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from capsule.stats.power import Power, Thresholds, assumed_noise, noise_of, observed_noise
from tests.oracles.calibration import Setting, trials

H1 = Thresholds(min_auc=0.75, min_gain=0.05, alpha=0.05)


@pytest.mark.parametrize(
    ("baseline", "gain", "donors"), [(0.6, 0.15, 97), (0.7, 0.06, 970), (0.8, 0, 97)]
)
def test_the_chance_is_that_of_drawing_estimates_that_meet_every_clause(baseline, gain, donors):
    covariance = np.array([[0.0025, 0.0015], [0.0015, 0.0036]])
    noise = observed_noise(noise_of(0.0025, 0.0036, 0.0031), 97)
    scale = 97 / donors
    model, other = (
        np.random.default_rng(0)
        .multivariate_normal([baseline + gain, baseline], covariance * scale, 400_000)
        .T
    )
    p = 2 * stats.t.sf(abs(model - other) / (0.0031 * scale) ** 0.5, 24 / scale - 1)
    expected = np.mean((model > 0.75) & (model - other >= 0.05) & (p < 0.05))
    assert Power(73, 24, baseline, noise, H1).chance(gain, donors) == pytest.approx(
        expected, abs=0.003
    )


@settings(max_examples=30)
@given(
    st.integers(3, 300),
    st.integers(3, 300),
    st.floats(0.5, 0.9),
    st.floats(0, 0.95),
    st.floats(0.06, 0.1),
)
def test_the_detectable_gain_and_the_donors_needed_are_the_least_that_suffice(
    cases, controls, baseline, correlation, gain
):
    power = Power(cases, controls, baseline, assumed_noise(baseline, correlation, 50), H1)
    if least := power.detectable_gain():
        assert power.chance(least - 1e-4) < 0.8 <= power.chance(least)
    else:
        assert power.chance(1 - baseline) < 0.8
    if needed := power.donors_needed(gain):
        assert power.chance(gain, needed - 1) < 0.8 <= power.chance(gain, needed)
    else:
        assert baseline + gain < 0.76
    assert power.donors_needed(0.05) is None  # at the threshold, half of the estimates fall short


def test_the_assumed_noise_is_that_of_the_nested_procedure():
    found = trials(Setting(18, 18, (0.8, 0.8), (50, 50)), 80, seed=0)
    expected = assumed_noise(found["truth"].mean(), 0.5, 50)(18, 18, 0).auc
    assert found["bias"].std() == pytest.approx(expected, rel=0.15)
