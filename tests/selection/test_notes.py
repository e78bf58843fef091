"""What the data cannot tell is said, and only what may mislead is a warning."""

import re
import warnings

import numpy as np
import pytest
from plants import codes, miss, plant, record, under_pi
from scipy.signal import lfilter

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")


def warned(code, *data, **options):
    with pytest.warns(sf.FitWarning):
        model = sf.fit(*data, **options)
    assert code in codes(model)
    return model


def test_one_sine(rng):
    u = np.sin(0.3 * np.arange(2300))
    warned("weak-excitation", (plant(u) + 0.1 * rng.standard_normal(2300))[300:], u[300:], order=2)


def test_inputs_that_move_together(rng):
    y, u = record(rng)
    warned("weak-excitation", y, np.column_stack([u, 2 * u + 1e-4 * rng.standard_normal(3000)]), order=2)


def test_a_proportional_loop_with_nothing_added(rng):
    y = lfilter([1], [1, -1.8, 0.9], rng.standard_normal(1000))
    warned("weak-excitation", y, np.round(-3 * y, 1), order=2)


def test_a_pi_loop_at_one_setpoint(rng):
    load = 0.01 * rng.standard_normal(4000).cumsum() + 0.02 * rng.standard_normal(4000)
    warned("weak-excitation", *np.round(under_pi(0, load, 40, 10, gain=0.5), 3))


def test_a_lively_input_that_is_seldom_read(rng):
    y, u = record(rng, 600)
    warned("missing", y, np.where(np.arange(600) % 3, np.nan, u), order=2)


def test_an_unrelated_input(rng):
    warned("no-input-effect", rng.standard_normal(3000).cumsum(), rng.standard_normal(3000), order=1)


def test_a_logger_that_repeats_readings(rng):
    y, u = record(rng)
    assert miss(warned("held-samples", y[::4].repeat(4), u, order=2)) < 0.003


def test_a_constant_input_has_no_effect_and_the_model_saves(rng, tmp_path):
    y, u = record(rng)
    model = warned("constant-channel", y, np.column_stack([u, np.full(3000, 5)]))
    assert miss(model) < 0.001 and not model.markov(9)[..., 1].any()
    model.save(tmp_path / "model.json")
    assert sf.load(tmp_path / "model.json").info.notes == model.info.notes


def test_dead_and_copied_outputs_are_modelled_as_such(rng):
    y, u = record(rng)
    outputs = np.column_stack([y, np.full(3000, 4), 32 + 1.8 * y])
    model = sf.fit(outputs, u)
    assert codes(model) == {"constant-channel", "duplicate-channel"}
    np.testing.assert_allclose(model.simulate(u)[50:], outputs[50:], atol=1)


def test_surplus_states(rng):
    model = sf.fit(*record(rng), order=6)
    assert model.order == 6 and "Use order=2" in model.info.notes[0].message


def test_too_few_states(rng):
    assert "Raise the order" in warned("lack-of-fit", *record(rng), order=1).info.notes[0].message


def test_channels_that_give_nothing_are_errors(rng):
    y, u = record(rng)
    with pytest.raises(sf.DataError, match="'y2' has no readings"):
        sf.fit(np.column_stack([y, y * np.nan]), u)
    with pytest.raises(sf.DataError, match="Every output is constant"):
        sf.fit(np.ones(3000), u)


@pytest.mark.parametrize(("lag", "told"), [(20_000, False), (300, True)])
def test_a_gain_is_doubted_where_the_record_shows_only_the_slope(lag, told, rng):
    plant = sf.process_model([[sf.Transfer([lag / 100], [1, lag], False, 2)]])
    data = sf.systems.simulate(plant, np.repeat([0.0, 1, 0], [50, 200, 150]), sensor=0.1)
    with warnings.catch_warnings(action="ignore", category=sf.FitWarning):
        model = sf.fit(data, structure=sf.Process(lags=1, integrates=False))
    notes = [note for note in model.info.notes if note.code == "unsettled"]
    assert not notes if told else notes[0].misleading and re.search(r"slope: 0\.0(09[89]|10[01])", notes[0].message)
