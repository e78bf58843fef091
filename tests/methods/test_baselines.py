import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf
from statefit import systems

DAMPED = sf.Model([[0.7, 0.3], [-0.3, 0.7]], [1, 0.5], [1, 0], 0.2)
TANK = systems.random_well_behaved(3, integrators=1)


def error(model, truth):
    return np.linalg.norm(model.markov(25) - truth.markov(25)) / np.linalg.norm(truth.markov(25))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", ["moments", "regression", "prefiltered", "full-state"])
def test_poles_of_a_damped_system(method):
    truth = DAMPED.replace(C=np.eye(2), D=0, y0=[5, 9], outputs=None) if method == "full-state" else DAMPED
    found = sf.fit(systems.simulate(truth, 20_000, sensor=0.1), order=2, method=method)
    assert abs(found.poles - truth.poles).max() < 0.03


@pytest.mark.parametrize("method", ["regression", "prefiltered"])
def test_exact_on_exact_data(method):
    assert error(sf.fit(systems.simulate(DAMPED, 2000), order=2, method=method), DAMPED) < 1e-8


def test_prefiltered_as_printed_is_two_plain_regressions():
    data = systems.simulate(TANK, 3000, sensor=0.1)
    y, u, ones = data.y[:, 0], data.u[:, 0], [np.ones(3000 - 21)]
    old = np.transpose([y[21 - lag : -lag] for lag in (7, 14, 21)] + ones)
    left = y[21:] - old @ np.linalg.lstsq(old, y[21:])[0]
    markov = np.linalg.lstsq(np.transpose([u[21 - lag : 3000 - lag] for lag in range(7)] + ones), left)[0]
    found = sf.fit(data, order=3, method=sf.Prefiltered(3, 3, ridge=0, as_printed=True))
    np.testing.assert_allclose(found.markov(7).ravel(), markov[:7], atol=1e-8)


def test_a_model_that_misses_the_measured_response_is_flagged():
    data = systems.simulate(systems.random_well_behaved(8, radius=(0.9, 0.9)), 5000, sensor=0.1)
    with pytest.warns(sf.FitWarning, match="order is too low"):
        sf.fit(data, order=2, method="regression")


def test_regression_learns_an_unstable_plant_from_many_short_trials(rng):
    truth = sf.Model([[1.1, 1], [0, 0.5]], [0, 1], [1, 0], u0=2, y0=7)
    trials = [systems.simulate(truth, 8 + trial % 3, seed=rng) for trial in range(100)]
    assert error(sf.fit(trials, order=2, method="regression"), truth) < 1e-8


def test_regression_does_not_assume_rest_where_trials_start_in_motion(rng):
    trials = [systems.simulate(DAMPED, 80, sensor=0.01, x0=rng.normal(0, 30, 2), seed=rng) for _ in range(60)]
    chosen = error(sf.fit(trials, order=2, method="regression"), DAMPED)
    assert chosen < error(sf.fit(trials, order=2, method=sf.Regression(from_rest=True)), DAMPED) / 10


def test_an_integrator_needs_the_prefilter():
    data = systems.simulate(TANK, 20_000, process=0.1, sensor=0.1)
    assert error(sf.fit(data, order=3, method="prefiltered"), TANK) < 0.05
    with pytest.warns(sf.FitWarning, match="drift.*moments"):
        sf.fit(data, order=3, method="regression")


def test_full_state_is_least_squares_in_the_users_units(rng):
    truth = sf.Model(
        [[1, 1e-3], [0, 1]], [0, 1e3], np.eye(2), drift=[0, 50], process_covariance=[1, 1e6], sensor_covariance=0
    )
    data = systems.simulate(truth, 500)
    table = np.column_stack([data.y[:-1], data.u[:-1], np.ones(499)])
    expected = np.linalg.lstsq(table, data.y[1:])[0].T
    found = sf.fit(data, method="full-state")
    np.testing.assert_allclose(np.hstack([found.A, found.B]), expected[:, :3], rtol=1e-6)
    np.testing.assert_allclose(found.C, np.eye(2), atol=1e-12)


def test_full_state_says_when_the_outputs_are_not_the_state():
    data = systems.simulate(DAMPED, 5000, sensor=1)
    with pytest.warns(sf.FitWarning, match="whole state"):
        sf.fit(data, method="full-state")
    with pytest.raises(sf.DataError, match="order is 1"):
        sf.fit(data, order=2, method="full-state")


@pytest.mark.parametrize(
    ("method", "setting"),
    [(sf.Regression, {"lags": 1}), (sf.Prefiltered, {"taps": 0}), (sf.Prefiltered, {"ridge": -1})],
)
def test_bad_settings_are_named(method, setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        method(**setting)


@pytest.mark.parametrize("method", ["moments", "prefiltered"])
def test_a_model_that_simulates_far_worse_than_the_mean_warns(method):
    rng = np.random.default_rng(0)
    u = rng.standard_normal(3000)
    clean = lfilter([0, 1], np.poly([0.995, 0.9]), u)
    with pytest.warns(sf.FitWarning, match="far worse than its mean"):
        sf.fit(clean + 0.3 * clean.std() * rng.standard_normal(3000), u, order=2, method=method)
