import numpy as np
import pytest
from plants import POLES, codes, lagging, late, miss, plant, step_error, steps, under_pi
from scipy.signal import lfilter

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")


def test_dead_time_is_found_for_each_input(rng):
    u = rng.standard_normal((3000, 2))
    y = plant(late(u[:, 0], 12)) + lfilter([0, 1], [1, -0.9], late(u[:, 1], 70))
    model = sf.fit(y + 0.1 * rng.standard_normal(3000), u)
    assert model.order == 3 and model.delay.tolist() == [12, 70] and miss(model, [*POLES, 0.9]) < 0.005


def test_a_single_step_test(rng):
    step = np.arange(400) >= 50
    model = sf.fit(20 + lfilter([0, 0.06], [1, -0.97], late(step, 15)) + 0.01 * rng.standard_normal(400), step)
    assert model.order == 1 and model.delay[0] in (14, 15) and model.gain.item() == pytest.approx(2, rel=0.01)


def test_under_a_pi_controller(rng):
    model = sf.fit(*under_pi(steps(rng, 8000, 500), 0.02 * rng.standard_normal(8000), 60, 100, gain=0.15))
    assert model.delay[0] > 80 and step_error(model, 60, 100) < 0.03 and codes(model) == {"feedback"}


def test_after_a_long_rest(rng):
    u = steps(rng, 20_000, 25) * (np.arange(20_000) > 9000)
    model = sf.fit(lagging(u, 20, 50) + 0.05 * rng.standard_normal(20_000), u)
    assert (model.order, model.delay[0]) == (1, 50)


def test_step_trials_with_a_short_lead_in(rng):
    inputs = [(np.arange(100) >= 5) * size for size in rng.uniform(-2, 2, 10)]
    model = sf.fit([sf.Data(lagging(u, 15, 12) + 0.03 * rng.standard_normal(100), u) for u in inputs])
    assert (model.order, model.delay[0]) == (1, 12)


def test_with_a_slow_sensor(rng):
    u = steps(rng, 3000, 100)
    y = np.where(np.arange(3000) % 15, np.nan, lagging(u, 60, 20) + 0.02 * rng.standard_normal(3000))
    model = sf.fit(y, u, order=1)
    assert abs(model.delay[0] - 20) <= 2 and step_error(model, 60, 20) < 0.03
