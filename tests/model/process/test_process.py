import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from processes import column, doubted, exact_step, lagged, wander_and_tone

import statefit as sf
from statefit.data.info import Lazy
from statefit.model.model import process_model
from statefit.model.process.transfer import Transfer

FORMS = [
    lagged(2, [10], 0),
    lagged(-3, [10], 6),
    lagged(2, [8, 8, 8], 3.3, zeros=[-4, 2]),
    lagged(1e6, [2e6, 30, 0.1], 0.7),
    lagged(0.1, [], 2.5, integrates=True),
    lagged(0.1, [5, 2, 1], 9.1, zeros=[20, -1, 3], integrates=True),
    Transfer([1.5, 2], [1, 0.001, 40], False, 1.2),
    Transfer([1.5], [1, -20], False, 1.2),
]


@pytest.mark.parametrize("transfer", FORMS)
def test_a_transfer_is_sampled_exactly(transfer):
    model = process_model([[transfer]], dt=2.0)
    assert_allclose(model.step(60).ravel(), exact_step(transfer, 2.0 * np.arange(60)), rtol=1e-8, atol=1e-10)
    assert model.delay[0] == np.ceil(transfer.dead_time / 2)
    assert model.gain.item() == (np.inf if transfer.integrates else transfer.numerator[0])


@given(st.lists(st.floats(-1.3, 6), min_size=1, max_size=3), st.floats(0, 5))
def test_any_lags_give_their_gain_in_a_tame_basis(decades, dead):
    model = process_model([[lagged(2, 10.0 ** np.array(decades), dead)]])
    assert model.frequency_response(0).item() == pytest.approx(2, rel=1e-6)
    assert abs(model.parts.A).max() < 3


@pytest.mark.parametrize("transfer", FORMS[2:])
def test_error_bars_are_the_derivatives_of_the_exact_response(transfer, rng):
    transfer, times = doubted(transfer, rng, 1e-3), 2.0 * np.arange(40)
    ends = [[transfer.moved(transfer.parameters + h * row) for h in (0.01, -0.01)] for row in transfer.spread]
    expected = np.linalg.norm([(exact_step(a, times) - exact_step(b, times)) / 0.02 for a, b in ends], axis=0)
    assert_allclose(process_model([[transfer]], dt=2.0).step_std(40).ravel(), expected, rtol=1e-4, atol=1e-9)


def test_each_pair_has_its_own_dead_time_or_no_effect(rng):
    model = column(rng)
    assert list(model.delay) == [8, 4] and not model.step(50)[:, 0, 1].any() and not model.step_std(50)[:, 0, 1].any()
    assert_allclose(model.step(50)[:, 1, 0], exact_step(model.transfers[1][0], 2.0 * np.arange(50)), atol=1e-12)
    assert_allclose(model.gain_std, model.modal_form().gain_std, atol=1e-9)
    assert_allclose(model.step_std(50)[8:], model.modal_form().step_std(50)[8:], atol=1e-9)
    assert model.bode([0.01, 0.2]).phase[1, 0, 0] == pytest.approx(-90 - 360 * 0.2 * 5, abs=3)


def test_the_paths_into_an_output_share_an_integrator_and_its_ramp():
    inflow, outflow = lagged(0.2, [4], 3, integrates=True), lagged(-0.1, [], 0.5, integrates=True)
    model = process_model([[inflow, outflow]], dt=0.5, ramp=[0.03])
    times = 0.5 * np.arange(30)
    expected = exact_step(inflow, times) + 2 * exact_step(outflow, times) + 0.03 * times
    assert model.order == 2
    assert_allclose(model.simulate(np.tile([1, 2], (30, 1))).ravel(), expected, atol=1e-12)


def test_samples_spread_as_the_error_bars_say(rng):
    model = column(rng, disturbance=wander_and_tone(2), innovation_covariance=1)
    drawn = model.sample(300)
    assert_allclose(np.std([each.step(40)[15:] for each in drawn], axis=0), model.step_std(40)[15:], rtol=0.2)
    dead = [each.transfers[1][0].dead_time for each in drawn]
    assert np.std(dead) == pytest.approx(np.linalg.norm(model.transfers[1][0].spread[:, -1]), rel=0.15)
    assert_array_equal(model.sample(2)[1].A, drawn[1].A)


def test_a_lag_that_may_be_zero_is_never_drawn_negative():
    model = process_model([[Transfer([1], [1, 10, 1], False, 0.1, [[0, 0, 2, -0.2]])]])
    assert all(abs(each.poles).max() < 1 for each in model.sample(50))


def test_transfers_follow_a_new_sample_time_and_go_with_new_matrices(rng):
    model = column(rng)
    slower = model.replace(dt=6.0)
    assert slower.transfers[1][0].dead_time == pytest.approx(42.9)
    assert_allclose(process_model(slower.transfers, dt=6.0).step_std(30), model.step_std(30), atol=1e-12)
    assert model.replace(B=2 * model.parts.B).transfers is None
    with pytest.raises(ValueError, match="no error bars"):
        model.replace(uncertainty=None).step_std(3)


@pytest.fixture
def contested(rng):
    rivals = [(0.2, process_model([[lagged(2.5, [9, 3], 1)]])), (0.1, sf.Model(0.9, 0.1, 1, delay=5))]
    alone = process_model([[doubted(lagged(2, [10], 3.5), rng)]])
    return alone, alone.replace(rivals=Lazy(lambda: rivals)), rivals


def test_rivals_widen_every_error_bar(contested):
    alone, model, rivals = contested
    hertz = [0.003, 0.01]
    for value, std in [
        (lambda m: m.step(30), lambda m: m.step_std(30)),
        (lambda m: m.markov(30), lambda m: m.markov_std(30)),
        (lambda m: m.gain, lambda m: m.gain_std),
        (lambda m: m.frequency_response(hertz), lambda m: m.frequency_response_std(hertz)),
        (lambda m: m.bode(hertz).magnitude, lambda m: m.bode(hertz).magnitude_std),
        (lambda m: m.bode(hertz).phase, lambda m: m.bode(hertz).phase_std),
    ]:
        assert_allclose(
            std(model) ** 2, std(alone) ** 2 + sum(w * abs(value(r) - value(alone)) ** 2 for w, r in rivals)
        )
    gains = np.array([each.gain.item() for each in model.sample(400)])
    assert [np.mean(gains == 2.5), np.mean(gains < 1.1)] == pytest.approx([0.2, 0.1], abs=0.05)


def test_a_rival_that_integrates_leaves_the_gain_unknown(contested):
    ramp = process_model([[lagged(0.2, [], 3, integrates=True, spread=[[0.01, 0]])]])
    for model in contested[0].replace(rivals=[(0.3, ramp)]), ramp.replace(rivals=[(0.3, contested[0])]):
        assert model.gain_std.item() == np.inf == model.frequency_response_std(0).item()
        assert np.isfinite(model.step_std(20)).all() and "nan" not in str(model)
    with pytest.raises(ValueError, match="less than 1"):
        ramp.replace(rivals=[(1.0, ramp)])


def test_json_keeps_transfers_rivals_and_error_bars(contested, rng, tmp_path):
    for model in contested[1], column(rng, disturbance=wander_and_tone(2), innovation_covariance=1):
        model.save(tmp_path / "m.json")
        loaded = sf.load(tmp_path / "m.json")
        assert_array_equal(loaded.step_std(30), model.step_std(30))
        assert_array_equal(loaded.poles_std, model.poles_std)
        assert_array_equal(loaded.transfers[0][0].spread, model.transfers[0][0].spread)
        assert_array_equal(loaded.K, model.K)


def test_a_model_in_which_nothing_has_an_effect(tmp_path):
    model = process_model([[None]], disturbance=wander_and_tone(), innovation_covariance=1.0)
    model.save(tmp_path / "m.json")
    data = sf.systems.simulate(sf.load(tmp_path / "m.json"), 300)
    assert model.order == 0 and not model.step(5).any() and sf.validate(model, data).white and str(model)


def test_the_band_holds_a_dead_time_that_may_be_shorter():
    model = process_model([[lagged(1, [20], 10.5, spread=[[0, 0, 2.0]])]])
    earlier = process_model([[lagged(1, [20], 7.0)]])
    assert (abs(earlier.step(30) - model.step(30))[:13] <= 1.96 * model.step_std(30)[:13]).all()
    assert not model.step_std(30)[:6].any()
