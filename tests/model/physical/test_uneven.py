"""Filters and scores at each row's own stamp, against the dense Gaussian and against finely sampled models."""

from dataclasses import replace

import numpy as np
import physics
import processes
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statefit as sf
from statefit.model.disturbance import Disturbance
from statefit.model.model import process_model
from statefit.model.physical.equations import Equations
from statefit.model.physical.physics import Physics
from statefit.model.scores.review import review

X0, P0 = np.array([0.3, -0.2]), np.array([[0.04, 0.01], [0.01, 0.09]])


def exact(plant, linear=False, dt=0.2, **keywords):
    """The model with the true constants."""
    k, equations = len(plant.truth), Equations.of(plant.text, list(plant.truth), plant.inputs, plant.outputs)
    known = np.array(list(plant.truth.values())), np.zeros((0, k)), np.zeros((0, k)), np.ones(k), np.ones(k)
    arguments = Physics(equations, *known, np.square(plant.process), np.square(plant.sensor), linear).realised(dt)
    return sf.Model(**arguments, dt=dt, inputs=plant.inputs, outputs=plant.outputs, **keywords)


def conditioned(plant, data, linear, rows):
    """Each state's mean and covariance, given the readings of the first `rows` rows."""
    mean, covariance, _, H, known = plant.dense(data, X0, P0, linear)
    read = np.flatnonzero(~np.isnan(data.y[:rows]))
    H, noise = H[read], np.tile(np.square(plant.sensor), len(data))[read]
    gain = np.linalg.solve(H @ covariance @ H.T + np.diag(noise), H @ covariance).T
    mean, covariance = mean + gain @ ((data.y.ravel() - known)[read] - H @ mean), covariance - gain @ H @ covariance
    return mean.reshape(-1, 2), np.einsum("titj->tij", covariance.reshape(len(data), 2, -1, 2))


@given(st.integers(0, 1000), st.booleans())
def test_filter_smoother_and_forecast_are_the_dense_gaussians(seed, linear):
    rng, plant = np.random.default_rng(seed), physics.motor()
    times = np.append(0, rng.choice([0.2, 0.2, 0.05, 0.93], 24)).cumsum()
    data = plant.record(rng, np.r_[times, times[-1] + [0.2, 0.4]], rng.standard_normal((27, 1)), linear)[0]
    data, model = data.replace(y=np.where(rng.random((27, 2)) < 0.2, np.nan, data.y)), exact(plant, linear)
    for found, rows, part in (
        (model.smooth(data, x0=X0, P0=P0), 27, slice(None)),
        (model.forecast(data[:25], data.u[25:], x0=X0, P0=P0), 25, slice(25, None)),
    ):
        mean, covariance = conditioned(plant, data, linear, rows)
        np.testing.assert_allclose(found.mean, mean[part], atol=1e-7)
        np.testing.assert_allclose(found.covariance, covariance[part], atol=1e-9)
        np.testing.assert_allclose(found.times, data.times[part])
    filtered = model.filter(data, x0=X0, P0=P0).mean[11]
    np.testing.assert_allclose(filtered, conditioned(plant, data, linear, 12)[0][11], atol=1e-7)


@pytest.mark.parametrize("linear", [False, True])
@pytest.mark.parametrize("even", [False, True])
def test_simulation_prediction_and_scores_are_exact(rng, linear, even):
    plant = physics.motor()
    quiet, model = replace(plant, process=[0, 0], sensor=[0, 0]), exact(plant, linear)
    times = 0.2 * np.arange(80) if even else physics.uneven(rng, 80, 0.2)
    data = quiet.record(rng, times, rng.standard_normal((80, 1)), linear, first=X0)[0]
    np.testing.assert_allclose(model.simulate(data, X0), data.y, atol=1e-9)
    twice = sf.Data.join([data, data[30:]])
    for horizon in None, 1, 7, 500:
        np.testing.assert_allclose(sf.compare(model, twice, horizon).output, twice.y, atol=1e-6)
    if even:
        np.testing.assert_allclose(model.simulate(data.u, X0), data.y, atol=1e-9)
        tracker = model.tracker()
        tracked = [tracker.update(y, u) for y, u in zip(data.y, data.u, strict=True)]
        np.testing.assert_allclose(tracked, model.filter(data).mean, atol=1e-6)


def test_a_prediction_uses_the_readings_up_to_its_horizon(rng):
    plant = physics.motor()
    data, model = plant.record(rng, physics.uneven(rng, 60, 0.2))[0], exact(plant)
    blind = data.replace(y=np.where(np.arange(60)[:, None] > 50, np.nan, data.y))
    np.testing.assert_allclose(model.predict(data, 4)[54], model.filter(blind).output[54], atol=1e-8)


def test_another_sample_time_and_dead_time_are_exact(rng):
    plant = physics.motor()
    u = rng.standard_normal((40, 1)).repeat(3, axis=0)
    fine = sf.Data(exact(plant, dt=0.1, delay=2).simulate(u), u, dt=0.1)
    np.testing.assert_allclose(exact(plant, delay=1).simulate(fine[::3]), fine.y[::3], atol=1e-9)


def test_a_process_model_follows_the_stamps(rng):
    model, times = processes.column(), physics.uneven(rng, 60, 2.0)
    u = rng.standard_normal((12, 2)).repeat(5, axis=0)
    y, moves = np.zeros((60, 2)), np.diff(u, axis=0, prepend=0)
    for i, j in (0, 0), (1, 0), (1, 1):
        y[:, i] += sum(
            moves[k, j] * processes.exact_step(model.transfers[i][j], times - times[k]) for k in range(0, 60, 5)
        )
    data = sf.Data(y + model.y0, u + model.u0, times=times)
    np.testing.assert_allclose(model.simulate(data), data.y, atol=1e-8)
    assert sf.compare(model, data).fit == pytest.approx(100, abs=1e-3)


def test_a_process_models_filter_on_nearly_even_stamps_is_its_usual_one(rng):
    transfers = [[processes.lagged(2, [9, 3], 3.3, integrates=False)]]
    model = process_model(transfers, dt=1.0, disturbance=processes.wander_and_tone(), innovation_covariance=0.01)
    u = rng.standard_normal(30).repeat(10)
    data = sf.Data(model.simulate(u)[:, 0] + rng.normal(0, 0.1, 300) + np.sin(np.arange(300) * 2 * np.pi / 23), u, dt=1)
    usual, stamped = model.smooth(data), model.smooth(data.replace(times=np.arange(300) + rng.normal(0, 1e-5, 300)))
    assert abs(stamped.output - usual.output)[10:].max() < 0.01
    np.testing.assert_allclose(stamped.output_std[10:], usual.output_std[10:], rtol=0.05)
    plain = model.replace(disturbance=None)
    nearly = data.replace(times=np.arange(300) + rng.normal(0, 1e-6, 300))
    np.testing.assert_allclose(plain.smooth(nearly).mean[50:], plain.smooth(data).mean[50:], atol=1e-3)


def test_a_fitted_process_model_is_reviewed_on_the_rows_that_its_spikes_count(rng):
    data = sf.Data(np.zeros(200), rng.standard_normal(10).repeat(20), times=physics.uneven(rng, 200, 1.0))
    y = process_model([[processes.lagged(2, [9], 2.5)]], dt=1.0).simulate(data) + rng.normal(0, 0.03, (200, 1))
    y[195] += 3
    model = sf.fit(data := data.replace(y=y), structure=sf.Process(lags=1))
    assert len(model.smooth(data).mean) == 200 and review(model, data).fitted


def test_noise_that_has_no_continuous_form_counts_as_white(rng):
    noise = Disturbance([[0, 1], [0, -0.4]], [1, 0], [0.3, 0.2])
    model = process_model([[processes.lagged(2, [5], 1.5)]], dt=1.0, disturbance=noise, innovation_covariance=0.01)
    data = sf.Data(np.zeros(200), rng.standard_normal(200), times=physics.uneven(rng, 200, 1.0))
    clean = model.simulate(data)
    noisy = data.replace(y=clean + rng.normal(0, 0.1, clean.shape))
    assert np.std((model.predict(noisy) - clean)[20:]) < 0.04


def test_a_file_keeps_its_own_rows(rng, tmp_path):
    plant = physics.spring()
    data = plant.record(rng, physics.uneven(rng, 400, 0.1).round(5))[0]
    np.savetxt(
        tmp_path / "log.csv",
        np.c_[1000 * data.times, data.u, data.y],
        header="time (ms),force,travel",
        delimiter=",",
        comments="",
    )
    read = sf.read(tmp_path / "log.csv", outputs="travel", inputs="force")
    assert read.times is None and len(read) != 400 and any(note.misleading for note in read.notes)
    np.testing.assert_allclose(read.stamped().times, data.times - data.times[0])
    model = plant.fit(read)
    assert abs(plant.misses(model)).max() < 3 and model.dt == read.dt
    assert len(model.smooth(read).mean) == len(sf.compare(model, read).output) == 400
    assert len(model.predict(read)) == len(read)


def test_rounded_stamps_are_even_and_dropped_rows_stay_gaps_for_a_process_model(rng, tmp_path):
    def read(times):
        np.savetxt(tmp_path / "log.csv", np.c_[times, rng.random((len(times), 2))], "%.3f", ",", header="time,u,y")
        return sf.read(tmp_path / "log.csv", outputs="y", inputs="u")

    assert read(np.arange(300) / 30).stamped().times is None
    gappy = read(np.delete(np.arange(300) + rng.normal(0, 0.02, 300), [40, 41, 200]))
    model = process_model([[processes.lagged(2, [5])]], dt=gappy.dt, innovation_covariance=1.0)
    assert len(gappy.stamped()) == 297 and len(model.smooth(gappy).output) == len(gappy) == 300
