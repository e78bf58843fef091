"""The default's choice, on tests as engineers run them."""

import gc
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from plants import codes, lagging, miss, record, step_error, steps, under_pi
from scipy.signal import lfilter

import statefit as sf
from benchmarks import plant_tests

pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")


@pytest.mark.parametrize(
    "recipe",
    [
        ("lags", "bump", "quantised"),
        ("lags", "bump", "held"),
        ("tank", "bump", "hum"),
        ("two-mass", "multisine", "none"),
        ("lags", "sweep", "cycle"),
        ("pairs", "steps", "none"),
        ("lags", "relay", "none"),
        ("lags", "pi", "loads"),
        ("chain", "short", "none"),
    ],
    ids="-".join,
)
def test_a_plant_test_is_answered_about_as_well_as_by_an_oracle(recipe):
    case = plant_tests.draw(plant_tests.Recipe(*recipe), 1)
    truth = case.truth()
    best = plant_tests.error(plant_tests.steps(plant_tests.oracle(case), len(truth)), truth)
    assert plant_tests.error(sf.fit(case.y, case.u).step(len(truth)), truth) < max(0.03, 2.5 * best)


@pytest.mark.parametrize("decimals", [2, 12])
def test_a_pi_loop_gives_the_plant_and_not_the_controller(rng, decimals):
    y, u = under_pi(np.repeat([0, 3, 0, -3, 0], 300), 0.03 * rng.standard_normal(1500), 12, 4, 0.4)
    model = sf.fit(y.round(decimals), u.round(decimals))
    assert step_error(model, 12, 4) < 0.01 and "feedback" in codes(model) and not model.D.any()


def test_a_plant_that_answers_at_once_is_not_taken_for_a_controller(rng):
    u = lagging(rng.standard_normal(2000), 8)
    model = sf.fit(0.5 * u + lagging(u, 30) + 0.002 * rng.standard_normal(2000), u)
    assert model.D.item() == pytest.approx(0.5, rel=0.02) and "feedback" not in codes(model)


def test_a_white_input_pays_for_no_other_candidate(rng):
    assert not sf.fit(*record(rng)).info.candidates


def test_the_runners_up_are_listed_and_saved(rng, tmp_path):
    u = steps(rng, 800, 20)
    model = sf.fit(lagging(u, 15, 3) + 0.05 * rng.standard_normal(800), u)
    winner, *others = model.info.candidates
    assert (winner.label.split(" with")[0], winner.score) == ("1 lag", 0) and all(
        row.score > 0 and row.reason for row in others
    )
    model.save(tmp_path / "model.json")
    loaded = sf.load(tmp_path / "model.json")
    assert loaded.info.candidates == model.info.candidates
    np.testing.assert_allclose(loaded.step_std(50), model.step_std(50))


def test_the_free_form_can_be_asked_for(rng):
    u = steps(rng, 800, 20)
    model = sf.fit(lagging(u, 15, 3) + 0.05 * rng.standard_normal(800), u, structure=sf.StateSpace())
    assert model.parts.transfers is None and step_error(model, 15, 3) < 0.02


@pytest.mark.parametrize("turn", [360, 2 * np.pi, 4096])
def test_an_angle_that_wraps(rng, turn, tmp_path):
    u = steps(rng, 1600, 40)
    rate = turn / 150 * lagging(u, 15)
    data = sf.Data((turn / 3 + rate.cumsum() + turn / 2000 * rng.standard_normal(1600)) % turn, u)
    model = sf.fit(data)
    assert "wrapped" in codes(model) and sf.compare(model, data, 10).fit[0] > 98
    assert np.diff(model.step(150)[-2:, 0, 0]).item() == pytest.approx(turn / 75, rel=0.01)
    assert sf.compare(model.replace(info=replace(model.info, notes=())), data, 10).fit[0] > 98  # notes only tell
    # A file of format 2 has only the note.
    model.save(path := tmp_path / "model.json")
    saved = json.loads(path.read_text()) | {"version": 2}
    del saved["info"]["unwrapped"]
    path.write_text(json.dumps(saved))
    assert sf.load(path).info.unwrapped


def test_a_square_wave_is_no_angle(rng):
    u = rng.choice([0.0, 1.0], 100).repeat(10)
    assert "wrapped" not in codes(sf.fit(3 + 350 * np.roll(u, 1) + rng.standard_normal(1000), u))


def test_a_held_sensor_that_reads_the_same_twice_keeps_both_readings(rng):
    u = (np.arange(600) >= 200) * 1.0
    y = (lagging(u, 40, 10) * (1 + 0.01 * rng.standard_normal(600)))[::4].repeat(4)
    model = sf.fit(y, u)
    assert "held-samples" in codes(model) and step_error(model, 40, 10) < 0.02


def test_measured_heaters_start_from_rest(public_data):
    log = np.loadtxt(public_data / "files" / "tclab.txt", delimiter=",", skiprows=1)
    model = sf.fit(log[:, 3:5], log[:, 1:3])
    step, std = model.step(91)[90], model.step_std(91)[90]
    # Several forms tie on this short record, and rounding picks among them. In none does a heater plainly cool.
    assert step[0, 0] == pytest.approx(0.2, rel=0.05) and (step + 2 * std).min() > -0.05 * step.max()


@pytest.mark.parametrize("hold", [1, 50])
def test_a_fit_lets_go_of_its_work_without_a_garbage_collection(rng, hold):
    u = steps(rng, 50_000, hold)
    y = lagging(u, 3) + 0.05 * rng.standard_normal(50_000)
    sf.fit(y, u)
    gc.disable()
    tracemalloc.start()
    try:
        sf.fit(y, u)
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < y.nbytes


@pytest.mark.parametrize(
    "seed", [2010, 4155, 4311, 4709, 4229, 6301, 6357, 6492, 7320], ids=lambda seed: "-".join(plant_tests.mixed(seed))
)
def test_a_disturbance_does_not_take_over_the_response_to_a_few_tones(seed):
    case = plant_tests.draw(plant_tests.mixed(seed), seed)
    truth = case.truth()
    assert plant_tests.error(sf.fit(case.y, case.u).step(len(truth)), truth) < 0.15


@pytest.mark.parametrize("seed", [8129, 8304, 8345], ids=lambda seed: "-".join(plant_tests.mixed(seed)))
def test_curves_and_loads_do_not_stand_in_for_a_tone_or_a_jump(seed):
    case = plant_tests.draw(plant_tests.mixed(seed), seed)
    truth, model = case.truth(), sf.fit(case.y, case.u)
    assert plant_tests.error(model.step(len(truth)), truth) < 0.01 and model.curves is None


@pytest.mark.filterwarnings("ignore::statefit.FitWarning")
def test_a_start_whose_signals_cancel_does_not_end_the_fit():
    case = plant_tests.draw(plant_tests.mixed(15079), 15079)
    truth = case.truth()
    assert plant_tests.error(sf.fit(case.y, case.u).step(len(truth)), truth) < 0.15


@pytest.mark.parametrize("seed", [9702, 9706])
def test_inputs_that_are_stepped_in_turn_are_not_taken_for_a_late_clock(seed):
    case = plant_tests.draw(plant_tests.KINDS["pairs-steps"], seed)
    truth = case.truth()
    assert plant_tests.error(sf.fit(case.y, case.u).step(len(truth)), truth) < 0.05


def test_level_rows_inside_the_dead_time_are_not_taken_for_rest(rng):
    u = np.repeat([1.0, -1, 1, -1], [30, 40, 30, 20])  # it was 0 before the log began
    assert step_error(sf.fit(lagging(u, 11, 6) + 0.02 * rng.standard_normal(120), u), 11, 6) < 0.02


@pytest.mark.parametrize("slope", [0.0005, 0.02])
@pytest.mark.parametrize("bump", [False, True])
def test_a_steady_drift_of_the_sensor_leaves_the_plant_alone(rng, slope, bump):
    u = np.repeat([0.0, 1, 0.4], [50, 500, 450]) if bump else steps(rng, 1000, 25)
    y = lagging(u, 24, 3) + slope * np.arange(1000) + 0.02 * rng.standard_normal(1000)
    model = sf.fit(y[:800], u[:800])
    (trend,) = model.info.disturbances
    assert step_error(model, 24, 3) < 0.02 and model.info.score.fit[0] > 80
    assert trend.kind == "trend" and trend.size == pytest.approx(799 * slope, rel=0.1)
    ahead = model.forecast(sf.Data(y[:800], u[:800]), u[800:]).output[:, 0]
    assert np.sqrt(np.mean((ahead - y[800:]) ** 2)) < 0.03


def test_a_trend_beside_wander_is_carried_on(rng):
    u, t = steps(rng, 3000, 25), np.arange(3000)
    y = lagging(u, 24, 3) + 0.01 * t + 0.01 * rng.standard_normal(3000).cumsum() + 0.02 * rng.standard_normal(3000)
    model = sf.fit(y, u)
    assert {"trend", "wander"} <= codes(model) and step_error(model, 24, 3) < 0.03
    assert np.diff(model.forecast(sf.Data(y, u), 500).output[-2:, 0]) == pytest.approx(0.01, rel=0.1)


def test_a_long_memory_is_not_taken_for_a_lack_of_fit(rng):
    """With no process noise the summary's window is too short for an integrator, but the samples are not."""
    u, poles = rng.standard_normal(30_000), [1, *(0.97 * np.exp([0.4j, -0.4j, 1.3j, -1.3j, 2.2j, -2.2j]))]
    y = lfilter(np.append(0, rng.standard_normal(7)), np.poly(poles).real, u) + rng.standard_normal(30_000)
    model = sf.fit(y, u, structure=sf.StateSpace())
    assert model.order == 7 and model.info.focus == "prediction" and miss(model, poles) < 0.005


@pytest.mark.parametrize("seed", range(3))
def test_a_drifting_plant_with_a_weak_state_is_not_judged_by_simulation(seed):
    rng, plant = np.random.default_rng(seed), sf.Model(np.diag([1, 0.8, -0.6]), [0.3, 1, 0.09], [1, 1, 1], D=0.5)
    u = rng.choice([-1.0, 1.0], 1250).repeat(8)
    y = plant.simulate(u)[:, 0] + 0.3 * rng.standard_normal(10_000).cumsum() + 0.5 * rng.standard_normal(10_000)
    model = sf.fit(y, u)
    assert model.info.focus == "prediction"
    np.testing.assert_allclose(model.markov(30), plant.markov(30), atol=0.08)


def test_a_copied_output_does_not_double_a_given_order(rng):
    u = steps(rng, 600, 30)
    y = lagging(u, 15, 2) + 0.02 * rng.standard_normal(600)
    assert sf.fit(np.c_[y, 1.8 * y + 32], u, order=1).order == 1
