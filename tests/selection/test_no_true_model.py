"""Plants that no candidate matches: curved ones, position loops, and those with more lags than were asked for."""

import numpy as np
import pytest
from scipy.signal import butter, lfilter

import statefit as sf
from benchmarks import rigs
from benchmarks.plant_tests import Path
from statefit.cleaning.excitation import bandwidths
from statefit.data.record import Record
from statefit.structures.candidate import Misfit
from statefit.structures.judging import Judge, blindness

pytestmark = pytest.mark.filterwarnings("ignore::statefit.FitWarning")


def true_peak(case, model):
    pid = model.pid(case.controller)
    return rigs.peak(np.array([rigs.response(path) for path in case.truths]), pid.kc, pid.ti, pid.td).item()


@pytest.mark.parametrize(
    ("kind", "curve"),
    [("valve-stairs", "input"), ("tank-levels", "state"), ("ph-levels", "output"), ("motor-levels", "friction")],
)
def test_a_curve_is_found_unasked_and_the_true_loop_keeps_its_limit(kind, curve):
    case = rigs.draw(kind, 0)
    model = sf.fit(*case.logs[0])
    assert curve in model.curves.kinds and true_peak(case, model) < 1.8


def test_a_position_loop_keeps_the_mode_that_its_large_moves_hide():
    case = rigs.draw("servo-moves", 100)
    assert true_peak(case, sf.fit(*case.logs[0], structure=sf.Process())) < 2


def test_a_noise_model_may_not_take_the_place_of_a_servos_mode():
    case = rigs.draw("servo-friction", 952)
    assert true_peak(case, sf.fit(*case.logs[0], structure=sf.Process())) < np.inf


def test_a_sweep_is_searched_whole_so_that_its_late_mode_is_found():
    case = rigs.draw("servo-chirp", 200)
    assert true_peak(case, sf.fit(*case.logs[0], structure=sf.Process())) < 2


def test_a_candidate_that_misses_an_octave_which_another_follows_is_blind():
    slow, even, noisy = (Misfit(0.1, np.log(octaves), 0) for octaves in ([1, 0.03], [0.2, 0.2], [0.9, 0.2]))
    assert blindness(slow, [even]) > 0 and blindness(even, [slow]) == blindness(slow, [noisy]) == 0


def test_a_slow_sensors_octaves_are_judged_on_all_its_readings(rng):
    u = np.repeat(rng.standard_normal(40), 50)
    y = np.where(np.arange(2000) % 7, np.nan, Path(1, 0, [(20,)]).run(u))

    class Nearly:
        dead_time, events, whitened, looseness, parameters = 0, None, False, 1.0, 2

        def simulate(self, u, y):
            return Path(0.9, 0, [(20,)]).run(u[:, 0])[:, None]

    judge = Judge(Record(np.column_stack([u, y]), 1, np.array([0, 2000])), at_rest=True)
    assert np.exp(judge.misfit(Nearly()).octaves) == pytest.approx(0.1, rel=0.05)


def test_one_lag_of_a_plant_with_three_follows_its_step_and_holds_its_loop(rng):
    plant, u = Path(0.7, 0, [(16,), (15,), (14,)]), np.repeat([0.0, 50, 20], [30, 300, 270])
    model = sf.fit(22 + plant.run(u) + rng.normal(0, 0.1, 600), u, structure=sf.Process(lags=1))
    pid = model.pid()
    assert abs(model.step(300)[:, 0, 0] - plant.step(300)).max() < 0.08
    assert rigs.peak(rigs.response(plant)[None], pid.kc, pid.ti).item() < 1.9


def test_steps_have_power_everywhere_and_a_shaker_only_in_its_band(rng):
    shaken = lfilter(*butter(10, 0.1), rng.standard_normal(4000))
    found = bandwidths(np.column_stack([np.repeat([0.0, 1, 0, 2], 1000), rng.standard_normal(4000), shaken]))
    assert found == pytest.approx([0.5, 0.5, 0.07], abs=0.01)


def test_no_mode_and_no_certainty_come_from_where_the_input_had_no_power(rng, tmp_path):
    u = lfilter(*butter(10, 0.08), rng.standard_normal(6000))
    swing = Path(1, 0, [(8, 0.05)]).run(u)
    rattle = Path(1, 0, [(0.8, 0.02)]).run(np.diff(np.sign(swing), prepend=0))
    sf.fit(swing + 0.05 * rattle + 0.002 * rng.standard_normal(6000), u).save(tmp_path / "model.json")
    model, hertz = sf.load(tmp_path / "model.json"), [0.02, 0.2]
    frequencies = np.array([mode.frequency for mode in model.modes()])
    assert frequencies.max() < 0.07 and abs(frequencies * 16 * np.pi - 1).min() < 0.01
    inside, outside = (model.frequency_response_std(hertz) / abs(model.frequency_response(hertz))).ravel()
    assert inside < 0.1 and outside >= 1


def test_a_simulation_that_runs_away_follows_no_octave(rng):
    class Runaway:
        parameters, looseness, dead_time, whitened, events = 2, 1.0, 0, False, None

        def simulate(self, u, y):
            return np.full(u.shape, np.inf)

    judge = Judge(Record(rng.standard_normal((500, 2)), 1, np.array([0, 500])), at_rest=False)
    assert (judge.misfit(Runaway()).octaves > 0).all()


@pytest.mark.parametrize("kind", ["servo-noise", "servo-friction"])
def test_a_servo_under_injected_noise_is_seen_to_be_in_a_loop_and_its_own_loop_holds(kind):
    case = rigs.draw(kind, 210)
    model = sf.fit(*case.logs[0], structure=sf.Process())
    assert "feedback" in {note.code for note in model.info.notes} and true_peak(case, model) < 2


def test_a_linear_servo_under_a_sweep_gets_no_surplus_modes():
    case = rigs.draw("servo-chirp", 206)
    model = sf.fit(*case.logs[0], structure=sf.StateSpace(), disturbances=False)
    assert model.order <= 9 and true_peak(case, model) < 1.7
