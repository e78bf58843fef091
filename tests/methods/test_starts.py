import numpy as np
import pytest
from numpy.testing import assert_allclose
from processes import lagged

import statefit as sf
from statefit.model.conversions.plain import plain

pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")
WANDER = {"disturbance": sf.Disturbance(1, 1, 0.3), "innovation_covariance": 0.01}
STARTS = {
    "wander": sf.process_model([[lagged(1.5, [12], 2.4)]], y0=50, u0=3, **WANDER),
    "taps": sf.process_model([[lagged(1, [9], 1.5)], [lagged(-2, [14], 9.2)]], innovation_covariance=0.01),
}


@pytest.mark.parametrize("method", [sf.PEM, lambda start: sf.EM(start, iterations=5)], ids=["pem", "em"])
@pytest.mark.parametrize("kind", STARTS)
def test_a_model_with_disturbances_or_a_dead_time_for_each_pair_is_a_start(kind, method, rng):
    start = STARTS[kind]
    data = sf.systems.simulate(start, rng.choice([-1.0, 1.0], 150).repeat(8))
    model = sf.fit(data, order=start.order, method=method(start))
    assert_allclose(model.step(30), start.step(30), atol=0.1)
    assert (data.y - model.predict(data)).std(axis=0).max() < 0.11


def test_the_free_form_of_a_start_keeps_its_responses_and_its_predictions(rng):
    start = STARTS["wander"]
    data = sf.systems.simulate(start, rng.standard_normal(300))
    assert_allclose(sf.Model(**plain(start).parts.changed({})).predict(data), start.predict(data), atol=1e-6)
    free = plain(STARTS["taps"])
    assert free.delay == [2] and free.order < 2 + 8
    assert_allclose(free.step(200), STARTS["taps"].step(200), atol=0.04)


def test_a_start_that_the_free_form_cannot_hold_is_refused(rng):
    far = sf.process_model([[lagged(1, [9], 0)], [lagged(1, [9], 900)]])
    with pytest.raises(ValueError, match="differ by 900 samples"):
        sf.fit(rng.standard_normal((99, 2)), rng.standard_normal(99), method=sf.PEM(far))


@pytest.mark.parametrize(
    "method", [sf.Moments(horizon=2), sf.Moments(gap=4), sf.Prefiltered(horizon=2), sf.Regression(lags=4)], ids=repr
)
def test_a_chosen_order_keeps_within_the_settings(method, rng):
    plant = sf.Model(np.diag([0.6, -0.6, 0.1]), [1, 1, 1], [1, 1, -1])
    data = sf.systems.simulate(plant, rng.standard_normal(2000), sensor=0.001)
    assert sf.fit(data, method="subspace").order == 3 and sf.fit(data, method=method).order == 2
    with pytest.raises(ValueError, match="Order 3 needs"):
        sf.fit(data, order=3, method=method)


def test_a_start_follows_the_order_of_the_channels_and_must_have_their_number_and_rate(rng):
    start = sf.Model(0.8, [[1, -2]], 1, dt=1, delay=[0, 4], inputs=["a", "b"])
    data = sf.systems.simulate(start, rng.standard_normal((500, 2)), sensor=0.01).ordered_as(["y1"], ["b", "a"])
    model = sf.fit(data, method=sf.PEM(start))
    assert model.delay.tolist() == [4, 0] and model.gain[0] == pytest.approx([-10, 5], rel=0.01)
    with pytest.raises(sf.DataError, match="every 2 s and the start every 1 s"):
        sf.fit(data[::2], method=sf.PEM(start))
    with pytest.raises(sf.DataError, match="2 inputs, but the data has 1 and 1"):
        sf.fit(data.y, data.u[:, 0], method=sf.PEM(start))
