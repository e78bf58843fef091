import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loops import closed_loop, held
from numpy.testing import assert_allclose
from processes import ROOM, first_order, fractionator, lagged, nearest_outputs, random_lags
from scipy.optimize import lsq_linear

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")
PLANTS = {
    "mostly dead time": lambda gain: lagged(2 * gain, [1], 12.5),
    "inverse response": lambda gain: lagged(gain, [8, 3], 1, zeros=[-6]),
    "resonant": lambda gain: sf.Transfer([gain], [1, 1, 10], False, 1.0),
    "integrating": lambda gain: lagged(-0.02 * gain, [5], 3.5, integrates=True),
    "unstable": lambda gain: sf.Transfer([gain], [1, -30], False, 2.0),
}


@pytest.mark.parametrize("name", PLANTS)
def test_defaults_leave_no_offset_under_a_load_and_a_wrong_gain(name):
    model, plant = (sf.process_model([[PLANTS[name](gain)]], u0=40, y0=5) for gain in (1, 1.25))
    controller = model.mpc(setpoint=6, limits=(36, 44), rate=0.5)
    y, u = held(plant, controller, 500, load=0.3)
    assert abs(y[-50:] - 6).max() < 1e-3 and abs(np.diff(u, axis=0, prepend=40)).max() <= 0.5 + 1e-12


def test_the_first_move_is_that_of_bounded_least_squares_on_the_step_response():
    """With a horizon far past the settling time, its end has no say."""
    model, count = sf.process_model([[lagged(2, [3, 1], 2.5)]]), 40
    controller = model.mpc(setpoint=1, weights=2, move_weights=5, response_time=1, moves=count, horizon=count)
    pulses = model.markov(count + 30)[:, 0, 0]
    effect = np.column_stack([np.append(np.zeros(k), pulses[: len(pulses) - k]) for k in range(count)])
    after = np.append(np.zeros(count), pulses[:30].cumsum()) * 0.5
    on_inputs = np.sqrt(controller._program._settings.input_weights) * np.eye(count)
    rows = np.vstack([np.sqrt(2) * effect, np.sqrt(5) * (np.eye(count) - np.eye(count, k=-1)), on_inputs])
    wanted = np.concatenate([np.sqrt(2) * (1 - after), np.zeros(count), on_inputs.sum(axis=1) * 0.5])
    assert controller.update(0) == pytest.approx(lsq_linear(rows, wanted).x[0], rel=1e-4)
    limited = model.mpc(
        setpoint=1, weights=2, move_weights=5, response_time=1, moves=count, horizon=count, limits=(0, 0.55)
    )
    assert_allclose(held(model, limited, 8)[1][:, 0], lsq_linear(rows, wanted, (0, 0.55), "bvls").x[:8], rtol=1e-4)


@given(st.integers(0, 10**6), st.integers(1, 3), st.integers(1, 3))
@settings(max_examples=10)
def test_any_plant_settles_as_near_as_its_limits_allow(seed, outputs, inputs):
    rng = np.random.default_rng(seed)
    model, setpoint = random_lags(rng, outputs, inputs), rng.normal(0, 2, outputs)
    y, u = held(model, model.mpc(setpoint=setpoint, weights=1, limits=(-1, 1), rate=0.3), 250)
    assert_allclose(y[-1], nearest_outputs(model.gain, setpoint, (-1, 1)), atol=2e-3)
    assert abs(u).max() <= 1


def test_an_integrator_brakes_in_time_under_a_rate_limit_alone():
    model = sf.process_model([[PLANTS["integrating"](1)]])
    y, _ = held(model, model.mpc(setpoint=5, rate=0.01), 500)
    assert y.max() < 5.5 and y[-1] == pytest.approx(5, abs=1e-3)


def test_other_units_change_nothing():
    rows, columns = np.array([1e5, 1, 1e-4]), np.array([1e-3, 1e4, 1])

    def inputs(rows, columns):
        model = fractionator(rows[:, None] / columns, innovation_covariance=4e-4 * rows**2)
        options = {"limits": (-0.5 * columns, 0.5 * columns), "output_limits": (None, 0.2 * rows)}
        return held(model, model.mpc(setpoint=rows * [0.5, 0.1, -0.5], **options), 60, load=0.05 * columns)[1] / columns

    assert_allclose(inputs(rows, columns), inputs(np.ones(3), np.ones(3)), atol=1e-5)


def test_an_output_limit_comes_before_the_setpoint_and_yields_to_the_inputs_limits():
    model = fractionator()
    controller = model.mpc(
        setpoint=(0.5, 0.3, 0), weights=(1, 1, 0), limits=(-0.5, 0.5), output_limits=(None, {"y3": 0.1})
    )
    y, _ = held(model, controller, 200)
    assert y[:, 2].max() < 0.11 and y[-1] == pytest.approx([0.5, 0.3, 0.1], abs=1e-3)
    controller = model.mpc(limits=(-0.1, 0.1), output_limits=({"y1": 5}, None))
    assert held(model, controller, 100)[1][-1] == pytest.approx([0.1] * 3) and not controller.failures


def test_a_level_with_no_weight_is_only_kept_within_its_limits():
    table = [[lagged(-0.02, [3], 2, integrates=True), lagged(0.02, [3], 1, integrates=True)], [lagged(1, [5], 1), None]]
    tank = sf.process_model(table, outputs=["level", "outflow"])
    controller = tank.mpc(setpoint=(0, 1), weights=(0, 1), rate=(np.inf, 0.02), output_limits=({"level": -0.2}, None))
    y, _ = held(tank, controller, 300)
    assert y[:, 0].min() > -0.22 and y[-1, 1] == pytest.approx(1, abs=1e-3)


def test_the_more_it_knows_of_a_measured_input_the_less_the_output_sags():
    outside, sags = np.repeat([10.0, 0.0], [80, 420]), []
    for seen in (lambda t: 10.0), (lambda t: outside[t]), (lambda t: outside[t : t + 60]):
        controller = ROOM.mpc(limits=(0, 4000), manipulated="power")
        y, _ = closed_loop(ROOM, lambda t, y, c=controller, m=seen: [outside[t], *c.update(y, m(t))], 300)
        sags.append(abs(y - 20).max())
        assert y[-1] == pytest.approx(20, abs=0.01)
    assert sags[2] < 0.6 * sags[1] and sags[1] < 0.6 * sags[0]
    controller = ROOM.mpc(manipulated="power", move_weights=1e-12, response_time=1)
    y, _ = closed_loop(ROOM, lambda t, y: [outside[t], *controller.update(y, outside[t : t + 20])], 150)
    assert abs(y - 20).max() < 0.05 * sags[0]


def test_a_heater_that_cannot_keep_up_stays_on_full():
    controller = ROOM.mpc(limits=(0, 1500), manipulated="power")
    _, u = closed_loop(ROOM, lambda t, y: [10 - 8 * (t > 5), *controller.update(y, 10 - 8 * (t > 5))], 150)
    assert u[12:, 1] == pytest.approx(1500) and controller.target.outputs == pytest.approx(17)


def test_missing_readings_and_a_dead_sensor_are_ridden_out(rng):
    controller = fractionator().mpc(setpoint=0.2, limits=(-0.5, 0.5))

    def law(t, y):
        return controller.update(np.where((rng.random(3) < 0.3) | (t < 3) | [t > 300, False, False], np.nan, y))

    y, _ = closed_loop(fractionator([1.2, 0.85, 1.1]), law, 450, load=0.05)
    assert abs(y[280:] - 0.2).max() < 0.005


def test_it_takes_over_with_no_bump():
    model = first_order([[2]], [[10]], [[3]], u0=30, y0=50)
    controller = model.mpc(setpoint=61, start=34, rate=0.1)
    assert [controller.update(y).item() for y in (np.nan, 61, 61)] == pytest.approx([34] * 3)


def test_a_direct_effect_is_seen_in_the_next_reading():
    controller, u = sf.Model(0.5, 0.1, 1, 2.0).mpc(setpoint=1), np.zeros(1)
    late = sf.Model(0.5, [0.1, 0], 1, [0, 2.0], taps=[(0, 0), (0, 1)])
    y, u = held(late, controller, 60)
    assert y.max() < 1.05 and u[-1] == pytest.approx(1 / 2.2)


def test_a_failed_solve_holds_the_inputs_and_says_so(monkeypatch):
    controller = fractionator().mpc(setpoint=0.3, limits=(-0.5, 0.5), rate=0.01)
    last = controller.update([0, 0, 0])
    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="holds its inputs"):
        patch.setattr(controller._program, "solved", lambda slope: None)
        assert (controller.update([0, 0, 0]) == last).all() and not controller.solved
    twin = pickle.loads(pickle.dumps(controller))
    assert_allclose(twin.update([0, 0, 0]), controller.update([0, 0, 0]))
    assert controller.solved and controller.failures == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"manipulated": "powr"}, "Did you mean 'power'"),
        ({"manipulated": [1, "power"]}, "each of them once"),
        ({"manipulated": 1, "limits": ([0, 0], 1)}, "one for each of power"),
        ({"output_limits": (3, 1)}, "for 'y1' that is"),
        ({"rate": 0}, "must be positive"),
        ({"weights": 0}, "not all zero"),
        ({"setpoint": np.inf}, "must be finite"),
        ({"horizon": 10**6}, "past the limit"),
        ({"moves": 5000, "horizon": 5000}, "past the limit"),
        ({"response_time": 0}, "from one sample"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        ROOM.mpc(**options)
