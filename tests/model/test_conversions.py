import control
import numpy as np
import pytest
import scipy.linalg as sla
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import signal
from uncertain import random_model, uncertain

import statefit as sf

HERTZ = np.array([0.01, 0.07, 0.2, 0.45])
seeds = st.integers(0, 10_000)


def sampled(A, B, C, D, dt=0.1, **options):
    return sf.Model(*signal.cont2discrete(tuple(map(np.atleast_2d, (A, B, C, D))), dt)[:4], dt=dt, **options)


def rescaled(model, states, outputs, inputs):
    return model.replace(
        A=model.A * states[:, None] / states,
        B=model.B * states[:, None] / inputs,
        C=model.C * outputs[:, None] / states,
        D=model.D * outputs[:, None] / inputs,
        K=model.K * states[:, None] / outputs,
        innovation_covariance=model.innovation_covariance * np.outer(outputs, outputs),
    )


@pytest.mark.parametrize("dt", [None, np.float32(0.5)])
def test_exports_respond_as_the_model_does(rng, dt):
    model = random_model(rng, dt=dt, delay=[2, 0], outputs=["a.b", "a_b"], inputs=["tank.in", "v"])
    u, plant = rng.standard_normal((50, 2)), model.to_control()
    assert_allclose(control.forced_response(plant, U=u.T).outputs.T, model.simulate(u), atol=1e-10)
    assert_allclose(signal.dlsim(model.to_scipy(), u)[1], model.simulate(u), atol=1e-10)
    assert plant.dt is model.to_scipy().dt is True if dt is None else plant.dt == model.to_scipy().dt == 0.5
    assert (plant.output_labels, plant.input_labels) == (["a_b_", "a_b"], ["tank_in", "v"])


def test_noise_is_exported_as_unit_white_inputs(rng):
    model = random_model(rng, p=0)
    plant, S = model.to_control(), model.innovation_covariance
    assert_allclose(plant.D @ plant.D.T, S)
    assert_allclose(plant.B @ plant.D.T, model.K @ S)
    assert random_model(rng, p=1).to_control(noise=True).ninputs == 3


def test_a_complex_model_is_exported_as_real_and_imaginary_parts(rng):
    from scipy.signal import dlsim

    model, u = random_model(rng, kind=complex), rng.standard_normal((20, 4))
    assert_allclose(dlsim(model.to_scipy(), u)[1], model.simulate(u.view(complex)).view(float))
    assert model.to_control().input_labels[:2] == ["u1_real", "u1_imag"]
    noise = model.to_scipy(noise=True).D[:, 4:]
    assert np.trace(noise @ noise.T) == pytest.approx(np.trace(model.innovation_covariance))


def test_the_modal_form_is_real_where_eig_is_always_complex(monkeypatch):
    eig = np.linalg.eig  # as from NumPy 2.5 on
    monkeypatch.setattr(np.linalg, "eig", lambda A: tuple(part.astype(complex) for part in eig(A)))
    model = sf.Model([[0.9, 0.1], [0, 0.5]], [1, 1], [1, 0]).modal_form()
    assert np.isrealobj(model.A)
    assert_allclose(model.A, np.diag([0.9, 0.5]), atol=1e-12)


def test_continuous_time_undoes_the_hold_of_an_integrating_plant():
    A = np.array([[0, 1, 0, 0], [0, 0, 1e6, 0], [0, 0, -0.4, 9], [0, 0, -9, -0.4]])
    B = np.array([[0, 0], [0, 2e12], [0, 0], [1e-3, 0]])
    model = sampled(A, B, [1, 0, 0, 0], [0.5, 0])
    plant = model.replace(drift=model.B[:, 0], K=model.B[:, 0]).to_continuous()
    assert_allclose(plant.A, A, atol=1e-6)
    assert_allclose(plant.B / [1e-3, 1e12], B / [1e-3, 1e12], atol=1e-7)
    assert_allclose([plant.drift, plant.K[:, 0]], [B[:, 0]] * 2, atol=1e-9)
    assert plant.to_control().dt == 0 and plant.to_scipy().dt is None and "order 4" in repr(plant)


@pytest.mark.parametrize("pade", [5, 6])
def test_continuous_dead_time_reaches_the_exports(pade):
    plant = sampled(-2, [3, 1], 1, [0, 0.5], delay=[5, 0]).to_continuous()
    s = 2j * np.pi * HERTZ
    exact = np.column_stack([3 / (s + 2) * np.exp(-0.5 * s), 1 / (s + 2) + 0.5])
    assert_allclose(plant.frequency_response(HERTZ)[:, 0], exact)
    assert_allclose(plant.to_control(pade=pade)(s)[0].T, exact, rtol=1e-6)
    assert plant.to_scipy(noise=True, pade=pade).B.shape == (1 + pade, 3)


@pytest.mark.parametrize(("pole", "dt", "message"), [(-0.5, 1, "negative"), (0, 1, "at 0"), (0.5, None, "dt=")])
def test_no_continuous_system_is_a_clear_error(pole, dt, message):
    with pytest.raises(ValueError, match=message):
        sf.Model([[0.9, 1], [0, pole]], [0, 1], [1, 0], dt=dt).to_continuous()


@given(seeds, st.integers(1, 5))
def test_reduction_is_within_the_hankel_bound(seed, order):
    model = random_model(np.random.default_rng(seed), 6, 1, 1)
    P, Q = (sla.solve_discrete_lyapunov(model.A, model.B @ model.B.T), control.dlyap(model.A.T, model.C.T @ model.C))
    hankel, hertz = np.sort(abs(np.linalg.eigvals(P @ Q)) ** 0.5)[::-1], np.linspace(0, 0.5, 200)
    small = model.reduce(order)
    error = abs(small.frequency_response(hertz) - model.frequency_response(hertz)).max()
    assert small.order == order and 0.9 * hankel[order] - 1e-7 <= error <= 2 * hankel[order:].sum() + 1e-7
    assert abs(np.linalg.eigvals(small.A - small.K @ small.C)).max() < 1
    assert_allclose(model.reduce(order, match_gain=True).gain, model.gain)


def test_reduction_keeps_poles_that_do_not_decay_and_the_operating_point(rng):
    A = sla.block_diag([[1, 1], [0, 1]], [[0, 1], [-1, 0]], 1.01, 0.8, 0.3)
    T, C = rng.standard_normal((7, 7)), np.array([1e-3, 0, 1e-3, 0, 1e-3, 1, 1e-3])
    options = {"u0": 2, "y0": 5, "drift": T @ [0, 0, 0, 0, 0, 1, 50], "delay": 3, "outputs": "h"}
    model = sf.Model(T @ A @ np.linalg.inv(T), T @ np.ones(7), C @ np.linalg.inv(T), **options)
    small, rest = model.reduce(6), np.full(150, 2.0)
    assert_allclose(np.poly(small.poles[:5]), np.poly([1, 1, 1j, -1j, 1.01]), atol=1e-7)
    assert_allclose(small.simulate(rest)[-1], model.simulate(rest)[-1], rtol=1e-7)
    assert_allclose(small.markov(50), model.markov(50), atol=2e-3)
    assert small.outputs == ("h",) and model.reduce(5).order == 5
    with pytest.raises(ValueError, match="at least 5"):
        model.reduce(4)


@pytest.mark.parametrize("kind", [float, complex])
def test_reduction_does_not_depend_on_units(rng, kind):
    model, outputs, inputs = random_model(rng, 6, kind=kind), np.array([1e-6, 1e6]), np.array([1e5, 1e-4])
    other = rescaled(model, np.logspace(-5, 5, 6), outputs, inputs).reduce(3)
    assert_allclose(other.markov(9) / outputs[:, None] * inputs, model.reduce(3).markov(9), rtol=1e-6)
    S = other.innovation_covariance / np.outer(outputs, outputs)
    assert_allclose(S, model.reduce(3).innovation_covariance, rtol=1e-6)


def test_reduction_keeps_the_noise_model():
    A, C = np.diag([0.9, 0.5, 0.2]), [1, 1, 1e-5]
    for B in (None, [1, 0, 0]):
        for noise in (
            {"K": [0.3, 0.2, 0.1], "innovation_covariance": 2},
            {"process_covariance": 1, "sensor_covariance": 2},
        ):
            model = sf.Model(A, B, C, **noise)
            colour = [sf.Model(m.A, m.K, m.C).markov(20) for m in (model, model.reduce(2))]
            assert_allclose(*colour, atol=1e-4)
            assert_allclose(model.reduce(2).innovation_covariance, model.innovation_covariance, rtol=1e-4)


@given(seeds, st.sampled_from([float, complex]))
def test_modal_form_is_block_diagonal_with_the_same_responses_and_error_bars(seed, kind):
    rng = np.random.default_rng(seed)
    model = uncertain(random_model(rng, 6, kind=kind), rng)
    modal = model.modal_form()
    assert not np.triu(modal.A, 2).any() and modal.A.dtype == model.A.dtype
    assert_allclose(np.diag(modal.A).real, model.poles.real, atol=1e-9)
    assert_allclose(modal.markov(20), model.markov(20), atol=1e-8)
    assert_allclose(modal.markov_std(9), model.markov_std(9), rtol=1e-6)
    assert_allclose(modal.C @ modal.K, model.C @ model.K, atol=1e-9)


def test_modal_form_leaves_a_repeated_pole_in_one_block(rng):
    T = rng.standard_normal((4, 4))
    A = T @ sla.block_diag(np.eye(3) + np.eye(3, k=1), 0.5) @ np.linalg.inv(T)
    model = sf.Model(A, np.ones(4), np.ones(4))
    modal = model.modal_form()
    assert_allclose(modal.A[3], [0, 0, 0, 0.5])
    assert_allclose(modal.markov(30), model.markov(30), rtol=1e-8)


@given(seeds, st.integers(1, 3), st.booleans())
def test_zeros_of_square_systems_match_the_pencil_in_any_units(seed, size, direct):
    model = random_model(np.random.default_rng(seed), 5, size, size)
    model = model if direct else model.replace(D=0)
    expected = [zero for zero in model.to_control().zeros() if abs(zero) < 1e8]
    other = rescaled(model, np.logspace(-4, 4, 5), np.logspace(-6, 6, size), np.logspace(5, -5, size))
    assert_allclose(np.poly(other.zeros), np.poly(expected), rtol=1e-5, atol=1e-8)


def test_zeros_of_a_tall_system_are_those_that_all_outputs_share(rng):
    tops = [np.poly([0.3, 0.7]), np.poly([0.3, -2])]
    A, B, C, D = signal.tf2ss(tops, np.poly([0.9, 0.8, 0.1, 0.2, -0.4]))
    T = rng.standard_normal((5, 5))
    model = sf.Model(T @ A @ np.linalg.inv(T), T @ B, C @ np.linalg.inv(T), D)
    assert_allclose(model.zeros, [0.3])
    assert random_model(rng, p=0).zeros.size == random_model(rng, m=3).zeros.size == 0


def test_modes_are_those_of_the_structure():
    stiffness = np.array([[200.0, -100], [-100, 100]])
    A = np.block([[np.zeros((2, 2)), np.eye(2)], [-stiffness, -0.002 * stiffness]])
    squares, shapes = np.linalg.eigh(stiffness)
    modes = sampled(A, np.eye(4, 1, -3), np.eye(2, 4), np.zeros((2, 1))).modes()
    assert_allclose([mode.frequency for mode in modes], np.sqrt(squares) / (2 * np.pi))
    assert_allclose([mode.damping for mode in modes], 0.001 * np.sqrt(squares))
    for mode, shape in zip(modes, shapes.T, strict=True):
        assert_allclose(mode.shape, shape / shape[abs(shape).argmax()])
    assert "frequency [Hz]" in str(modes) and len(str(modes).splitlines()) == 3
