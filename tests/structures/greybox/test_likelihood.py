import numpy as np
import physics
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear
from scipy.signal import lfilter

import statefit as sf
from statefit.likelihood.refine import refine
from statefit.model.physical.equations import Equations
from statefit.numerics.bounds import boxed
from statefit.structures.greybox import likelihood
from statefit.structures.greybox.constants import Constants, checked_start
from statefit.structures.greybox.samples import samples_of
from statefit.structures.greybox.unknowns import FreeUnknowns, Unknowns


def setting(plant, data, linear=False, delay=0, before=None, start=None):
    equations = Equations.of(plant.text, list(plant.truth), plant.inputs, plant.outputs)
    constants = Constants.of(checked_start(plant.truth | (start or {})))
    objective = likelihood.KalmanLikelihood(equations, constants, samples_of(data, np.array([delay]), linear, before))
    errors = objective.errors(Unknowns(constants.guess, np.square(plant.process), np.square(plant.sensor)))
    return (
        objective,
        errors,
        FreeUnknowns(constants, np.flatnonzero(plant.process), objective.floor).coordinates(errors),
    )


@given(st.integers(0, 1000), st.booleans())
def test_the_cost_is_the_dense_gaussians_at_its_best_initial_state_and_scale(seed, linear):
    rng, plant = np.random.default_rng(seed), physics.motor()
    data = plant.record(rng, physics.uneven(rng, 30, 0.2), rng.standard_normal((30, 1)), linear, first=[3, -8])[0]
    data = data.replace(y=np.where(rng.random((30, 2)) < 0.2, np.nan, data.y))
    usual = plant.steps(np.array([0, data.dt]), np.zeros((2, 1)))[2][0]
    mean, covariance, first, H, known = plant.dense(data, np.zeros(2), usual, linear)
    read = ~np.isnan(data.y.ravel())
    root = np.linalg.cholesky((H @ covariance @ H.T + np.diag(np.tile(np.square(plant.sensor), 30)))[read][:, read])
    white = np.linalg.solve(root, np.c_[H @ first, data.y.ravel() - known - H @ mean][read])
    start, (squares,), *_ = np.linalg.lstsq(white[:, :2], white[:, 2])
    errors = setting(plant, data, linear)[1]
    assert errors.cost == pytest.approx(
        2 * np.log(root.diagonal()).sum() + read.sum() * (1 + np.log(squares / read.sum()))
    )
    assert errors.starts[0] == pytest.approx(start, rel=1e-6)


@pytest.mark.parametrize("case", ["even", "uneven", "linear", "rest", "gaps", "blocks", "rounded"])
def test_the_gradient_is_exact(case, rng, monkeypatch):
    plant, rows = physics.motor(), 700 if case in ("blocks", "rounded") else 150
    times = 0.2 * np.arange(rows) if case == "even" else physics.uneven(rng, rows, 0.2)
    times = np.cumsum(rng.integers(3, 6, rows)) / 20 if case == "rounded" else times
    data = plant.record(rng, times, rng.standard_normal((rows, 1)))[0].replace(breaks=[100])
    if case in ("gaps", "blocks", "rounded"):
        data = data.replace(y=np.where(rng.random((rows, 2)) < 0.1, np.nan, data.y)).without([(30, "V"), (31, "V")])
        monkeypatch.setattr(likelihood, "_CELLS", 1)
    start = {"R": sf.Parameter(1.0, prior=(1.1, 0.01)), "load": sf.Parameter(0.2, low=-1)}
    resting = np.array([0.5]) if case == "rest" else None
    objective, errors, coordinates = setting(plant, data, case == "linear", case in ("rest", "linear"), resting, start)
    R = objective.linearised(errors, coordinates)
    steps = 1e-5 * np.eye(len(R) - 1)
    costs = [[objective.errors(coordinates.take(h, steps)[1]).cost for h in sign * steps] for sign in (1, -1)]
    assert -2 * R[:-1, :-1].T @ R[:-1, -1] == pytest.approx(np.subtract(*costs) / 2e-5, rel=1e-5, abs=1e-3)


@pytest.mark.parametrize("kept", [10_000, 400])
def test_a_corrected_step_follows_a_curved_valley_to_the_same_optimum(kept, rng, monkeypatch):
    """The gain k (1 + b) is known far better than k and b, so in their logarithms the valley is curved."""
    u = rng.choice([-1.0, 1.0], 40).repeat(25)
    y = lfilter([0, 0.2], [1, -0.9], u) + rng.normal(0, 0.01, 1000)
    equations = Equations.of("y' = (k * (1 + b) * u - y) / T", ["k", "b", "T"], ["u"], ["y"])
    constants = Constants.of(checked_start({"k": sf.Parameter(1.0, prior=0.1), "b": 1.0, "T": 10.0}))
    samples = samples_of(sf.Data(y, u), np.array([0]), False, None)
    monkeypatch.setattr(likelihood, "_KEPT", kept)

    def after(steps, costly):
        monkeypatch.setattr(likelihood, "_COSTLY", costly)
        objective = likelihood.KalmanLikelihood(equations, constants, samples)
        start = Unknowns(np.array([0.2, 9.0, 9.5]), np.zeros(1), np.array([1e-4]))
        return refine(objective, start, FreeUnknowns(constants, np.empty(0, int), objective.floor), steps)

    assert after(6, costly=0).cost < after(6, costly=np.inf).cost - 10
    assert after(100, costly=0).plant.values == pytest.approx([1, 1, -1 / np.log(0.9)], rel=0.02)


@given(st.integers(0, 1000), st.integers(1, 8))
def test_a_bounded_step_is_the_least_squares_one(seed, size):
    rng = np.random.default_rng(seed)
    R, aim = np.linalg.qr(rng.standard_normal((size + 2, size)), mode="r"), 2 * rng.standard_normal(size)
    low, high = -rng.choice([0, 1, np.inf], size), rng.choice([0.5, np.inf], size)
    with np.errstate(all="ignore"):
        assert boxed(aim, R, low, high) == pytest.approx(lsq_linear(R, R @ aim, (low, high), "bvls").x, abs=1e-5)
