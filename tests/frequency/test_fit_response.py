import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statefit as sf

HERTZ = np.geomspace(0.1, 200, 120)


def pair(hertz, natural, damping):
    return (1j * hertz / natural) ** 2 + 2j * damping * hertz / natural + 1


def drive(hertz):
    s = 2j * np.pi * hertz
    return 3 * np.exp(-0.004 * s) / (1 + 0.2 * s) / pair(hertz, 40, 0.03)


def noisy(values, rng, relative=0.01, floor=0.0):
    return values + np.hypot(relative * abs(values), floor) * (rng.normal(size=(*values.shape, 2)) @ [1, 1j])


def fit(values, hertz=HERTZ, **options):
    return sf.fit_response(sf.FrequencyResponse(hertz, values), **options)


def codes(plant):
    return [note.code for note in plant.info.notes]


def structure(rng, outputs, inputs, power=0):
    hertz, shapes, forces = (
        np.linspace(2, 100, 150),
        *(rng.choice([-1, 1], (k, 3)) * rng.uniform(0.3, 1, (k, 3)) for k in (outputs, inputs)),
    )
    peaks = (1j * hertz[:, None] / 50) ** power / pair(hertz[:, None], np.array([20, 45, 80]), 0.02)
    return hertz, np.einsum("fk,ok,ik->foi", peaks, shapes, forces), shapes


def test_error_bars_hold_the_truth_at_their_rate():
    errors = []
    for rng in map(np.random.default_rng, range(16)):
        plant = fit(noisy(drive(HERTZ), rng))
        mode, miss = plant.modes()[0], plant.frequency_response(HERTZ)[:, 0, 0] - drive(HERTZ)
        curve = np.sqrt(np.mean(abs(miss / plant.frequency_response_std(HERTZ)[:, 0, 0]) ** 2))
        delay = ((plant.delay - 0.004) / plant.delay_std).item()
        errors.append(
            [(mode.frequency - 40) / mode.frequency_std, (mode.damping - 0.03) / mode.damping_std, delay, curve]
        )
        assert plant.order == 3 and not plant.D.any()
    assert np.sqrt(np.mean(np.square(errors), axis=0)) == pytest.approx(1, abs=0.45)


@settings(max_examples=6)
@given(st.integers(-9, 9), st.integers(-12, 12), st.sampled_from([1, -1]))
def test_units_and_the_lines_order_change_nothing(time, gain, direction):
    values = noisy(drive(HERTZ), np.random.default_rng(0))
    one, other = fit(values), fit(-(10.0**gain) * values[::direction], 10.0**time * HERTZ[::direction])
    assert_allclose(other.frequency_response(10.0**time * HERTZ), -(10.0**gain) * one.frequency_response(HERTZ), 1e-4)


@pytest.mark.parametrize(
    "curve, poles, delay",
    [
        (lambda s: 2 + 0 * s, [], 0),
        (lambda s: 2 / (s + 30), [-30], 0),
        (lambda s: np.exp(-0.02 * s) / s, [0], 0.02),
        (lambda s: (s + 10) / s**2 / (s + 200), [0, 0, -200], 0),
        (lambda s: (5 - s) / (s + 5) / (s + 50), [-5, -50], 0),
        (lambda s: 1e4 / (s + 20) ** 2, [-20, -20], 0),
    ],
)
def test_an_exact_response_gives_its_own_poles(curve, poles, delay):
    plant = fit(curve(2j * np.pi * HERTZ))
    assert_allclose(plant.poles, poles, rtol=1e-3)
    assert_allclose(plant.delay, delay, atol=1e-7)
    assert_allclose(plant.frequency_response(3 * HERTZ)[:, 0, 0], curve(6j * np.pi * HERTZ), rtol=1e-4)


def test_a_pair_outside_the_band_is_a_mode_only_if_the_lines_place_it(rng):
    values = noisy(drive(HERTZ), rng)
    near, far = (fit(values, band=(None, top), order=3, delay=0.004) for top in (30, 3))
    assert [mode.frequency for mode in near.modes()] == pytest.approx([40], rel=0.02)
    assert far.order == 3 and not far.modes()


def test_spoilt_and_missing_lines_have_no_say(rng):
    values = noisy(drive(HERTZ), rng)
    values[[20, 70, 100]] *= [0, 30, -1]
    values[50:55] = np.nan
    plant = fit(values)
    assert plant.order == 3 and {20, 65, 95} <= {line for line, _ in plant.info.outliers}
    assert_allclose(plant.frequency_response(HERTZ)[:, 0, 0], drive(HERTZ), rtol=0.01)
    assert "spoilt-lines" in codes(plant)


@pytest.mark.parametrize("told", ["coherence", "variance"])
def test_stated_noise_is_used(rng, told):
    relative = np.where(rng.random(len(HERTZ)) < 0.7, 0.3, 0.001)
    stated = {"coherence": 1 / (1 + 20 * relative**2), "variance": abs(relative * drive(HERTZ)) ** 2}[told]
    plant = sf.fit_response(sf.FrequencyResponse(HERTZ, noisy(drive(HERTZ), rng, relative), **{told: stated}))
    assert_allclose(plant.frequency_response(HERTZ)[:, 0, 0], drive(HERTZ), rtol=0.003)


def test_unstable_poles_come_only_where_the_data_is_plain(rng):
    values = noisy(100 / ((2j * np.pi * HERTZ) ** 2 - 400), rng)
    with pytest.warns(sf.FitWarning, match="unstable"):
        assert_allclose(fit(values).poles, [20, -20], rtol=0.01)
    assert codes(fit(values, stable=False)) == ["unstable"]
    with pytest.warns(sf.FitWarning, match="explains only"):
        assert fit(values, stable=True).poles.real.max() <= 0


@pytest.mark.parametrize("outputs, inputs, power", [(4, 2, 0), (1, 5, 2), (3, 1, 1), (7, 3, 2)])
def test_a_structure_gives_each_mode_once_with_its_shape(rng, outputs, inputs, power):
    hertz, truth, shapes = structure(rng, outputs, inputs, power)
    plant = fit(noisy(truth, rng, 0, 0.02), hertz)
    assert plant.order == 6
    for mode, natural, shape in zip(plant.modes(), [20, 45, 80], shapes.T, strict=True):
        assert abs(mode.frequency - natural) < 4 * mode.frequency_std < 0.1
        assert (abs(mode.shape - shape / shape[abs(mode.shape).argmax()]) <= 4 * mode.shape_std + 1e-12).all()
    assert (
        0.5
        < np.sqrt(np.mean(abs((plant.frequency_response(hertz) - truth) / plant.frequency_response_std(hertz)) ** 2))
        < 2
    )


def test_hum_in_every_channel_is_no_mode(rng):
    hertz, truth, _ = structure(rng, 8, 1)
    values = noisy(truth, rng, 0, 0.02)
    values[[66, 90, -1]] += rng.normal(size=(8, 1))
    assert [mode.frequency for mode in fit(values, hertz).modes()] == pytest.approx([20, 45, 80], rel=0.01)


def test_a_narrow_band_gets_no_integrator(rng):
    hertz = np.linspace(100, 160, 60)
    assert fit(noisy(1 / (2j * np.pi * hertz), rng), hertz).poles.real.max() < 0


def test_each_input_has_its_dead_time_and_an_integrator_comes_once(rng):
    s = 2j * np.pi * HERTZ[:, None, None]
    truth = ([[1, 2], [2, 4]] / s + [[1, -1], [0, 0]] / (1 + 0.1 * s)) * np.exp(-s * [0.002, 0.03])
    plant = fit(noisy(truth, rng))
    assert_allclose(plant.poles, [0, -10], rtol=0.01)
    assert_allclose(plant.delay, [0.002, 0.03], rtol=0.01)


def test_a_pair_with_no_effect_stays_zero(rng):
    plant = fit(noisy(drive(HERTZ)[:, None, None] * [[1], [0]], rng))
    assert plant.order == 3 and not plant.C[1].any()


def test_what_the_user_gives_is_kept(rng):
    values = noisy(drive(HERTZ), rng)
    assert [fit(values, order=order).order for order in (2, 3, 6)] == [2, 3, 6]
    assert fit(values, delay=0.004).delay == pytest.approx(0.004) and not fit(values, delay=0).delay.any()
    assert fit(values, band=(None, 5)).band[1] <= 5
    hertz, truth, _ = structure(rng, 2, 2)
    assert fit(noisy(truth, rng), hertz, order=8).order == 8


def test_other_libraries_responses_and_spectra_are_taken(rng):
    control, skrf = pytest.importorskip("control"), pytest.importorskip("skrf")
    plant = sf.fit_response(control.frd(control.tf(6, [1, 3]), 2 * np.pi * HERTZ, inputs="u", outputs="v"))
    assert plant.poles == pytest.approx([-3]) and plant.outputs == ("v",)
    assert sf.fit_response(skrf.Network(f=HERTZ, s=drive(HERTZ), f_unit="Hz")).order == 3
    u = rng.standard_normal(8000)
    record = sf.Data(sf.Model(0.95, 0.1, 1).simulate(u)[:, 0] + rng.normal(0, 0.1, 8000), u, dt=0.1)
    plant = sf.fit_response(sf.spectra(record), band=(None, 1))
    assert plant.poles[0] == pytest.approx(np.log(0.95) / 0.1, rel=0.05)
    assert_allclose(pickle.loads(pickle.dumps(plant)).poles_std, plant.poles_std)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: fit(drive(HERTZ[:4]), HERTZ[:4]), "at least 5"),
        (lambda: fit(abs(drive(HERTZ))), "no phase"),
        (lambda: fit(drive(HERTZ)[None]), "Transpose"),
        (lambda: fit(0j * HERTZ), "0 at every line"),
        (lambda: fit(drive(HERTZ), HERTZ.round(1)), "0.1 Hz comes twice"),
        (lambda: fit(drive(HERTZ), -HERTZ), "line 0"),
        (lambda: fit(drive(HERTZ), band=(300, 400)), "No line"),
        (lambda: fit(drive(HERTZ), order=90), "at most"),
        (lambda: fit(drive(HERTZ), delay=-1), "0 or more seconds"),
        (lambda: fit(np.ones(100_002, complex), 1 + np.arange(100_002)), "limit"),
        (lambda: sf.FrequencyResponse(HERTZ, drive(HERTZ), coherence=80 + 0 * HERTZ), "between 0 and 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
