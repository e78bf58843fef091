import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf
from statefit.data.info import Info

pytestmark = pytest.mark.filterwarnings("error")
TRUE = sf.Model(0.9, 1, 1, K=0.5, innovation_covariance=1)


def record(rng, kind, samples=600):
    e, u = rng.standard_normal((2, samples))
    if kind == "heavy":
        e = rng.standard_t(3, samples)
    if kind == "slow input":
        u = u[::30].repeat(30)
    if kind == "feedback":
        y = lfilter([0, 1], [1, -0.3], 0.3 * u) + lfilter([1, -0.4], [1, -0.3], e)
        return sf.Data(y, 0.3 * u - 0.6 * y)
    y = lfilter([0, 1], [1, -0.9], u) + lfilter([1, -0.4], [1, -0.9], e)
    if kind == "gaps":
        y[rng.random(samples) < 0.2], u[rng.random(samples) < 0.02] = np.nan, np.nan
    return sf.Data(y, u, breaks=[200, 400] if kind == "gaps" else [])


@pytest.mark.parametrize("kind", ["plain", "feedback", "heavy", "slow input", "gaps"])
def test_p_values_of_the_true_model_are_uniform(rng, kind):
    results = [sf.validate(TRUE, record(rng, kind), horizon=1) for _ in range(80)]
    for chances in np.array([[r.whiteness_p[0], r.input_p[0, 0]] for r in results]).T:
        assert 0.38 < chances.mean() < 0.65 and (chances < 0.05).mean() < 0.12
    assert sum(result.passed for result in results) >= 72


def test_feedback_shows_at_lag_zero_only_as_feedback(rng):
    result = sf.validate(TRUE, record(rng, "feedback", 3000))
    outside = abs(result.cross_correlation / result.cross_band)[:, 0, 0] > 2
    assert outside[result.cross_lags == 0] and not outside[result.cross_lags > 0].any() and result.passed


def test_each_fault_trips_its_own_test(rng):
    data = record(rng, "plain", 3000)
    coloured = sf.validate(TRUE.replace(K=0), data)
    assert coloured.independent and not coloured.white and "their own past" in str(coloured)
    late = sf.validate(TRUE.replace(delay=40), data)
    assert not late.independent and "'u1'" in str(late)
    assert late.cross_lags[late.cross_correlation.argmax()] == 1


def test_spikes_that_the_fit_set_aside_are_not_blamed_on_the_model(rng):
    data = record(rng, "plain", 3000)
    data = data.replace(y=data.y + 100 * (rng.random((3000, 1)) < 0.01))
    assert not sf.validate(TRUE, data).white
    result = sf.validate(TRUE.replace(info=Info(outliers=((5, "y1"),))), data)
    assert result.passed and "spikes" in str(result)


def test_correlations_are_the_plain_sums(rng):
    data = record(rng, "plain")
    result = sf.validate(TRUE.replace(B=0.5), data, lags=5)
    e, u = result.residuals[:, 0], data.u[:, 0] - data.u.mean()
    assert result.autocorrelation[2, 0] == pytest.approx(e[3:] @ e[:-3] / (e @ e))
    assert result.cross_correlation[7, 0, 0] == pytest.approx(e[2:] @ u[:-2] / np.sqrt(e @ e * (u @ u)))


def test_exact_fits_constant_inputs_no_inputs_and_complex_data(rng):
    u = np.column_stack([rng.standard_normal(500), np.ones(500)])
    exact = sf.Model(0.8, [1, 1], 1)
    assert sf.validate(exact, sf.Data(exact.simulate(u), u)).passed
    e = rng.standard_normal(500) + 1j * rng.standard_normal(500)
    result = sf.validate(sf.Model(0.9j, None, 1, K=0.9j), sf.Data(lfilter([1], [1, -0.9j], e)))
    assert result.passed and result.simulation is None and "repeat last value" in str(result)


@pytest.mark.parametrize("first_step", [0, 70])
@pytest.mark.parametrize("delay", [3, 60])
def test_the_inputs_before_a_bump_leave_no_pattern(first_step, delay):
    model = sf.Model([[0.97]], [[0.03]], [[1.0]], [[0.0]], u0=[30], y0=[20], delay=delay)
    model = model.replace(process_covariance=0, sensor_covariance=0.05**2)
    u = np.where(np.arange(600) < first_step, 30.0, 40.0)[:, None]
    tests = sf.validate(model, sf.Data(model.simulate(u) + np.random.default_rng(0).normal(0, 0.05, u.shape), u))
    assert tests.white
    assert np.nanstd(tests.residuals) == pytest.approx(0.05, rel=0.1)
