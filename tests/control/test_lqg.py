import control
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loops import Compiled, closed_loop, held, needs_compiler
from processes import ROOM, fractionator, lagged, nearest_outputs, random_lags, wander_and_tone

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")
NOISE = {"process_covariance": 0.01, "sensor_covariance": 0.1}
TANK = sf.Model(1, 0.1, 1, u0=40, y0=50, drift=0.03, delay=4, dt=2.0, **NOISE)
PAIR = sf.Model([[1.1, 0.2], [0, 0.7]], [[1, 0], [0.5, 1]], np.eye(2), u0=[1, 2], y0=[3, 4], delay=[0, 2], **NOISE)


def run(plant, controller, samples, load=0.0, x=None):
    return np.hstack(held(plant, controller, samples, load=load, x=x))


def test_the_gain_is_python_controls_with_or_without_weights_on_the_delay_states():
    expected = control.dlqr(PAIR.A, PAIR.B, np.diag([2.0, 3, 0, 0]), 0.5 * np.eye(2))[0]
    np.testing.assert_allclose(PAIR.lqr([2, 3], 0.5), expected, atol=1e-9)
    np.testing.assert_allclose(PAIR.lqr(np.diag([2, 3, 0, 0]), 0.5 * np.eye(2)), expected, atol=1e-9)
    np.testing.assert_allclose(PAIR.lqr(), PAIR.lqr(1, 1))


@pytest.mark.parametrize("plant, setpoint", [(TANK, [57]), (PAIR, [-1, 9])])
def test_the_setpoint_is_reached_and_a_load_is_rejected(plant, setpoint):
    held = slice(len(setpoint))
    np.testing.assert_allclose(run(plant, plant.lqg(setpoint=setpoint), 400)[-1, held], setpoint)
    assert abs(run(plant, plant.lqg(setpoint=setpoint), 400, load=1)[-1, held] - setpoint).max() > 0.1
    controller = plant.lqg(disturbance=0.1)
    controller.setpoint = setpoint
    np.testing.assert_allclose(run(plant, controller, 600, load=1)[-1, held], setpoint)


def test_limits_hold_without_windup_and_a_start_at_the_setpoint_is_quiet():
    level, inflow = run(TANK, TANK.lqg(setpoint=60, limits=(38, 41), disturbance=0.1), 300).T
    assert inflow.max() == 41 and level.max() < 60.1 and level[-1] == pytest.approx(60)
    plant = TANK.replace(drift=0)
    np.testing.assert_allclose(run(plant, plant.lqg(setpoint=70), 9, x=20 * np.eye(5)[0]), [[70, 40]] * 9)


@pytest.mark.parametrize("wait", [False, True])
def test_the_export_is_the_running_controller_and_poles_separate(rng, wait):
    plant = PAIR.replace(D=[[0.3, 0], [0.1, 0.2]])
    controller = plant.lqg(disturbance=[0.1, 0], wait=wait)
    y = np.vstack([np.zeros(2), rng.standard_normal((30, 2))])
    moves = np.array([controller.update(plant.y0 + row) - plant.u0 for row in y])
    exported = -control.forced_response(controller.to_control(), U=y.T).outputs.T
    np.testing.assert_allclose(moves[: len(y) - wait], exported[int(wait) :], atol=1e-9)
    poles = control.feedback(plant.to_control(), plant.lqg(wait=wait).to_control()).poles()
    expected = np.linalg.eigvals([plant.A - plant.B @ plant.lqr(), plant.A - plant.K @ plant.C]).ravel()
    np.testing.assert_allclose(np.sort(abs(poles))[-4:], np.sort(abs(expected))[-4:], atol=1e-6)


def test_the_controller_acts_on_the_filtered_state(rng):
    plant, y = PAIR.replace(y0=0), np.vstack([np.zeros(2), rng.standard_normal((150, 2))])
    controller, tracker = plant.lqg(), plant.tracker()
    for row in y:
        u = controller.update(row)
        x = tracker.update(row, u)
    np.testing.assert_allclose(u, plant.u0 - plant.lqr() @ x, atol=1e-8)
    assert np.isfinite(controller.update([np.nan, 1])).all()


def test_what_cannot_be_controlled_is_named():
    with pytest.raises(ValueError, match="no inputs"):
        sf.Model(0.5, None, 1).lqr()
    with pytest.raises(ValueError, match="within reach of the inputs"):
        sf.Model(np.diag([1.2, 0.5]), [0, 1], [1, 1]).lqr()
    with pytest.raises(ValueError, match="no stable state estimate"):
        sf.Model(1, 1, 1).lqg()
    with pytest.raises(ValueError, match="'u1' has no effect on any output"):
        sf.process_model([[None]]).lqg()
    with pytest.raises(ValueError, match="'u2' has no effect on any output"):
        sf.Model(0.9, [1, 0], 1, **NOISE).lqg(manipulated=1)


@pytest.mark.parametrize("pole", [0.9, 1])
@pytest.mark.parametrize("B", [[[1, 0.5]], [[1, 0]], [[1e-3, 2, 1]]])
def test_integral_action_with_more_inputs_than_outputs(pole, B):
    plant = sf.Model(pole, B, 1, y0=5, delay=2, **NOISE)
    assert run(plant, plant.lqg(setpoint=7, disturbance=0.1), 600, load=1)[-1, 0] == pytest.approx(7)


@given(st.integers(0, 10**6), st.sampled_from([None, [2, 0], [1]]), st.sampled_from(["default", "small", "whole"]))
@settings(max_examples=15)
def test_the_gain_through_dead_times_is_that_of_the_whole_matrices(seed, manipulated, weights):
    rng = np.random.default_rng(seed)
    taps = [(j, rng.integers(0, 9)) for j in (0, 0, 1, 2, 2)]
    model = sf.Model(*(rng.normal(0, 0.6, shape) for shape in [(3, 3), (3, 5), (2, 3), (2, 5)]), taps=taps)
    diagonal = np.append(np.ones(3), (rng.random(model.size - 3) < 0.2) * (weights == "whole"))
    Q = {"default": None, "small": 1, "whole": np.diag(diagonal)}[weights]
    B = model.B[:, manipulated or slice(None)]
    R = np.eye(B.shape[1]) + 0.3 * (seed % 3 == 0)
    expected = control.dlqr(model.A, B, model.C.T @ model.C if Q is None else np.diag(diagonal), R)[0]
    np.testing.assert_allclose(model.lqr(Q, R, manipulated=manipulated), expected, atol=1e-7 * abs(expected).max())


def test_a_long_dead_time_is_a_predictor_before_the_same_feedback():
    model = sf.Model(0.99, 0.01, 1, delay=800, **NOISE)
    quick = model.without_delay().lqr().item()
    expected = quick * np.append(0.99**800, 0.01 * 0.99 ** np.arange(800))
    np.testing.assert_allclose(model.lqg(disturbance=0.01).gain[0], expected)
    spread = sf.Model(0.9, [0.1, 0.1], 1, taps=[(0, 2), (0, 110)])
    np.testing.assert_allclose(spread.lqr(), control.dlqr(spread.A, spread.B, spread.C.T @ spread.C, 1)[0], atol=1e-9)


def test_a_fitted_integrator_with_no_noise_of_its_own_is_held():
    model = sf.Model(1, 0.1, 1, K=0, innovation_covariance=0.01, delay=3, y0=50)
    assert run(model, model.lqg(setpoint=52), 200)[-1, 0] == pytest.approx(52)


def test_a_measured_input_is_met_before_it_shows():
    outside, sags = np.repeat([10.0, 0.0], [50, 450]), []
    for seen in outside, np.full(500, 10.0):
        controller = ROOM.lqg(R=1e-5, disturbance=1.0, limits=(0, 4000), manipulated="power")
        y, _ = closed_loop(ROOM, lambda t, y, c=controller, m=seen: [outside[t], *c.update(y, m[t])], 500)
        sags.append(20 - y.min())
        assert y[-1] == pytest.approx(20, abs=0.01)
    assert sags[0] < 0.5 * sags[1]
    with pytest.raises(sf.DataError, match="for each of outside"):
        controller.update(20)


def test_the_export_takes_the_measured_inputs_after_the_readings(rng):
    controller, signals = ROOM.lqg(R=1e-5, disturbance=1.0, manipulated=1), rng.standard_normal((40, 2))
    signals[0] = 0
    moves = [controller.update(20 + y, 10 + m).item() - 1000 for y, m in signals]
    np.testing.assert_allclose(
        moves, -control.forced_response(controller.to_control(), U=signals.T).outputs[0], atol=1e-7
    )


@pytest.mark.parametrize("setpoint", [(0.5, 0.5, -0.5), (0, 0, -1)])
def test_it_settles_as_near_as_its_limits_allow_in_the_sense_of_its_weights(setpoint):
    model, roots = fractionator(), np.array([1, 2, 0.5])
    controller = model.lqg(model.C.T * roots**2 @ model.C, setpoint=setpoint, limits=(-0.5, 0.5), disturbance=0.003)
    expected = nearest_outputs(roots[:, None] * model.gain, roots * setpoint, (-0.5, 0.5)) / roots
    np.testing.assert_allclose(
        [held(model, controller, 400)[0][-1], controller.target.outputs], [expected] * 2, atol=1e-3
    )


def test_a_heater_that_cannot_keep_up_stays_on_full():
    controller = ROOM.lqg(R=1e-5, limits=(0, 1500), manipulated="power")
    _, u = closed_loop(ROOM, lambda t, y: [10 - 8 * (t > 5), *controller.update(y, 10 - 8 * (t > 5))], 150)
    assert (u[6:, 1] == 1500).all() and controller.target.outputs == pytest.approx(17)


def astray():
    """Four inputs under hard feedback, on which clipping alone never reaches the target."""
    rng = np.random.default_rng(2)
    model, setpoint = random_lags(rng, 3, 4), rng.normal(0, 2, 3)
    return model, model.lqg(R=0.003, setpoint=setpoint, limits=(-1, 1), disturbance=0.003)


def test_clipped_feedback_comes_to_no_false_rest():
    model, controller = astray()
    expected = nearest_outputs(model.gain, controller.setpoint, (-1, 1))
    np.testing.assert_allclose(held(model, controller, 300)[0][-1], expected, atol=1e-3)


HEADERS = {
    "an integrator that waits": lambda: (TANK, TANK.lqg(setpoint=60, limits=(38, 41), disturbance=0.1, wait=True)),
    "direct effects": lambda: (m := PAIR.replace(D=[[0.3, 0], [0.1, 0.2]]), m.lqg(setpoint=[4, 3], disturbance=0.1)),
    "a false rest": astray,
    "no states": lambda: (
        m := sf.Model([], np.zeros((0, 1)), np.zeros((1, 0)), 2, delay=3, **NOISE),
        m.lqg(setpoint=1),
    ),
    "a measured input and a tone": lambda: (
        m := fractionator(disturbance=wander_and_tone(3)),
        m.lqg(setpoint=[1, 0, -1], limits=([-0.2, -np.inf], 0.3), manipulated=[2, 0]),
    ),
}


@needs_compiler
@pytest.mark.parametrize("name", HEADERS)
def test_the_header_does_what_python_does(name, tmp_path, rng):
    model, controller = HEADERS[name]()
    compiled, gaps = Compiled(controller, tmp_path, len(controller.manipulated)), []
    places = [model.inputs.index(name) for name in (*controller.manipulated, *controller.measured)]

    def law(t, y):
        measured = np.full(len(controller.measured), 0.1 * np.sin(t / 7))
        y, seen = (
            np.where((rng.random(len(x)) < 0.1) | (t == 0), np.nan, x) for x in (y + rng.normal(0, 0.01), measured)
        )
        if t == 200:
            controller.setpoint = controller.setpoint - 0.5
            compiled.aim(*controller.setpoint)
        u = controller.update(y, seen if len(seen) else None)
        gaps.append(compiled.update(y, seen) - u)
        return np.append(u, measured)[np.argsort(places)]

    closed_loop(model, law, 250)
    assert abs(np.array(gaps)).max() < 1e-3


def test_a_design_that_float_cannot_hold_is_refused(tmp_path):
    poles = np.poly([0.999, 0.998, 0.997])
    companion = sf.Model(np.vstack([-poles[1:], np.eye(2, 3)]), [poles.sum(), 0, 0], [0, 0, 1], innovation_covariance=1)
    with pytest.raises(ValueError, match="float cannot hold"):
        companion.lqg().to_c(tmp_path / "loop.h")
    assert not list(tmp_path.iterdir())
    companion.modal_form().lqg().to_c(tmp_path / "loop.h")
    sf.process_model([[lagged(2, [1e5], 3)]], innovation_covariance=1).lqg(disturbance=0.01).to_c(tmp_path / "loop.h")
