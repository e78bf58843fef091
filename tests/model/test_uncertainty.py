import numpy as np
import pytest
from numpy.testing import assert_allclose
from uncertain import by_differences, random_model, uncertain, with_steps

import statefit as sf
from statefit.data.info import Info

HERTZ = [0.0, 0.3, 1.7, 4.9]


@pytest.fixture(params=[float, complex])
def model(request, rng):
    return uncertain(random_model(rng, 5, 3, 2, request.param, dt=0.1, delay=[0, 3]), rng, 1e-4)


def test_standard_errors_are_the_derivatives_of_the_responses(model):
    for std, function in [
        (model.markov_std(12), lambda m: m.markov(12)),
        (model.step_std(12), lambda m: m.step(12)),
        (model.frequency_response_std(HERTZ), lambda m: m.frequency_response(HERTZ)),
        (model.bode(HERTZ).magnitude_std, lambda m: abs(m.frequency_response(HERTZ))),
        (model.bode(HERTZ[1:]).phase_std, lambda m: np.angle(m.frequency_response(HERTZ[1:]), deg=True)),
        (model.gain_std, lambda m: m.step(600)[-1]),
        (model.poles_std, lambda m: m.poles),
    ]:
        assert_allclose(std, by_differences(model, function), rtol=1e-4, atol=1e-10)


@pytest.mark.parametrize("name", ["frequency", "damping", "shape"])
def test_standard_errors_of_modes(model, name):
    expected = by_differences(model, lambda m: np.array([getattr(mode, name) for mode in m.modes()]))
    assert len(expected) > 0
    assert_allclose([getattr(mode, f"{name}_std") for mode in model.modes()], expected, rtol=1e-4, atol=1e-10)


def test_samples_scatter_by_the_standard_errors_and_repeat(model):
    samples = model.sample(400)
    assert_allclose(np.std([m.markov(8) for m in samples], axis=0), model.markov_std(8), rtol=0.2, atol=1e-12)
    assert_allclose(model.sample(2)[1].A, samples[1].A, atol=1e-14)
    assert not np.allclose(model.sample(1, seed=1)[0].A, samples[0].A)
    assert isinstance(samples[0], sf.Model) and samples[0].dt == 0.1 and list(samples[0].delay) == [0, 3]


def test_a_model_built_by_hand_says_it_has_no_error_bars(rng):
    model = random_model(rng)
    for ask in (lambda: model.markov_std(3), lambda: model.sample(1), lambda: model.poles_std):
        with pytest.raises(ValueError, match="no error bars"):
            ask()
    assert np.isnan(model.modes()[0].frequency_std) and np.isnan(model.bode([0.1]).phase_std).all()


def test_bode_phase_keeps_every_turn_of_a_dead_time():
    assert_allclose(sf.Model(0, 1, 1, delay=99).bode([0.01, 0.2]).phase.ravel(), [-360, -7200])


@pytest.mark.parametrize("repeats", [2, 3])
def test_intervals_cover_a_repeated_pole(rng, repeats):
    chain = 0.7 * np.eye(repeats) + np.eye(repeats, k=1)
    C, steps = np.eye(1, repeats), np.zeros((repeats, repeats + 1, 3))
    steps[:, :repeats, 0] = 1e-4 * np.eye(repeats)
    truth = with_steps(sf.Model(chain, np.ones(repeats), C), C, steps)
    assert_allclose(truth.poles_std, 1e-4 ** (1 / repeats), rtol=0.5)
    estimates = [with_steps(model, C, steps) for model in truth.sample(150)]
    ratios = np.array([abs(model.poles - 0.7) / model.poles_std for model in estimates])
    assert (ratios < 1.96).mean() > 0.88 and np.median(ratios) > 0.4


def mixed(model, rng):
    T = rng.standard_normal((model.order, model.order))
    return model.replace(A=np.linalg.solve(T, model.A @ T), B=np.linalg.solve(T, model.B), C=model.C @ T)


def test_gain_is_infinite_only_where_an_integrator_acts(rng):
    # Position and speed of a motor; the second input moves only the speed sensor.
    motor = sf.Model([[1, 1, 0], [0, 0.5, 0], [0, 0, 0.2]], [[0, 0], [-1, 0], [0, 4]], [[1, 0, 0], [0, 1, 1]])
    for model in (motor, mixed(motor, rng)):
        assert_allclose(model.gain, [[-np.inf, 0], [-2, 5]], atol=1e-9)
    triple = mixed(sf.Model(np.eye(3) + np.eye(3, k=1), [0, 0, 1], [1, -50, 0]), rng)
    assert triple.gain.item() == np.inf and not triple.modes()
    assert_allclose(sf.Model(1 - 1e-8, 1e-8, 1).gain, 1, rtol=1e-6)


def test_a_fitted_pole_is_an_integrator_only_if_the_data_cannot_tell_it_from_one():
    def fitted(std):
        model = sf.Model(0.9995, 1, 1, info=Info(samples=2000))
        return with_steps(model, np.eye(1), np.array([[[std, 0, 0], [0, 0, 0]]]))

    assert fitted(3e-4).gain.item() == fitted(3e-4).gain_std.item() == np.inf
    assert_allclose([fitted(1e-5).gain.item(), fitted(1e-5).gain_std.item()], [2000, 40])


def test_a_change_of_basis_in_the_steps_does_not_scatter_the_samples(rng):
    model, X = random_model(rng), 30 * rng.standard_normal((4, 4))
    steps = np.zeros((2, 6, 8))
    steps[0, :, :6] = np.block([[model.A @ X - X @ model.A, -X @ model.B], [model.C @ X, 0 * model.D]])
    steps[1, 4, 4] = 0.1
    for drawn in with_steps(model, np.eye(4), steps).sample(3):
        assert_allclose(drawn.markov(9)[1:], model.markov(9)[1:], atol=1e-5)
