import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf
from statefit.model.filters import closest
from statefit.model.scores.compare import fair_horizon
from statefit.numerics import kalman

pytestmark = pytest.mark.filterwarnings("error")
A, B, C = np.array([[1.5, -0.7], [1, 0]]), np.array([[1.0, 0.3], [0, 1]]), np.array([[1, 0.5], [0, 2.0]])
D, K = np.array([[0.2, 0], [0, 0]]), np.array([[0.4, 0.1], [0.3, 0.1]])


def innovations_record(model, rng, samples, noise=0.1, x0=None):
    u = model.u0 + rng.standard_normal((samples, len(model.inputs)))
    e = noise * rng.standard_normal((samples, len(model.outputs)))
    colour = sf.Model(model.A, model.K, model.C, np.eye(e.shape[1])).simulate(e)
    return sf.Data(model.simulate(u, x0) + colour, u), e


@pytest.fixture(params=["as it comes", "one block", "many blocks"])
def blocks(request, monkeypatch):
    if request.param != "as it comes":
        monkeypatch.setattr(closest, "_WORK", 0)
    if request.param == "many blocks":
        monkeypatch.setattr(kalman, "_BLOCK", 1)


@pytest.mark.parametrize("delay", [0, [3, 7]])
def test_a_simulation_is_the_least_squares_one_of_the_whole_system(rng, delay, blocks):
    model = sf.Model(A, B, C, D, K=K, delay=delay, u0=[3, -1], y0=[10, 20], drift=[0.1, 0])
    data, _ = innovations_record(model, rng, 300, x0=5 * rng.standard_normal(len(model.A)))
    y = data.y.copy()
    y[rng.random(y.shape) < 0.1] = np.nan
    size, seen = np.nanstd(y, axis=0), ~np.isnan(y)
    forced = model.simulate(data.u)
    basis = np.stack([model.simulate(data.u, x0) - forced for x0 in np.eye(len(model.A))], axis=2)
    start = np.linalg.lstsq((basis / size[:, None])[seen], ((y - forced) / size)[seen], rcond=1e-10)[0]
    expected = forced + basis @ start
    result = sf.compare(model, data.replace(y=y))
    np.testing.assert_allclose(result.output[seen], expected[seen], atol=1e-5)
    y, expected = y[model.delay.max() :], expected[model.delay.max() :]
    error = np.nanmean((y - expected) ** 2, axis=0) ** 0.5
    np.testing.assert_allclose(result.fit, 100 - 100 * error / np.nanstd(y, axis=0))
    assert "simulation" in str(result) and result.horizon is None


@pytest.mark.parametrize("horizon", [1, 2, 7, 100])
def test_prediction_errors_are_the_moving_sum_of_the_innovations(rng, horizon, blocks):
    model = sf.Model(A, B, C, D, K=K, innovation_covariance=0.01, delay=[0, 4], y0=[1, 2], u0=[5, 5])
    data, e = innovations_record(model, rng, 600)
    weights = sf.Model(A, K, C, np.eye(2)).markov(horizon)
    errors = sum(np.roll(e, lag, axis=0) @ weights[lag].T for lag in range(horizon))
    np.testing.assert_allclose((data.y - model.predict(data, horizon))[300:], errors[300:], atol=1e-8)


def test_prediction_uses_no_later_output(rng):
    model = sf.Model(A, B, C, D, process_covariance=0.1, sensor_covariance=0.2)
    data, _ = innovations_record(model, rng, 200)
    changed = data.replace(y=data.y + 9 * (np.arange(200) >= 50)[:, None])
    np.testing.assert_allclose(model.predict(changed, 5)[:55], model.predict(data, 5)[:55], atol=1e-12)
    assert abs(model.predict(changed, 5)[55] - model.predict(data, 5)[55]).max() > 0.1


def test_the_baseline_repeats_the_last_known_value(rng):
    y = rng.standard_normal(2000).cumsum()
    result = sf.compare(sf.Model(1, None, 1, K=1, innovation_covariance=1), sf.Data(y), horizon=3)
    expected = 100 * (1 - np.sqrt(np.mean((y[3:] - y[:-3]) ** 2)) / y.std())
    assert result.baseline[0] == pytest.approx(expected, abs=0.02)
    assert result.fit[0] == pytest.approx(expected, abs=0.02)
    assert "3-step prediction" in str(result)


@pytest.mark.parametrize("horizon", [None, 1, 5])
def test_each_experiment_has_its_own_start_and_gaps_cost_nothing(rng, horizon):
    model = sf.Model(A, B, C, D, delay=[2, 0])
    parts = [innovations_record(model, rng, 150, 0, 9 * rng.standard_normal(4))[0] for _ in range(3)]
    data = sf.Data.join(parts)
    y, u = data.y.copy(), data.u.copy()
    y[40:50], y[::7, 0], u[70, 0], u[200:210] = np.nan, np.nan, np.nan, np.nan
    assert sf.compare(model, data.replace(y=y, u=u), horizon).fit.min() > 99.9


def test_missing_inputs_do_not_flatter_a_model(rng):
    model = sf.Model(0.8, 1, 1)
    data, _ = innovations_record(model, rng, 6000, noise=0.5)
    u = np.where(rng.random((6000, 1)) < 0.4, np.nan, data.u)
    assert sf.compare(model, data.replace(u=u)).fit == pytest.approx(sf.compare(model, data).fit, abs=1.5)
    with pytest.raises(sf.DataError, match="missing in every row"):
        sf.compare(model, data.replace(u=u * np.nan))


@pytest.mark.parametrize("start", [0, 1e9])
def test_outputs_a_billion_times_their_noise(rng, start):
    chain = np.eye(3) + np.eye(3, k=1)
    model = sf.Model(chain, [0, 0, 1], [1, 0, 0], process_covariance=0, sensor_covariance=1)
    data, _ = innovations_record(model, rng, 20_000, 1.0, [start, start / 1e4, 0])
    assert abs(data.y).max() > 1e9
    for horizon in (None, 1):
        assert (data.y - sf.compare(model, data, horizon).output).std() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("horizon", [None, 1, 5000])
def test_an_unstable_model_gets_a_finite_score(rng, horizon):
    y, u = rng.standard_normal((2, 6000))
    y[1000:4000] = np.nan
    result = sf.compare(sf.Model(1.5, 1, 1), sf.Data(y, u), horizon)
    assert np.isfinite(result.fit).all() and result.fit[0] < 0


def test_a_hidden_unstable_pole_spoils_a_simulation_as_it_would_in_use(rng):
    data, _ = innovations_record(sf.Model(0.8, 1, 1), rng, 1000)
    result = sf.compare(sf.Model(np.diag([0.8, 1.2]), [1, 0.001], [1, 1]), data)
    assert result.fit[0] < 0 and "horizon=10" in str(result)


@pytest.mark.parametrize("horizon", [None, 3])
def test_spikes_can_be_left_out(rng, horizon):
    model = sf.Model(A, B, C, D, K=K, innovation_covariance=0.01)
    data, _ = innovations_record(model, rng, 1000)
    spiky = data.replace(y=np.where(np.arange(1000)[:, None] % 100 == 50, [-9999, 50], data.y))
    result = sf.compare(model, spiky, horizon, reject=6)
    np.testing.assert_allclose(result.fit, sf.compare(model, data, horizon).fit, atol=0.1)
    assert "without 20 spikes" in str(result)


@pytest.mark.parametrize("horizon", [None, 3])
def test_complex_models(rng, horizon):
    u = rng.standard_normal(300) + 1j * rng.standard_normal(300)
    y = lfilter([0, 0, 2j], [1, -0.6 - 0.5j], u)
    y[100] = np.nan
    result = sf.compare(sf.Model(0.6 + 0.5j, 1j, 2, delay=1), sf.Data(y, u)[20:], horizon)
    assert result.fit[0] > 99.99 and result.output.dtype == complex


def test_dead_and_unread_outputs_and_a_static_model(rng):
    u = rng.standard_normal(100)
    model = sf.Model(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((3, 0)), [2, 0, 1], y0=[0, 0.1, 0])
    data = sf.Data(np.column_stack([2 * u, np.full(100, 0.1), u * np.nan]), u)
    for horizon in (None, 2):
        result = sf.compare(model, data, horizon)
        np.testing.assert_allclose(result.fit, [100, 100, np.nan])
        assert "no readings" in str(result)


def test_a_free_run_is_fair_only_for_a_driven_model_that_settles():
    assert fair_horizon(sf.Model(0.9, 1, 1), 1000) is None
    assert fair_horizon(sf.Model(1, 1, 1), 1000) == fair_horizon(sf.Model(0.9999, 1, 1), 1000) == 10
    assert fair_horizon(sf.Model(0.5, None, 1), 1000) == fair_horizon(sf.Model(1, 1, 1), 10) == 1


@pytest.mark.parametrize("horizon", [None, 1])
def test_rows_inside_the_dead_time_earn_nothing(rng, horizon):
    model = sf.Model(0.9, 0.1, 1, delay=300, K=0.1, innovation_covariance=1)
    assert sf.compare(model, sf.Data(*rng.standard_normal((2, 400))), horizon).fit.item() < 5
    own = sf.systems.simulate(model, rng.standard_normal(70).repeat(10), sensor=0.01)
    assert sf.compare(model, own[300:], horizon).fit.item() > 95
    with pytest.raises(sf.DataError, match="within the model's dead time"):
        sf.compare(model, own[:300], horizon)


def test_a_slow_cycle_scores_as_well_far_ahead_as_near(example_logs):
    data = sf.read(example_logs / "demand.csv", outputs="load")
    model, due = sf.fit(data), 100 * (1 - 1 / data.y.std())  # the noise is white, and of size 1
    assert [sf.compare(model, data, k).fit.item() for k in (1, 10, 24, 168)] == pytest.approx([due] * 4, abs=1)
