"""Simulation error by second-order sections, against plain simulations and SciPy's least squares."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plants import lagging, steps
from scipy.optimize import least_squares, lsq_linear
from scipy.signal import lfilter

import statefit as sf
from statefit.data.record import Record
from statefit.likelihood.refine import refine
from statefit.numerics.bounds import boxed, within
from statefit.numerics.response import markov, simulate
from statefit.starts.plant import Plant
from statefit.structures.statespace.simulating.output_error import OutputError
from statefit.structures.statespace.simulating.sections import Inside, Sections


def case(seed, order, outputs, experiments=1, noise=0.0, gaps=0.0):
    rng = np.random.default_rng(seed)
    A, B, C, D = (rng.standard_normal(shape) for shape in ((order, order), (order, 3), (outputs, order), (outputs, 3)))
    A *= 0.9 / abs(np.linalg.eigvals(A)).max()
    u = rng.standard_normal((experiments, 150, 2))
    y = np.vstack([simulate(A, B, C, D, np.c_[one, np.ones(150)], rng.standard_normal(order)) for one in u])
    y = np.where(rng.random(y.shape) < gaps, np.nan, y + noise * rng.standard_normal(y.shape))
    record = Record(np.c_[u.reshape(-1, 2), y], 2, 150 * np.arange(experiments + 1))
    return Plant(A, B, C, D, np.zeros((order, outputs)), np.eye(outputs)), OutputError(record, np.ones(outputs), True)


def impulses(plant):
    return markov(plant.A, plant.B[:, :-1], plant.C, plant.D[:, :-1], 20)


@given(st.integers(0, 99), st.integers(1, 5), st.integers(1, 3), st.integers(1, 3), st.sampled_from([0, 0.2]))
def test_the_true_poles_and_sensors_give_back_the_plant(seed, order, outputs, experiments, gaps):
    plant, objective = case(seed, order, outputs, experiments, gaps=gaps)
    found = objective.errors(Sections.of(plant, 1.0))
    assert found.misfit < 1e-4
    np.testing.assert_allclose(impulses(found.as_plant()), impulses(plant), atol=1e-3)


@pytest.mark.parametrize(("order", "outputs", "gaps"), [(1, 1, 0), (3, 1, 0), (3, 2, 0.2), (4, 3, 0)])
def test_the_gradient_matches_differences(order, outputs, gaps):
    plant, objective = case(0, order, outputs, 2, 1.0, gaps)
    errors = objective.errors(Sections.of(plant._replace(A=0.9 * plant.A), 1.0))
    for _ in range(20):  # until the outputs' weights have settled
        errors = objective.errors(errors.plant, errors)
    coordinates = Inside(1.0).coordinates(errors)
    R = objective.linearised(errors, coordinates)
    falls = [
        (
            objective.errors(coordinates.take(-step, R)[1], errors).cost
            - objective.errors(coordinates.take(step, R)[1], errors).cost
        )
        / 2e-5
        for step in 1e-5 * np.eye(len(R) - 1)
    ]
    np.testing.assert_allclose(falls, 2 * R[:-1, -1] @ R[:-1, :-1], rtol=1e-3, atol=1e-2)


def test_two_real_poles_become_a_pair_and_reach_the_least_squares_fit(rng):
    u = np.append(np.zeros(20), rng.standard_normal(2000))
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u) + lfilter([1], [1, -0.5], rng.standard_normal(len(u)))
    best = least_squares(lambda x: lfilter([0, *x[:2]], [1, *x[2:4]], u) + x[4] - y, [1, 0.5, -1.5, 0.7, 0]).x
    start = Plant(np.diag([0.8, 0.3]), np.ones((2, 2)), np.ones((1, 2)), np.zeros((1, 2)), np.zeros((2, 1)), np.eye(1))
    objective = OutputError(Record(np.c_[u, y], 1, np.array([0, len(u)])), np.ones(1), False)
    found = refine(objective, Sections.of(start, 1.0), Inside(1.0), 50, 1e-4).errors.as_plant()
    np.testing.assert_allclose(np.poly(found.A)[1:], best[2:4], atol=1e-3)


@pytest.mark.parametrize("order", [1, 2, 3, 4])
def test_no_pole_passes_the_radius(order):
    plant, objective = case(1, order, 2, noise=0.1)
    found = refine(objective, Sections.of(plant, 0.6), Inside(0.6), 30).errors.as_plant()
    assert abs(np.linalg.eigvals(found.A)).max() == pytest.approx(0.6, abs=1e-5)


@pytest.mark.parametrize("experiments", [1, 4, 20])
def test_a_curved_plant_is_simulated_as_well_as_a_linear_model_can(rng, experiments):
    """For a Gaussian input, the best linear model of a static curve before a filter is that filter (Bussgang)."""
    u = rng.standard_normal((experiments, 20_000 // experiments))
    y = lfilter([0, 1, 0.5], [1, -1.5, 0.7], u + 0.1 * u**3)
    model = sf.fit([sf.Data(*pair) for pair in zip(y, u, strict=True)], order=2, focus="simulation")
    truth = 1.3 * lfilter([0, 1, 0.5], [1, -1.5, 0.7], np.arange(30) == 0)
    np.testing.assert_allclose(model.markov(30)[:, 0, 0], truth, atol=0.06)


@given(st.integers(0, 999))
def test_a_step_that_meets_one_bound_is_the_constrained_least_squares_step(seed):
    rng = np.random.default_rng(seed)
    R, step = np.triu(rng.standard_normal((4, 4)), 1) + np.diag(rng.uniform(1, 2, 4)), rng.standard_normal(4)
    high = np.array([0, np.inf, np.inf, np.inf])
    best = lsq_linear(R, R @ step, (-np.inf, high), "bvls").x
    np.testing.assert_allclose(boxed(step, R, np.full(4, -np.inf), high), best, atol=1e-9)
    np.testing.assert_allclose(within(step, R, np.eye(1, 4), np.zeros(1)), best, atol=1e-9)


def test_a_simulator_of_a_log_that_began_at_rest_follows_it_from_rest(rng):
    u = np.repeat([7.0, 9, 4, 8, 3], 40)
    y = 20 + lfilter([0, 0.01], [1, -0.98], u + 0.05 * u**2) + 0.02 * rng.standard_normal(200)
    model = sf.fit(y, u, order=2, u_before=0, focus="simulation", structure=sf.StateSpace())
    assert np.std(np.convolve(model.markov(200)[:, 0, 0], u)[:200] - y) < 0.06 * y.std()


@pytest.mark.filterwarnings("ignore::statefit.FitWarning", "error::RuntimeWarning")
def test_an_output_that_moves_only_inside_the_dead_time_spoils_no_simulator(rng):
    u = steps(rng, 1000, 20)
    y = np.c_[lagging(u, 10, 30) + 0.01 * rng.standard_normal(1000), np.append(rng.integers(0, 2, 10), np.zeros(990))]
    model = sf.fit(y, u, order=1, delay=30, focus="simulation", structure=sf.StateSpace())
    assert model.gain[:, 0] == pytest.approx([2, 0], abs=0.02)
