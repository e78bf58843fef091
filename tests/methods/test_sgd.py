import numpy as np
import pytest
from scipy.optimize import approx_fprime

import statefit as sf
from statefit import systems, theory
from statefit.methods.sgd import gradient
from statefit.numerics.kernels.backward import BATCH
from statefit.numerics.realisation import canonical

DAMPED = sf.Model([[0.7, 0.3], [-0.3, 0.7]], [1, 0.5], [1, 0], 0.2)


@pytest.mark.parametrize("length", [7, 21])
def test_gradient_matches_differences_of_a_plain_simulation(length, rng):
    pieces, theta = rng.standard_normal((length, BATCH, 5)), 0.3 * rng.standard_normal(3 + 24 + 3)

    def unpack(theta):
        return theta[:3], theta[3:27].reshape(4, 3, 2), theta[27:]

    def loss(theta):
        a, numerator, offset = unpack(theta)
        model = sf.Model(*canonical(a, numerator), y0=offset)
        errors = [model.simulate(piece[:, :2]) - piece[:, 2:] for piece in pieces.swapaxes(0, 1)]
        return np.square(errors)[:, length // 4 :].sum(axis=2).mean()

    value, *slopes = gradient(*unpack(theta), pieces)
    assert value == pytest.approx(loss(theta))
    np.testing.assert_allclose(np.concatenate(slopes, axis=None), approx_fprime(theta, loss), atol=1e-5)


@pytest.mark.filterwarnings("error")
def test_defaults_find_the_poles_of_a_system_that_is_not_acquiescent():
    assert theory.characteristic(DAMPED) not in theory.Acquiescent(0.99)
    found = sf.fit(systems.simulate(DAMPED, 100_000, sensor=0.1), order=2, method="sgd")
    assert abs(found.poles - DAMPED.poles).max() < 0.003
    assert found.info.history[-1] < found.info.history[0]


def test_several_inputs_and_outputs_with_no_feedthrough():
    truth = systems.random_well_behaved(4, 2, 3).replace(D=0)
    found = sf.fit(systems.simulate(truth, 10_000, sensor=0.1), order=4, method="sgd", feedthrough=False)
    assert not found.D.any()
    assert theory.idealised_risk(truth, found) < 1e-4 * theory.h2_norm(truth) ** 2


@pytest.mark.filterwarnings("ignore::statefit.FitWarning")
def test_without_extra_states_the_result_lies_in_the_set():
    method = sf.SGD(extra=0, alpha=0.9, steps=100, step=0.1)
    found = sf.fit(systems.simulate(DAMPED, 2000, sensor=0.1), order=2, method=method)
    assert theory.characteristic(found) in theory.Acquiescent(0.9)


def test_drifting_data_is_refused_and_a_slow_plant_is_flagged():
    with pytest.raises(sf.DataError, match=r"drift.*moments"):
        sf.fit(systems.simulate(systems.random_walk(), 5000), order=1, method="sgd")
    slow = systems.simulate(sf.Model(0.98, 1, 1), 5000, sensor=1)
    with pytest.warns(sf.FitWarning, match=r"about \d+ samples"):
        sf.fit(slow, order=1, method=sf.SGD(extra=4, steps=100))


def test_a_blow_up_is_an_error():
    with pytest.raises(sf.DataError, match="projection"):
        sf.fit(systems.simulate(DAMPED, 2000), order=2, method=sf.SGD(projection=False, clip=None, step=5))


@pytest.mark.parametrize("setting", [{"alpha": 1}, {"extra": -1}, {"step": 0}, {"clip": "yes"}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        sf.SGD(**setting)
