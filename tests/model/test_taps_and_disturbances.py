"""A model with taps and a disturbance must act as the plain model of its whole matrices does."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from processes import column, lagged, wander_and_tone
from uncertain import by_differences, random_model, uncertain

import statefit as sf
from statefit.data.info import Info
from statefit.model.disturbance import Disturbance
from statefit.model.model import process_model
from statefit.model.responses.uncertainty import channels

TAPS = [(1, 2), (0, 0), (0, 4), (1, 3)]


@pytest.fixture
def model(rng):
    extra = Disturbance([[0.9, 0.2], [-0.2, 0.9]], rng.standard_normal((2, 2)), 0.05 * rng.standard_normal((2, 2)))
    return random_model(rng, 3, 2, 4, taps=TAPS, disturbance=extra, u0=[1, 2], y0=[3, 4], dt=0.5)


def flat(model, **noise):
    noise = noise or {"K": model.K, "innovation_covariance": model.innovation_covariance}
    return sf.Model(model.A, model.B, model.C, model.D, u0=model.u0, y0=model.y0, dt=model.dt, **noise)


def test_each_tap_is_its_input_so_many_samples_late(model, rng):
    u = rng.standard_normal((40, 2))
    late = np.column_stack([np.r_[np.zeros(lag), u[: 40 - lag, j]] for j, lag in TAPS])
    parts = model.parts
    assert_allclose(
        model.simulate(u + model.u0), sf.Model(parts.A, parts.B, parts.C, parts.D, y0=[3, 4]).simulate(late)
    )
    assert (list(model.delay), model.order, len(model.poles), len(model.A)) == ([4, 3], 3, 3, 3 + 2 + 7)
    assert list(model.replace(delay=[4, 5]).taps.lags) == [4, 0, 4, 5]


def test_responses_are_those_of_the_whole_matrices(model, rng):
    whole, hertz, u = flat(model), [0.01, 0.3], rng.standard_normal((30, 2))
    assert_allclose(model.markov(12), whole.markov(12), atol=1e-12)
    assert_allclose(model.frequency_response(hertz), whole.frequency_response(hertz))
    assert_allclose(model.gain, whole.gain)
    x0 = rng.standard_normal(12) * ~np.isin(range(12), [3, 4])
    assert_allclose(model.simulate(u, x0), whole.simulate(u, x0))
    assert [len(model.to_scipy(noise=noise).A) for noise in (False, True)] == [10, 12]
    z = model.zeros[0]
    assert np.linalg.cond(whole.C @ np.linalg.solve(z * np.eye(12) - whole.A, whole.B) + whole.D) > 1e8


def test_a_moving_sum_has_a_finite_gain():
    assert sf.Model(1, [[1, -1]], 1, taps=[(0, 2), (0, 7)]).gain.item() == pytest.approx(5)


def test_error_bars_add_the_taps_of_an_input_before_squaring(model, rng):
    model, hertz = uncertain(model, rng), [0.02, 0.4]
    assert_allclose(model.step_std(15), by_differences(model, lambda m: m.step(15)), rtol=1e-4, atol=1e-12)
    assert_allclose(model.gain_std, by_differences(model, lambda m: m.gain), rtol=1e-4)
    assert_allclose(model.bode(hertz).phase_std, by_differences(model, lambda m: m.bode(hertz).phase), rtol=1e-4)
    assert_allclose(channels(model, [1], [1]).step_std(15), model.step_std(15)[:, 1:, 1:], atol=1e-14)


def test_filters_are_those_of_the_whole_matrices(model):
    data = sf.systems.simulate(model, 300)
    data = data.replace(y=np.where(np.arange(300)[:, None] % 17 == 5, np.nan, data.y))
    whole = flat(model, process_covariance=model.process_covariance, sensor_covariance=model.sensor_covariance)
    for method in "filter", "smooth":
        ours, theirs = (getattr(each, method)(data, P0=np.eye(12)) for each in (model, whole))
        assert_allclose(ours.mean, theirs.mean, atol=1e-8)
        assert ours.log_likelihood == pytest.approx(theirs.log_likelihood)
        ours = getattr(model, method)(data)
        assert_allclose(ours.mean[200:], theirs.mean[200:], atol=1e-4)
        assert_allclose(ours.covariance[200:], theirs.covariance[200:], atol=1e-4)
    assert_allclose(model.forecast(data, 9).output, whole.forecast(data, 9).output, atol=1e-4)
    assert_allclose(model.predict(data, 3)[200:], flat(model).predict(data, 3)[200:], atol=1e-4)
    tracker = model.tracker()
    assert_allclose([tracker.update(y, u) for y, u in zip(data.y, data.u, strict=True)], model.filter(data).mean, 1e-6)


def test_other_forms_and_files_keep_taps_and_disturbance(model, tmp_path):
    for name in "m.json", "m.mat":
        model.save(tmp_path / name)
        loaded = sf.load(tmp_path / name)
        assert loaded.order == 3
        for M in "ABCDK":
            assert_array_equal(getattr(loaded, M), getattr(model, M))
    for each in model, model.replace(sensor_covariance=2.0):
        data = sf.systems.simulate(each, 200)
        assert_allclose(each.modal_form().predict(data)[100:], each.predict(data)[100:], atol=1e-5)
        assert each.reduce(2).size == 11 and np.isfinite(each.reduce(2).filter(data).output).all()


def test_with_no_inputs_the_disturbance_is_the_model():
    model = sf.Model(0.5, None, 1, innovation_covariance=1, disturbance=wander_and_tone())
    assert model.order == 5 and model.disturbance is None and model.modes()[0].frequency == pytest.approx(1 / 23)


def disturbed(transfer, samples):
    noise = {"disturbance": wander_and_tone(), "innovation_covariance": 0.01}
    return process_model([[transfer]], u0=40, y0=20, info=Info(samples=samples), **noise)


PLANTS = [lagged(2, [15, 4], 3.4), lagged(0.05, [6], 2.5, integrates=True)]


@pytest.mark.parametrize("transfer", PLANTS)
def test_a_tone_is_learnt_by_the_filters_but_not_by_a_free_run(transfer):
    model, tone = disturbed(transfer, 2000), 3 * np.sin(2 * np.pi * np.arange(2100) / 23)[:, None]
    data = sf.systems.simulate(model, 2100)
    data = data.replace(y=data.y + tone)
    assert np.std((data.y - model.predict(data))[100:]) == pytest.approx(0.1, rel=0.05)
    assert sf.validate(model, data).passed
    assert np.std(data.y - sf.compare(model, data).output) > 2
    for each in model, model.replace(sensor_covariance=model.sensor_covariance):
        ahead = each.forecast(data[:2000], data.u[2000:])
        assert abs((data.y[2000:] - ahead.output) / ahead.reading_std).max() < 4
        assert ahead.reading_std[0].item() == pytest.approx(0.1, rel=0.06) and ahead.reading_std.max() < 0.5
    started = model.filter(data, x0=np.zeros(model.order))
    assert np.std((data.y - started.output)[100:]) < 0.1


@pytest.mark.parametrize("load", [0, 0.01])
@pytest.mark.parametrize(("transfer", "samples"), [(PLANTS[0], 0), (PLANTS[1], 1000)])
def test_lqg_removes_a_shifted_level_and_fights_a_tone(transfer, samples, load):
    model = disturbed(transfer, samples)
    plant, gain = model.without_disturbance(), model.lqr(R=1e-4)
    assert not gain[:, model.order : model.order + 4].any()
    assert_allclose(np.delete(gain, np.s_[model.order : model.order + 4], 1), plant.lqr(R=1e-4))
    controller, x, seen = model.lqg(R=1e-4, setpoint=22, disturbance=load), np.zeros(plant.size), []
    for t in range(6000):
        seen.append(20 + (plant.C @ x).item() + 5 * (t > 50) + np.sin(2 * np.pi * t / 23))
        x = plant.A @ x + plant.B @ (controller.update(seen[-1]) - 40 + 100 * load)
    assert np.mean(seen[-460:]) == pytest.approx(22, abs=0.01) and np.std(seen[-460:]) < 0.2


def test_a_process_model_with_several_outputs_filters_and_scores():
    model = column(disturbance=wander_and_tone(2), innovation_covariance=[0.01, 0.04], info=Info(samples=1500))
    data = sf.systems.simulate(model, 1500)
    assert sf.validate(model, data).passed
    assert (np.std(data.y - model.smooth(data).output, axis=0) < [0.11, 0.22]).all()
    assert model.reduce(3).order == 3
