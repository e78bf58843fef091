"""Records as plants really log them. Each kind of damage must leave the order and the poles alone."""

import numpy as np
import pytest
from plants import apart, codes, drifting, lagging, miss, plant, record, step_error, steps
from scipy.signal import lfilter

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")


def rows_set_aside(model):
    return {row for row, _ in model.info.outliers}


@pytest.mark.parametrize(
    ("rows", "value"),
    [
        (range(40, 3000, 67), lambda y: y + 30),
        ([0, 1500, 2999], lambda y: y - 200),
        (range(25, 3000, 50), lambda y: -9999),
        (range(1000, 1200), lambda y: -9999),
        (range(1000, 1200), lambda y: 0),
        (range(1000, 1200), lambda y: y[0]),
        (range(1000, 1007), lambda y: y + 100),
    ],
    ids=["spikes", "ends", "codes", "run of codes", "drop-out", "frozen", "burst"],
)
def test_bad_readings_are_set_aside(rng, rows, value):
    y, u = record(rng)
    y += 50
    y[rows] = value(y[rows])
    model = sf.fit(y, u)
    assert model.order == 2 and miss(model) < 0.001 and codes(model) == {"outliers"}
    assert set(rows) <= rows_set_aside(model) and len(model.info.outliers) <= len(rows) + 1


@pytest.mark.parametrize("integrators", [1, 3])
def test_spikes_and_gaps_cost_little_on_a_drifting_plant(rng, integrators):
    y, u = drifting(rng, 6000, integrators)
    clean = sf.fit(y, u, order=2 + integrators)
    y += (rng.random(y.shape) < 0.01) * 20 * y.std(axis=0) * rng.standard_normal(y.shape)
    y[rng.random(y.shape) < 0.05] = y[3000:3060] = np.nan
    model = sf.fit(y, u, order=2 + integrators)
    assert codes(model) == {"outliers", "missing"} and apart(model, clean) < 1


def test_neighbouring_spikes_do_not_hide_each_other(rng):
    y, u = drifting(rng, 1000)
    y[[197, 202, 203], [0, 1, 0]] += [-600, -300, 570]
    assert sf.fit(y, u, order=3).info.outliers == ((197, "y1"), (202, "y2"), (203, "y1"))


def test_a_kick_to_the_state_is_followed_and_not_set_aside(rng):
    y, u = record(rng)
    kicks = 30.0 * (np.arange(3000) % 400 == 200)
    model = sf.fit(y + plant(kicks + 0.2 * rng.standard_normal(3000)), u, order=2)
    assert len(model.info.outliers) <= 1 and miss(model) < 0.005


def test_heavy_tails_are_weighed_down(rng):
    u = rng.standard_normal(5000)
    model = sf.fit(lfilter([0, 1], [1, -0.8], u + rng.standard_t(2, 5000)), u, order=1)
    assert model.info.tails < 4 and miss(model, [0.8]) < 0.01


def test_the_innovation_covariance_includes_the_tails(rng):
    u, noise = rng.standard_normal(5000), rng.standard_t(3, 5000)
    model = sf.fit(lfilter([0, 1], [1, -0.8], u + noise), u, order=1)
    assert model.innovation_covariance.item() == pytest.approx(noise.var(), rel=0.15)


def test_errors_that_follow_the_steps_of_a_curved_plant_are_no_spikes(rng):
    u, y = rng.uniform(0, 1, 150).repeat(10), np.zeros(1500)
    for t in range(1, 1500):
        y[t] = (0.9 - 0.3 * u[t - 1]) * y[t - 1] + 0.2 * np.exp(u[t - 1])
    assert not sf.fit(y, u, order=2).info.outliers


@pytest.mark.parametrize("value", [np.nan, -9999])
def test_bad_readings_of_an_input(rng, value):
    y, u = record(rng)
    u[rng.random(3000) < 0.02] = u[500:700] = value
    model = sf.fit(y, u)
    assert model.order == 2 and miss(model) < 0.001


@pytest.mark.parametrize("every", [2, 5])
def test_a_slow_sensor(rng, every):
    y, u = record(rng, 1500)
    y[np.arange(1500) % every > 0] = np.nan
    model = sf.fit(y, u)
    assert model.order == 2 and miss(model) < 0.003 and codes(model) == {"missing"}


def test_two_sensors_at_different_rates(rng):
    y, u = record(rng)
    y[np.arange(3000) % 3 > 0] = np.nan
    fast = lfilter([0, 1], [1, -0.5], u) + 0.1 * rng.standard_normal(3000)
    model = sf.fit(np.column_stack([y, fast]), u, order=3)
    assert miss(model) < 0.003 and miss(model, [0.5]) < 0.01


def test_a_coarse_sensor_raises_no_alarm(rng):
    u = rng.choice([-1.0, 1.0], 60).repeat(50)
    model = sf.fit(np.round(plant(u) + 0.2 * rng.standard_normal(3000)), u, order=2)
    assert miss(model) < 0.01 and not codes(model) & {"outliers", "held-samples"}


@pytest.mark.parametrize("seed", range(4))
def test_a_coarse_sensor_on_a_slow_plant(seed):
    rng = np.random.default_rng(seed)
    u = steps(rng, 4000, 200)
    assert step_error(sf.fit(np.round(lagging(u, 60) + 0.01 * rng.standard_normal(4000), 1), u), 60) < 0.03


@pytest.mark.parametrize("fault", [lambda y: np.minimum(y, 1), lambda y: y[np.minimum(np.arange(4000), 1300)]])
def test_a_sensor_that_saturates_or_is_mostly_frozen(rng, fault):
    u = steps(rng, 4000, 100)
    model = sf.fit(fault(lagging(u, 20) + 0.03 * rng.standard_normal(4000)), u)
    assert model.order == 1 and step_error(model, 20) < 0.01


def test_an_input_that_is_logged_at_a_lower_rate(rng):
    u = steps(rng, 3000, 25)
    y = lagging(u, 10) + 0.05 * rng.standard_normal(3000)
    assert step_error(sf.fit(y, np.where(np.arange(3000) % 5, np.nan, u)), 10) < 0.01


def test_short_experiments_in_any_order(rng):
    trials = [sf.Data(*record(rng, 50 + length))[50:] for length in rng.integers(15, 60, 40)]
    model = sf.fit(trials, order=2)
    assert miss(model) < 0.005 and apart(sf.fit(trials[::-1], order=2), model) < 0.1
