import numpy as np
import pytest
from numpy.testing import assert_allclose
from processes import column, doubted, lagged, wander_and_tone
from scipy.io import loadmat
from scipy.optimize import curve_fit

import statefit as sf
from statefit.model.model import process_model
from statefit.model.process.transfer import Transfer


def test_a_path_gives_its_numbers_and_their_errors(tmp_path):
    # The rows change the gain, the lag of 60, the lag of 16 and the dead time.
    spread = [[0.01, 0, 0, 0], [0, 0.2, 0.2 * 16, 0], [0, 0.05, 0.05 * 60, 0], [0, 0, 0, 0.3]]
    names = {"outputs": "level", "inputs": "valve", "units": {"level": "cm", "valve": "%"}}
    process_model([[lagged(-1.7, [16, 60], 12.8, spread=spread)]], dt=2.0, **names).save(tmp_path / "m.json")
    path = sf.load(tmp_path / "m.json").path("level", "valve")
    assert (path.gain, *path.time_constants, path.dead_time) == pytest.approx((-1.7, 60, 16, 12.8))
    assert (path.gain_std, *path.time_constants_std, path.dead_time_std) == pytest.approx((0.01, 0.2, 0.05, 0.3), 0.02)
    assert not path.integrates and path.misfit == 0 and np.isnan(path.period)
    assert "valve -> level: -1.7 exp(-12.8 s) / ((1 + 60 s) (1 + 16 s))" in str(path)
    assert "-1.700 ± 0.010 cm per %" in str(path) and "12.80 ± 0.30 s" in path._repr_html_()


def test_a_damped_pair_a_ramp_and_no_effect():
    pair = process_model([[Transfer([2, -6], np.convolve([1, 2 * 0.3 * 10, 100], [1, 4]), False, 0)]]).path()
    assert (pair.period, pair.damping, *pair.time_constants, *pair.leads) == pytest.approx(
        (20 * np.pi, 0.3, 10, 10, 4, -3)
    )
    assert "inverse response" in str(pair) and np.isnan(pair.gain_std)
    ramp = process_model([[lagged(0.02, [], 3, integrates=True)]], dt=5.0).path()
    assert ramp.integrates and ramp.gain == 0.02 and ramp.formula == "0.02 exp(-3 s) / s"
    assert column().path(0, 1).gain == 0 and "no effect" in str(column().path(0, 1))


def test_errors_cover_a_repeated_lag(rng):
    truth, spread = lagged(1, [10, 10], 2), [[0, 0.3, 1, 0], [0, 0, 4, -0.1]]
    inside = []
    for _ in range(100):
        path = process_model([[truth.moved(truth.parameters + rng.standard_normal(2) @ spread, spread)]]).path()
        inside.append(abs(path.time_constants - 10) < 1.96 * path.time_constants_std)
        assert path.time_constants_std.max() < 3
    assert np.mean(inside) > 0.9


@pytest.mark.parametrize(
    "transfer",
    [
        lagged(2, [40, 9], 7.5),
        lagged(-3, [100], 300),
        lagged(0.02, [12], 7.5, integrates=True),
        lagged(1, [30, 10], 2, zeros=[-15]),
        Transfer([1], [1, 2, 100], False, 3.0),
        Transfer([1], [1, -50], False, 3.0),
    ],
)
def test_any_model_gives_back_the_path_that_it_was_sampled_from(transfer, rng):
    model = process_model([[doubted(transfer, rng, 1e-3)]], dt=2.0)
    own, near = model.path(), model.modal_form().path()
    assert 0 < near.misfit < 1e-5 and near.integrates == own.integrates
    for name in "gain", "time_constants", "dead_time", "leads":
        assert_allclose(getattr(near, name), getattr(own, name), rtol=1e-4)
        assert_allclose(getattr(near, f"{name}_std"), getattr(own, f"{name}_std"), rtol=0.05)


def test_the_nearest_first_order_path_is_near_that_of_least_squares():
    model, t = process_model([[lagged(2, [20, 10, 5], 3)]]), np.arange(170)
    best = curve_fit(lambda t, k, T, d: k * -np.expm1(-(t - d).clip(0) / T), t, model.step(170).ravel(), [2, 25, 10])[0]
    path = model.path(lags=1)
    assert (path.gain, *path.time_constants, path.dead_time) == pytest.approx(best, rel=0.1)
    assert 0.01 < path.misfit < 0.05 and "nearness" in str(path)


def test_a_path_says_when_it_is_far():
    assert sf.systems.random_well_behaved(8, radius=(0.9, 0.95)).path().misfit > 0.1
    assert "integrates more than once" in str(sf.systems.radar().path())


def test_rivals_widen_what_they_can_be_compared_in():
    own = lagged(2, [10], 3, spread=np.zeros((1, 3)))
    rivals = [(0.25, process_model([[lagged(2.2, [8, 2], 1)]])), (0.04, sf.Model(np.exp(-1 / 15), 0.1, 1, delay=3))]
    path = process_model([[own]], rivals=rivals).path()
    assert path.dead_time_std == pytest.approx(1, 1e-3) and path.time_constants_std[0] == pytest.approx(2**0.5, 1e-3)
    assert path.gain_std == pytest.approx(np.hypot(0.1, 0.2 * (2 - 0.1 / -np.expm1(-1 / 15))), 1e-3)
    ramp = process_model([[lagged(0.2, [], 3, integrates=True)]])
    assert process_model([[own]], rivals=[(0.1, ramp)]).path().gain_std == np.inf


def test_a_rival_with_a_slow_lag_that_cancels_leaves_the_time_constant_sharp():
    u = np.r_[np.zeros(50), np.ones(400)]
    y = sf.Model(0.97, 0.03, 1, delay=3).simulate(u)[:, 0] + 0.02 * np.random.default_rng(0).standard_normal(450)
    path = sf.fit(y, u).path()
    assert abs(path.time_constants[0] + 1 / np.log(0.97)) < 2 * path.time_constants_std[0] < 1.5


def test_an_unknown_channel_is_named():
    with pytest.raises(ValueError, match="no input 'u3'"):
        column().path(input="u3")
    with pytest.raises(ValueError, match="no inputs"):
        sf.Model(0.5, None, 1).path()


def test_continuous_time_keeps_each_pairs_dead_time(tmp_path):
    model = column(disturbance=wander_and_tone(2), innovation_covariance=1.0)
    smooth, s = model.to_continuous(), 2j * np.pi * 0.02
    exact = [
        [12.8 * np.exp(-4 * s) / (1 + 33 * s), 0],
        [6.6 * (1 - 5 * s) * np.exp(-14.3 * s) / (1 + 22 * s) / (1 + 7 * s), -19.4 * np.exp(-6.5 * s) / (1 + 29 * s)],
    ]
    assert_allclose(smooth.frequency_response(0.02)[0], exact, atol=1e-12)
    assert_allclose(smooth.delay, [14.3, 6.5])
    assert_allclose(smooth.to_control()(s), exact, atol=1e-6)
    smooth.save(tmp_path / "c.mat")
    A, B, C, delay, routes = (loadmat(tmp_path / "c.mat")[name] for name in ("A", "B", "C", "InputDelay", "InputMap"))
    assert_allclose(C @ np.linalg.solve(s * np.eye(4) - A, B) * np.exp(-s * delay.T) @ routes, exact, atol=1e-12)
    noise = smooth.to_control(noise=True)[:, 2:].sample(2.0)
    assert_allclose(noise(np.exp(2 * s)), model.to_control(noise=True)(np.exp(2 * s))[:, 2:], atol=1e-9)
