from datetime import timedelta

import numpy as np
import pytest
import scipy.linalg as sla
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from scipy.stats import multivariate_normal

import statefit as sf
from statefit.engine.tones.cycles import find_cycles
from statefit.engine.tones.regression import ToneRows
from statefit.structures.cycles.components import Components
from statefit.structures.cycles.objective import ComponentData, Tones


def wave(period, rows, phase=0.0):
    return np.sin(2 * np.pi * np.arange(rows) / period + phase)


def coloured(rng, rows, pole=0.5, size=0.3):
    return size * lfilter([1], [1, -pole], rng.standard_normal(rows))


def periods(model):
    return sorted({row.period for row in model.info.disturbances})


def forecast_error(model, y, ahead):
    """The rms error over the last rows, and the share of them inside the 95% interval."""
    forecast, truth = model.forecast(sf.Data(y[:-ahead]), ahead), y[-ahead:].reshape(ahead, -1)
    low, high = forecast.interval(readings=True)
    read = ~np.isnan(truth)
    return np.sqrt(np.nanmean(np.square(forecast.output - truth))), ((low < truth) & (truth < high))[read].mean()


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_the_likelihood_is_that_of_the_joint_gaussian(seed):
    rng = np.random.default_rng(seed)
    point = Components(rng.uniform(0.1, 1, 8), np.ones(8, bool), np.full(8, 0.1), 2)
    times = np.sort(rng.choice(40, 15, replace=False))
    tones = Tones(np.array([0.07, 0.14]), np.zeros(2, int), np.array([1, 0.5]), np.array([2.0, 3.0]))
    series = ComponentData(rng.standard_normal(15), times, tones, np.array([4.0, 0.5]), 0.0)
    (A, seen, Q), t = point.matrices(), times - times[0]
    P = [sla.block_diag(np.diag(series.prior_variance), sla.solve_discrete_lyapunov(A[2:, 2:], Q[2:, 2:]))]
    for _ in range(t[-1]):
        P.append(A @ P[-1] @ A.T + Q)
    small = [[seen @ np.linalg.matrix_power(A, abs(a - b)) @ P[min(a, b)] @ seen for a in t] for b in t]
    covariance = small + point.sensor * np.eye(15)
    for frequency, wander, doubt in zip(tones.frequency, tones.wander(point), tones.prior_variance, strict=True):
        covariance += (doubt + wander * np.minimum.outer(t, t)) * np.cos(2 * np.pi * frequency * (t[:, None] - t))
    expected = -2 * multivariate_normal(cov=covariance).logpdf(series.y) - 15 * (1 + np.log(2 * np.pi))
    assert series.errors(point).cost == pytest.approx(expected)


def test_a_day_is_found_as_a_harmonic_of_the_week_but_tides_stay_apart(rng):
    load = 3 * wave(24, 1500) + (np.arange(1500) % 168 > 120) + coloured(rng, 1500)
    (week,) = find_cycles([ToneRows.of(load)], [])[0]
    assert 1 / week.frequency == pytest.approx(168, rel=1e-3) and {1, 2, 7} <= set(week.harmonics)
    tide = wave(12.42, 2000) + 0.4 * wave(12, 2000) + coloured(rng, 2000, size=0.05)
    assert_allclose([1 / cycle.frequency for cycle in find_cycles([ToneRows.of(tide)], [])[0]], [12.42, 12], rtol=1e-3)


@pytest.mark.parametrize("gaps", [False, True])
def test_a_cycle_that_the_record_holds_twice_is_forecast(rng, gaps):
    y = 3 * wave(500, 1400) + wave(250, 1400, 1) + 0.002 * np.arange(1400) + coloured(rng, 1400)
    if gaps:
        y[rng.random(1400) < 0.3] = y[300:420] = np.nan
    model = sf.fit(y[:1000])
    error, covered = forecast_error(model, y, 400)
    assert error < 0.45 and covered > 0.85
    slowest = model.modes()[0]
    assert abs(slowest.frequency - 1 / 500) < 4 * slowest.frequency_std < 1e-4 and slowest.damping == 0


def test_a_cycle_that_changes_is_followed(rng):
    y = np.linspace(1, 4, 3000) * wave(100, 3000, np.linspace(-1, 1, 3000) ** 2) + coloured(rng, 3000)
    assert forecast_error(sf.fit(y[:2900]), y, 100)[0] < 0.7  # a steady tone misses by 1.7


def test_weekly_carbon_dioxide():
    y = pytest.importorskip("statsmodels.datasets").co2.load_pandas().data.co2.to_numpy()
    model = sf.fit(y[:1800], dt=7 * 86400)
    assert np.sqrt(np.mean([forecast_error(model, y[:end], 104)[0] ** 2 for end in range(1904, len(y), 26)])) < 0.94
    assert "365." in str(model) and "days" in str(model)


@pytest.mark.parametrize("outputs", [2, 20])
def test_several_outputs_share_a_cycle(rng, outputs):
    y = np.column_stack([wave(300, 1800, k) + coloured(rng, 1800, 0.3) for k in range(outputs)])
    error, covered = forecast_error(sf.fit(y[:1500]), y, 300)
    assert error < 0.35 and covered > 0.9


def test_spikes_are_set_aside_unless_they_come_in_rhythm(rng):
    y = 2 * wave(100, 1000) + coloured(rng, 1000)
    y[[77, 300, 333, 610, 905]] += 30
    model = sf.fit(y)
    assert len(model.info.outliers) == 5 and periods(model) == pytest.approx([100], rel=0.003)
    y = 8.0 * (np.arange(1000) % 30 == 7) + coloured(rng, 1000)
    model = sf.fit(y[:940])
    assert not model.info.outliers and forecast_error(model, y, 60)[0] < 0.45


def test_noise_and_damped_modes_have_no_cycles(rng):
    e = rng.standard_normal(2000)
    for y in e, e.cumsum(), 0.1 * e.cumsum() + e[::-1], lfilter([1], [1, -1.6, 0.95], e):
        assert not sf.fit(y).info.disturbances


def test_units_and_saving_change_nothing(rng, tmp_path):
    y = 2 * wave(200, 900) + coloured(rng, 900)
    model = sf.fit(y)
    sf.fit(1e9 + 1e3 * y).save(tmp_path / "model.json")
    other = sf.load(tmp_path / "model.json").forecast(sf.Data(1e9 + 1e3 * y), 100)
    assert_allclose((other.output - 1e9) / 1e3, model.forecast(sf.Data(y), 100).output, atol=1e-3)


def test_a_named_period_need_be_held_only_once(rng):
    y = wave(365.25, 500) + wave(7, 500) + coloured(rng, 500, 0)
    model = sf.fit(y[:400], dt=86400, structure=sf.Cycles(timedelta(days=365.25)))
    assert periods(model) == pytest.approx([7, 365.25], rel=1e-3) and forecast_error(model, y, 100)[0] < 0.4
    assert periods(sf.fit(y, structure=sf.Cycles(7, others=False))) == pytest.approx([7])
    assert sf.fit(rng.standard_normal(100), structure=sf.Cycles()).order == 1


def test_bad_periods_are_explained(rng):
    y = rng.standard_normal(100)
    for period in 0, "1D", np.nan, True:
        with pytest.raises(ValueError, match="positive number or a timedelta"):
            sf.Cycles(period)
    with pytest.raises(sf.DataError, match="in seconds, and dt is 3600"):
        sf.fit(y, dt=3600, structure=sf.Cycles(24))
    with pytest.raises(sf.DataError, match="no sample time"):
        sf.fit(y, structure=sf.Cycles(timedelta(days=1)))
    with pytest.raises(ValueError, match="Leave out order"):
        sf.fit(y, order=2, structure=sf.Cycles(12))


def heated(rng, u, period=24):
    pole = np.exp(-1 / 8)
    occupied = lfilter([0.4], [1, -0.6], np.arange(len(u)) % period < 0.4 * period)
    return lfilter([0, 0, 2 * (1 - pole)], [1, -pole], u) + 2 * occupied + coloured(rng, len(u), size=0.1)


@pytest.mark.parametrize("structure", [None, sf.Cycles(24)])
def test_a_cycle_with_harmonics_beside_an_input_that_shares_it(rng, structure):
    u = coloured(rng, 1200, 0.95) + wave(24, 1200)
    y = heated(rng, u)
    model = sf.fit(y[:1100], u[:1100], structure=structure)
    assert model.order == 1 and abs(model.gain.item() - 2) < 4 * model.gain_std.item() < 0.1
    forecast = model.forecast(sf.Data(y[:1100], u[:1100]), u[1100:])
    assert np.std(forecast.output[:, 0] - y[1100:]) < 0.15


def test_the_response_to_a_square_wave_is_no_cycle(rng):
    u = np.sign(wave(60, 1200, 0.01))
    y = np.tanh(lfilter([0, 0.1], [1, -0.9], u)) + 0.02 * rng.standard_normal(1200)
    assert 0.6 < sf.fit(y, u).step(30)[-1].item() < 1.1


@pytest.mark.parametrize("seed", [0, 3, 7])
def test_twelve_years_of_months_give_a_steady_cycle_and_not_a_growing_mode(seed):
    t = np.arange(144)
    model = sf.fit(100 + 0.5 * t + 10 * np.sin(np.pi * t / 6) + np.random.default_rng(seed).standard_normal(144))
    assert abs(model.poles).max() < 1 + 1e-6
    assert [row.period for row in model.info.disturbances if row.period] == pytest.approx([12], rel=0.01)


def test_refining_a_start_keeps_the_slow_cycle_that_it_knew(rng):
    t = np.arange(1008)
    y = 8 * np.sin(2 * np.pi * t / 24) + 3 * np.sin(2 * np.pi * t / 168) + rng.standard_normal(1008)
    start = sf.fit(y)
    assert sf.compare(sf.fit(y, method=sf.PEM(start)), y, 24).fit > sf.compare(start, y, 24).fit - 1
