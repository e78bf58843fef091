import warnings
from dataclasses import replace

import control
import numpy as np
import pytest
from curved import SHAPE, curved, slope
from plants import lagging
from processes import doubted, lagged

import statefit as sf
from statefit.control.schedule import schedule
from statefit.data.info import Info, LoggedController
from statefit.model.scores.review import review
from statefit.model.scores.verdict import CARE, NO, YES
from statefit.report.sections import judge

STAIRS = np.repeat([0.3, 0.5, 0.7, 0.9, 0.6, 0.4, 0.8, 0.3, 0.9, 0.5], 100)


def peak(pid, gain):
    """By python-control, on the sampled plant of `curved` with this gain."""
    plant = control.c2d(control.tf(gain, [10, 1]), 0.5) * control.tf(1, [1, 0, 0, 0], 0.5)
    loop = control.tf(pid.to_control()) * plant
    assert abs(control.feedback(loop).poles()).max() < 1
    return abs(1 / (1 + loop(np.exp(1j * np.geomspace(1e-3, np.pi, 2000))))).max()


def test_settings_keep_their_limit_over_the_range_and_a_schedule_meets_it_at_each_point():
    model = curved(valve=SHAPE)
    pid = model.pid()
    points = schedule(model, pid)
    assert [point.inputs.item() for point in points] == pytest.approx(np.linspace(0, 1, 7)) and pid.worst_at == 1
    assert peak(pid, 2 * slope(1)) == pytest.approx(1.6, abs=0.01)
    for point in points[::3]:
        gain = 2 * slope(point.inputs.item())
        assert peak(point.pid, gain) == pytest.approx(1.6, abs=0.01)
        assert peak(pid, gain) == pytest.approx(point.fixed.sensitivity, abs=0.01)
    assert not schedule(model.replace(curves=None), pid)


def test_curves_are_simulated_though_the_linear_model_does_not_settle():
    plant = curved(valve=SHAPE)
    model = sf.process_model([[lagged(0.01, [], 1.5, integrates=True)]], dt=0.5, curves=plant.curves)
    verdict = judge(review(model, sf.Data(plant.curves.simulate(STAIRS), STAIRS, dt=0.5), True))
    assert verdict.uses[0].level == YES and "100.0% with its curves (model.curves)." in verdict.uses[0].reason


def test_print_the_report_and_a_saved_file_give_one_verdict(rng, tmp_path):
    data = sf.Data(lagging(STAIRS, 20, 4) + rng.normal(0, 0.02, 1000) + 2.0 * (np.arange(1000) > 450), STAIRS)
    model = sf.fit(data, structure=sf.Process())
    model.save(tmp_path / "m.json")
    verdict = model.verdict()
    assert verdict.level == YES and verdict.headline in str(model)
    assert verdict.uses == judge(review(model, data)).uses == sf.load(tmp_path / "m.json").verdict().uses


def test_the_verdict_is_for_the_pair_that_is_asked_about(rng):
    model = sf.process_model([[doubted(lagged(2, [10], 3), rng), doubted(lagged(1, [10], 3), rng, share=0.4)]])
    assert model.verdict(0, 0).control.level == YES and model.verdict("y1", "u2").rejects_control
    with warnings.catch_warnings(action="error"):
        model.pid()
    with pytest.warns(sf.FitWarning, match="cannot be trusted to hold 'y1' by 'u2'.*Step 'u2' up and down"):
        model.pid(input=1)


def test_a_slow_sensors_repeats_do_not_count_against_the_model(rng):
    u = rng.choice([-1.0, 1.0], 120).repeat(7)
    y = (lagging(u, 5) + rng.normal(0, 0.02, 840))[::4].repeat(4)
    with pytest.warns(sf.FitWarning, match="only every 4 rows"):
        model = sf.fit(y, u, structure=sf.Process())
    assert [use.level for use in model.verdict().uses] == [YES] * 3 and "on the readings fitted" in str(model)


def test_inputs_that_moved_as_one_give_no_trusted_loop(rng):
    y = lagging(STAIRS, 20, 4) - 2 * lagging(STAIRS, 20, 4) + rng.normal(0, 0.02, 1000)
    with pytest.warns(sf.FitWarning, match="is a copy"):
        model = sf.fit(y, np.c_[STAIRS, 2 * STAIRS], structure=sf.Process())
    assert all(model.verdict(0, j).rejects_control for j in (0, 1)) and "Move them separately" in str(model.verdict())


def test_a_series_of_steady_cycles_is_not_judged_for_modal_analysis(example_logs):
    verdict = sf.fit(example_logs / "demand.csv", outputs="load").verdict()
    assert verdict.level == YES and [use.name for use in verdict.uses] == ["Short forecasts"]


def test_a_stretch_that_was_left_out_is_not_scored(rng):
    model = sf.process_model([[lagged(2, [20], 4)]], info=Info(samples=1000, left_out=((400, 500),)))
    y = model.simulate(STAIRS)[:, 0] + rng.normal(0, 0.02, 1000)
    y[400:500] = -30
    assert review(model, sf.Data(y, STAIRS), False).tests.simulation.fit.item() > 90
    assert (
        review(model, sf.Data(y, STAIRS), True).tests.simulation.fit.item() < 10
    )  # another record has no such stretch


def test_too_few_lags_alone_are_no_ground_for_rejection(rng):
    u = np.repeat([0.0, 50, 20], [30, 300, 270])
    y = lagging(lagging(lagging(u, 16), 15), 14) / 8 + rng.normal(0, 0.1, 600)
    assert not sf.fit(y, u, structure=sf.Process(lags=1)).verdict().rejects_control


@pytest.mark.parametrize(("share", "rejected"), [(0.9, False), (1.1, True), (-0.1, True)])
def test_a_model_on_which_the_logged_controller_would_be_unstable_is_rejected(rng, share, rejected):
    model = sf.process_model([[doubted(lagged(2, [10], 3), rng)]])
    ultimate = control.margin(model.loop(1, 20).to_control() * model.to_control())[0]
    law = LoggedController(share * ultimate, 20, 0, "y1", "u1")
    verdict = sf.process_model(model.transfers, info=Info(controller=law)).verdict()
    assert verdict.rejects_control == rejected == ("controller that ran" in verdict.control.reason)


@pytest.mark.parametrize("place", ["valve", "sensor"])
def test_a_bend_that_the_model_lacks_is_not_credited_to_wander(rng, place):
    y = lagging(20**STAIRS - 20**0.3, 20, 4) if place == "valve" else 20 ** (lagging(STAIRS - 0.3, 20, 4) / 2)
    model = sf.fit(y + rng.normal(0, 0.02, 1000), STAIRS, structure=sf.Process(lags=1), curves=False)
    verdict = model.verdict()
    assert verdict.level < YES and "show a curve" in verdict.uses[0].reason and "wander" not in str(verdict)
    assert verdict.control.level in (NO, CARE) and "look for curves" in " ".join(verdict.advice)


def test_wander_is_seldom_taken_for_a_bend(rng):
    model, bent = sf.process_model([[lagged(2, [20], 4)]]), 0
    model = model.replace(info=replace(model.info, samples=1000))
    for _ in range(30):
        y = model.simulate(STAIRS)[:, 0] + rng.normal(0, 0.02, 1000) + rng.normal(0, 0.02, 1000).cumsum()
        bent += "show a curve" in judge(review(model, sf.Data(y, STAIRS), True)).uses[0].reason
    assert bent <= 1
