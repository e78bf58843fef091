"""What sifting finds in a routine log, and what it must not find."""

import numpy as np
import pandas as pd
import pytest
import routine
from hypothesis import given, settings
from hypothesis import strategies as st
from routine import DEAD, GAIN, KC, LAG, STOP, TI, dead_band, door, loop
from scipy.signal import lfilter

import statefit as sf
from benchmarks import plant_tests
from statefit.cleaning.logs.sifting import sift
from statefit.cleaning.logs.valve import find_stiction
from statefit.data.liveliness import liveliest

NONE = np.empty(0, int)
pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")


def codes(found):
    return {note.code for note in found.notes}


def mask(stretches, rows):
    inside = np.zeros(rows, bool)
    for start, stop in stretches:
        inside[start:stop] = True
    return inside


def answer(u, rng, noise=0.03):
    decay = np.exp(-1 / LAG)
    return 60 + lfilter([0] * (DEAD + 1) + [GAIN * (1 - decay)], [1, -decay], u - u[0]) + rng.normal(0, noise, len(u))


def test_a_sound_log_loses_nothing_and_its_moves_are_listed():
    sifted = sift(sf.Data(*loop()), lists=True)
    assert not sifted.left_out and codes(sifted) == {"feedback", "stretches"}
    assert mask(sifted.used, 12_000)[[1900, 3450, 3580, 5200, 9500, 11_000]].all() and len(sifted.data) < 4000
    assert [lesson.kinds for lesson in sifted.lessons] == [("setpoint",), ("by hand",), *[("setpoint",)] * 3]
    assert [lesson.size for lesson in sifted.lessons[2:]] == pytest.approx(KC * np.array([-4, 3, -2]), abs=0.15)


@pytest.mark.parametrize("trouble", ["shutdown", "trip", "bypass"])
def test_a_stretch_in_which_the_plant_is_another(trouble):
    left_out = mask(sift(sf.Data(*loop(trouble, setpoints=(60, 63, 57, 62, 60)))).left_out, 12_000)
    assert left_out[STOP].mean() > 0.9 and not left_out[: STOP.start - 20].any() and not left_out[9200:].any()


@pytest.mark.parametrize("rows", [slice(7200, None), slice(8000)], ids=["starts", "ends"])
def test_a_log_that_starts_or_ends_in_a_shutdown(rows):
    y, u = (signal[rows] for signal in loop("shutdown"))
    assert mask(sift(sf.Data(y, u)).left_out, len(y))[y < 50].mean() > 0.99


def test_a_shutdown_does_not_bend_the_model_or_its_rows():
    y, u = loop("shutdown")
    y[10_990] += 5
    model = sf.fit(y, u, structure=sf.Process())
    assert routine.error(model) < 0.05 and model.info.samples == 12_000 and (10_990, "y1") in model.info.outliers
    assert model.info.controller.kc == pytest.approx(KC, rel=0.03)


def test_a_stream_with_a_shutdown_gives_the_plant():
    y, u = loop("shutdown")
    model = sf.fit(sf.Summary(1, 1).update(y, u), structure=sf.Process())
    assert routine.error(model) < 0.05 and mask(model.info.left_out, 12_000)[STOP].all()


def test_sifting_can_be_turned_off():
    y, u = (signal[6000:9000] for signal in loop("shutdown"))
    info = sf.fit(y, u, structure=sf.Process(lags=1), sift=False, curves=False, disturbances=False).info
    assert (info.left_out, info.used, info.controller) == ((), (), None)
    with pytest.raises(ValueError, match="sift must be True or False"):
        sf.fit(y, u, sift="no")


@pytest.mark.parametrize("bump", [58, 42])
def test_the_only_bump_of_a_log_is_neither_a_shutdown_nor_an_error_code(bump):
    model = sf.fit(*loop(setpoints=[60] * 5, bump=bump), structure=sf.Process())
    assert not model.info.left_out and len(model.info.outliers) < 10 and routine.error(model) < 0.1


def test_a_log_with_no_moves_is_warned_of():
    notes = sift(sf.Data(*loop(setpoints=[60] * 5, bump=None))).notes
    assert [note.code for note in notes if note.misleading] == ["weak-excitation"]


def test_a_bypass_in_a_test(rng):
    u = rng.choice([48.0, 52], 100).repeat(40)
    y = answer(np.where(np.arange(4000) // 800 == 3, 50, u), rng)
    left_out = mask(sift(sf.Data(y, u)).left_out, 4000)
    assert left_out[2550:3200].all() and left_out.mean() < 0.3


def test_a_sensor_on_its_stop(rng):
    y = answer(u := rng.choice([48.0, 52], 40).repeat(60), rng)
    top = np.quantile(y, 0.8)
    sifted = sift(sf.Data(np.minimum(y, top), u))
    assert (np.isnan(sifted.data.y[:, 0]) == (y >= top)).all() and codes(sifted) == {"left-out"}


@pytest.mark.parametrize("td", [0, 8])
def test_the_controller_is_found_in_the_trapezoid_rule(td):
    law = sift(sf.Data(*loop(td=td), dt=10)).controller
    assert (law.kc, law.ti) == pytest.approx((KC * (1 - 0.5 / TI), 10 * (TI - 0.5)), rel=0.03)
    assert law.td == pytest.approx(10 * td, rel=0.15)


def test_the_controller_shows_through_rounding():
    y, u = loop()
    law = sift(sf.Data(y.round(2), u.round(1))).controller
    assert (law.kc, law.ti) == pytest.approx((KC, TI), rel=0.1)


def test_a_plant_that_answers_at_once_is_no_controller(rng):
    u = lfilter([1], [1, -0.98], rng.standard_normal(3000))
    assert sift(sf.Data(0.5 * u + rng.normal(0, 0.01, 3000), u)).controller is None


@pytest.mark.parametrize("slip", [1.0, 0.5, 0.0])
def test_a_valve_s_band_and_slip(slip):
    y, u = loop(band=0.8, slip=slip)
    valve = find_stiction(y, u[:, None], 0, NONE, NONE)
    assert valve.band == pytest.approx(0.8, rel=0.02 if slip else 0.25) and valve.slip == pytest.approx(slip, abs=0.15)


def test_the_model_is_of_the_plant_behind_a_sticky_valve():
    model = sf.fit(*loop(band=1.0), structure=sf.Process())
    assert "sticky-valve" in codes(model.info) and routine.error(model) < 0.1


def exported(keep, form):
    signals, rows = dict(zip(("PV", "OP"), loop(), strict=True)), np.arange(12_000)
    kept = {name: keep(signal, 0.2) for name, signal in signals.items()}
    if form == "grid":
        lines = (np.interp(rows, at, signals[name][at]) for name, at in kept.items())
        held = (signals[name][at[np.searchsorted(at, rows, "right") - 1]] for name, at in kept.items())
        return sf.Data(*(lines if keep is door else held))
    wide = pd.DataFrame({name: pd.Series(signals[name][at], at) for name, at in kept.items()})
    if form == "stamps":
        return sf.Data(wide["PV"].to_numpy(), wide["OP"].to_numpy(), times=wide.index.to_numpy(float))
    tags = wide.rename_axis("time (s)").reset_index().melt("time (s)", var_name="tag").dropna()
    return sf.Data.from_frame(tags.sort_values("time (s)"), outputs="PV", inputs="OP")


@pytest.mark.parametrize(("keep", "form"), [(door, "grid"), (door, "tags"), (dead_band, "grid"), (dead_band, "stamps")])
def test_compression_is_named_and_the_band_covers(keep, form):
    model = sf.fit(exported(keep, form), structure=sf.Process())
    (note,) = (note for note in model.info.notes if note.code == "compressed")
    assert ("swinging door" if keep is door else "dead band") in note.message and routine.error(model) < 0.1
    late = slice(20, None)
    assert (abs(model.step(100).ravel() - routine.step(100)) < 2.5 * model.step_std(100).ravel())[late].all()


def test_lost_rows_and_a_coarse_sensor_are_no_compression(rng):
    y, u = loop()
    lost = np.where(rng.random(12_000) < 0.8, np.nan, 1)
    assert "compressed" not in codes(sift(sf.Data(y * lost, u * lost))) | codes(sift(sf.Data((2 * y).round() / 2, u)))


def test_a_late_clock_in_a_loop_is_undone_exactly():
    y, u = loop()
    sifted = sift(sf.Data(y, np.r_[np.full(12, u[0]), u[:-12]]))
    assert "late-input" in codes(sifted) and (sifted.data.u[:100, 0] == u[sifted.rows[:100]]).all()


def test_a_late_clock_in_a_test_keeps_the_gain_s_sign(rng):
    u = np.repeat([50.0, 56, 50, 44, 50, 56, 50], 120)
    model = sf.fit(answer(u, rng), np.r_[np.full(20, 50), u[:-20]], structure=sf.Process())
    assert model.gain.item() == pytest.approx(GAIN, rel=0.05)
    assert any(note.code == "late-input" and note.misleading for note in model.info.notes)


@pytest.mark.parametrize("kind", ["relay", "pi-tank", "pi-loads", "bump-quantised", "rezero", "play", "two-mass-sweep"])
def test_a_plant_test_is_left_as_it_is(kind):
    for seed in 5, 8, 10, 15:
        case = plant_tests.draw(plant_tests.KINDS[kind], seed)
        assert sift(data := sf.Data(case.y, case.u)).data is data


@settings(max_examples=4)
@given(st.sampled_from([1e-4, -3.0, 1e5]), st.sampled_from([1e-3, 7.0]))
def test_units_change_nothing(of_y, of_u):
    y, u = loop("shutdown")
    plain, scaled = sift(sf.Data(y, u)), sift(sf.Data(of_y * y, of_u * u))
    assert (scaled.left_out, scaled.used) == (plain.left_out, plain.used)
    assert scaled.controller.kc == pytest.approx(plain.controller.kc * of_u / of_y, rel=1e-3)


def test_the_liveliest_excerpt_holds_the_moves():
    u = np.zeros((10_000, 2))
    u[6100:6400, 0], u[6200:6300, 1] = 1000, 0.001
    assert 5400 < liveliest(u, 1000) < 6100 and liveliest(np.roll(u, -6000, axis=0), 1000) == 0
