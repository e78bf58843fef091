import control
import numpy as np
import pytest

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")
NOISE = {"process_covariance": 0.01, "sensor_covariance": 0.1}
TANK = sf.Model(1, 0.1, 1, u0=40, y0=50, drift=0.03, delay=4, dt=2.0, **NOISE)
PAIR = sf.Model([[1.1, 0.2], [0, 0.7]], [[1, 0], [0.5, 1]], np.eye(2), u0=[1, 2], y0=[3, 4], delay=[0, 2], **NOISE)


def run(plant, controller, samples, load=0.0, x=None):
    x, log = np.zeros(len(plant.A)) if x is None else x, []
    for _ in range(samples):
        y = plant.y0 + plant.C @ x
        u = controller.update(y)
        x = plant.A @ x + plant.B @ (u + load - plant.u0) + plant.drift
        log.append([*y, *u])
    return np.array(log)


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


@pytest.mark.parametrize("pole", [0.9, 1])
@pytest.mark.parametrize("B", [[[1, 0.5]], [[1, 0]], [[1e-3, 2, 1]]])
def test_integral_action_with_more_inputs_than_outputs(pole, B):
    plant = sf.Model(pole, B, 1, y0=5, delay=2, **NOISE)
    assert run(plant, plant.lqg(setpoint=7, disturbance=0.1), 600, load=1)[-1, 0] == pytest.approx(7)
