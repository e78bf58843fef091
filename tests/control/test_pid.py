import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from processes import column, doubted, lagged

import statefit as sf
from statefit.model.model import process_model
from statefit.model.process.transfer import Transfer

control = pytest.importorskip("control")
PLANTS = {
    "two lags": lagged(2, [40, 9], 7.5),
    "integrating": lagged(0.02, [12], 7.5, integrates=True),
    "reverse-acting": lagged(-3, [100], 4.3),
    "inverse response": lagged(1, [30, 10], 2, zeros=[-15]),
    "resonant": Transfer([1], [1, 2, 100], False, 3.0),
    "unstable": Transfer([1], [1, -50], False, 3.0),
}
ANGLES = np.geomspace(1e-4, 3.14, 1500)


@pytest.mark.parametrize("kind", ["PI", "PID"])
@pytest.mark.parametrize("name", PLANTS)
def test_margins_and_steps_are_those_of_python_control(name, kind):
    model = process_model([[PLANTS[name].stretched(0.5)]], dt=0.5)
    pid, plant = model.pid(kind), model.to_control()
    loop = pid.to_control() * plant
    gains = loop(np.exp(1j * ANGLES))
    assert abs(control.feedback(loop).poles()).max() < 1
    assert 1.59 < 1 / abs(1 + gains).min() <= 1.6 and pid.sensitivity == pytest.approx(1.6, abs=1e-3)
    assert_allclose(pid.loop(ANGLES / np.pi), gains, rtol=1e-6)
    gain, phase = control.stability_margins((abs(gains), np.degrees(np.unwrap(np.angle(gains))), ANGLES))[:2]
    assert (pid.gain_margin, pid.phase_margin) == pytest.approx((gain, abs(phase)), rel=0.01)
    for step, closed in (pid.setpoint_step(), loop), (pid.load_step(), plant):
        expected = control.step_response(closed * control.feedback(1, loop), step.time).outputs
        assert_allclose(step.output, expected, atol=1e-6)
    assert pid.load_step(5000).input[-1] == pytest.approx(-1) and (pid.td == 0) == (kind == "PI")
    assert (pid.gain_reduction_margin > 0) == (name == "unstable")


@pytest.mark.parametrize("name", ["two lags", "integrating", "reverse-acting"])
@pytest.mark.parametrize(("kind", "limit"), [("PI", 1.3), ("PI", 2.0), ("PID", 1.6)])
def test_no_settings_on_a_grid_have_more_integral_action(name, kind, limit):
    transfer, s = PLANTS[name], 1j * ANGLES[::3]
    pid = process_model([[transfer]]).pid(kind, limit)
    below = np.polyval(transfer.denominator[::-1], s) * s**transfer.integrates
    plant = transfer.numerator[0] * np.exp(-s * (transfer.dead_time + 0.5)) / below  # the hold adds half a sample
    kc, ti = (value * np.geomspace(0.6, 1.6, 25) for value in (pid.kc, pid.ti))
    best = 0.0
    for td in {*(pid.td * np.geomspace(0.6, 1.6, 9))}:
        back = 1 + kc[:, None, None] * (1 + 1 / (ti[:, None] * s) + td * s / (1 + td * s / 10)) * plant
        best = max(best, abs(kc[:, None] / ti)[abs(back).min(axis=2) > 1 / limit].max(initial=0))
    assert 0.93 < abs(pid.kc) / pid.ti / best < 1.1


@given(st.floats(0, 4), st.floats(-2, 0), st.floats(0, 60), st.booleans(), st.sampled_from(["PI", "PID"]))
def test_any_lags_and_dead_time_get_a_stable_loop_at_the_limit(decades, shorter, dead, integrates, kind):
    model = process_model([[lagged(-0.3, [10**decades, 10 ** (decades + shorter)], dead, integrates=integrates)]])
    pid = model.pid(kind, 1.5)
    assert pid.kc < 0 and 1.48 < pid.sensitivity < 1.502
    assert abs(control.feedback(pid.to_control() * model.to_control()).poles()).max() < 1


@pytest.mark.parametrize("name", PLANTS)
@given(st.floats(-2, 1.3), st.sampled_from([1, 1, -1]), st.sampled_from([3.0, 40.0, np.inf]), st.sampled_from([0, 2.0]))
@settings(max_examples=8)
def test_given_settings_are_stable_when_python_control_finds_them_so(name, decades, sign, ti, td):
    model = process_model([[PLANTS[name].stretched(0.5)]], dt=0.5)
    pid = model.loop(kc=sign * 10**decades, ti=ti, td=td)
    loop = pid.to_control() * model.to_control()
    assert pid.stable == (abs(control.feedback(loop).poles()).max() < 1) == np.isfinite(pid.phase_margin)
    if pid.stable:
        assert pid.sensitivity > 0.99 / abs(1 + loop(np.exp(1j * ANGLES[::10]))).min()


def test_tuned_settings_are_judged_the_same_when_they_are_given():
    tuned = column().pid("PID", output=1, input=1)
    assert str(column().loop(tuned.kc, tuned.ti, tuned.td, output="y2", input="u2")) == str(tuned)


def test_the_three_forms_are_one_controller():
    model, s = process_model([[PLANTS["two lags"]]]), 0.1j
    assert model.pid("PID").series is None and "series option" in str(model.pid("PID"))
    pid = model.pid("pid", series=True)
    standard = pid.kc * (1 + 1 / (pid.ti * s) + pid.td * s / (1 + pid.td * s / 10))
    (kp, ki, kd, tf), (kc, ti, td, _) = pid.parallel, pid.series
    assert kp + ki / s + kd * s / (1 + tf * s) == pytest.approx(standard)
    assert kc * (1 + 1 / (ti * s)) * (1 + td * s) / (1 + tf * s) == pytest.approx(standard)
    assert pid.parallel.ki > model.pid("PI").parallel.ki


def test_any_pair_of_any_model():
    model = column()
    expected = process_model([[model.transfers[1][1]]], dt=2.0).pid()
    for each in model, model.modal_form():
        pid = each.pid(output="y2", input=1)
        assert (pid.kc, pid.ti) == pytest.approx((expected.kc, expected.ti), rel=0.05)
    beside = sf.Model(np.diag([0.9, 1.2]), np.eye(2), np.eye(2), delay=3).pid()
    assert beside.kc == pytest.approx(sf.Model(0.9, 1, 1, delay=3).pid().kc, rel=0.05)


def test_a_direct_effect_reaches_the_controller_a_sample_later():
    direct, late = sf.Model(0, 0, 0, 2.0).pid(), sf.Model(0, 1, 2.0).pid()
    assert (direct.kc, direct.ti) == pytest.approx((late.kc, late.ti))


def test_the_peak_is_given_for_each_plant_that_the_data_supports(rng):
    model = process_model([[doubted(PLANTS["two lags"], rng, 0.03)]], rivals=[(0.2, sf.Model(0.9, 1, 1, delay=30))])
    with pytest.warns(sf.FitWarning, match="would be unstable"):
        pid = model.pid()
    loops = [pid.to_control() * each.to_control() for each in model.sample(12)]
    stable = [abs(control.feedback(loop).poles()).max() < 1 for loop in loops]
    expected = np.where(stable, [1 / abs(1 + loop(np.exp(1j * ANGLES))).min() for loop in loops], np.inf)
    assert_allclose(pid.peaks(12), expected, rtol=0.01)
    assert not all(stable) and "are unstable" in str(pid)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (process_model([[Transfer([1], [1, -10], False, 12.0)]]), "is unstable"),
        (sf.Model([[1, 1], [0, 1]], [0.5, 1], [1, 0]), "integrates more than once"),
        (sf.Model(0.9, 1, -0.1, 1), "no lasting effect"),
        (process_model([[None]]), "no lasting effect"),
    ],
)
def test_a_plant_that_cannot_be_held_is_refused_with_the_cause(model, cause):
    with pytest.raises(ValueError, match=cause):
        model.pid()


@pytest.mark.parametrize("options", [{"kind": "PD"}, {"sensitivity": 1}, {"sensitivity": np.nan}, {"output": 5}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        column().pid(**options)
