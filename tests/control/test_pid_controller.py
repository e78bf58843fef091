import numpy as np
import pytest
from loops import Compiled, closed_loop, held, needs_compiler
from numpy.testing import assert_allclose
from processes import lagged

import statefit as sf

HEATER = sf.process_model([[lagged(2, [40, 5], 7.5)]], dt=2.0, u0=30, y0=50, innovation_covariance=0.01)
COOLER = sf.process_model([[lagged(-0.02, [12], 7.5, integrates=True)]], u0=30, y0=50)


@pytest.mark.parametrize("plant", [HEATER, COOLER])
def test_the_running_loop_is_the_one_whose_margins_were_given(plant):
    pid = plant.pid("PID")
    y, u = held(plant, pid.controller(), 100, load=1)
    assert_allclose(np.hstack([y - 50, u - 30]).T, pid.load_step(100)[1:], atol=1e-6)
    proportional = plant.loop(pid.kc / 2)
    for pid in plant.pid("PI"), proportional:
        y, _ = held(plant, pid.controller(setpoint=51, setpoint_weight=1), 100)
        assert_allclose(y[:, 0] - 50, pid.setpoint_step(100).output, atol=1e-6)


def test_it_takes_over_with_no_bump_and_a_new_setpoint_gives_no_kick():
    pid = HEATER.pid("PID")
    controller = pid.controller(setpoint=70, start=40)
    assert [controller.update(y).item() for y in (np.nan, 70, 70)] == pytest.approx([40] * 3)
    controller.setpoint = 71
    assert controller.update(70).item() - 40 == pytest.approx(pid.kc * pid.dt / pid.ti / 2)


def test_a_long_stay_on_a_limit_winds_nothing_up():
    controller = HEATER.pid("PID").controller(setpoint=100, limits=(0, 37))

    def law(t, y):
        controller.setpoint = 100 if t < 400 else 60
        return controller.update(y)

    y, u = closed_loop(HEATER, law, 600)
    fresh, _ = held(HEATER, HEATER.pid("PID").controller(setpoint=46), 200)  # the same step, from rest
    assert u[399] == 37 > u[401] and y[400:].min() - 60 == pytest.approx(fresh.min() - 46, abs=0.05)


def test_a_spike_that_hits_a_limit_does_not_rebound():
    controller = HEATER.loop(2, 400).controller(limits=(28, 32))
    assert [controller.update(y).item() for y in (50, 0, 50, 50)] == pytest.approx([30, 32, 30, 30], abs=0.5)


@needs_compiler
def test_the_header_does_what_python_does_whatever_the_channels_are_called(tmp_path, rng):
    plant = HEATER.replace(outputs="T */ #error /* ??/", inputs="°C\n#error \u202e\\")
    controller = plant.pid("PID").controller(setpoint=55, limits=(25, np.inf), setpoint_weight=0.3)
    compiled, readings = Compiled(controller, tmp_path), 56 + 3 * np.sin(np.arange(300) / 9) + rng.normal(0, 0.1, 300)
    readings[[0, 40, 41, 200]] = np.nan
    assert_allclose(*([each.update(y) for y in readings] for each in (compiled, controller)), atol=1e-3)
    compiled.aim(controller.setpoint.item() + 9)
    controller.setpoint = 64
    assert_allclose(*([each.update(y) for y in readings] for each in (compiled, controller)), atol=1e-2)


@needs_compiler
def test_integral_steps_below_the_resolution_of_float_still_add_up(tmp_path):
    compiled = Compiled(HEATER.loop(1, 2e6).controller(setpoint=50.5), tmp_path)
    assert [compiled.update(50) for _ in range(1000)][-1] - 30 == pytest.approx(5e-4, rel=0.01)


@pytest.mark.parametrize(
    ("plant", "options", "message"),
    [
        (HEATER.replace(y0=1e9), {}, "Subtract a fixed offset"),
        (HEATER.replace(u0=1e9), {"limits": (1e9 - 5, 1e9 + 5)}, "Subtract a fixed offset"),
        (sf.Model(0.9, 1e-45, 1), {}, "too large for C's float"),
        (HEATER, {"limits": (5, 0)}, "lowest, highest"),
        (HEATER, {"setpoint": [1, 2]}, "one number"),
        (HEATER, {"setpoint_weight": 2}, "from 0 to 1"),
    ],
)
def test_what_cannot_run_is_refused_and_no_file_is_left(tmp_path, plant, options, message):
    with pytest.raises(ValueError, match=message):
        plant.pid().controller(**options).to_c(tmp_path / "loop.h")
    assert not list(tmp_path.iterdir())
