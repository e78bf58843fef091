"""Process models and their disturbances, against continuous plants that are sampled in closed form."""

import numpy as np
import pytest
from plants import codes, steps
from scipy.signal import lfilter

import statefit as sf
from benchmarks.plant_tests import ENDLESS, Path
from statefit.engine.search import polishing
from statefit.structures.process import searching

pytestmark = pytest.mark.filterwarnings("error")


def off(model, path, output=0, input=0):
    truth = path.step(int(path.settling()))
    return np.linalg.norm(model.step(len(truth))[:, output, input] - truth) / np.linalg.norm(truth)


@pytest.mark.parametrize(
    ("truth", "order"),
    [
        (Path(-1.7, 6.4, [(30,), (8,)]), 2),
        (Path(2, 3.7, [(20,), (6,)], [(-15,)]), 2),
        (Path(1, 12.2, [(7, 0.1)]), 2),
        (Path(ENDLESS / 50, 4.5, [(ENDLESS,), (12,)]), 2),
        (Path(1, 3.3, [(40,), (4, 0.05)], [(7, 0.05)]), 3),
    ],
    ids=["lags", "inverse", "resonant", "tank", "two masses"],
)
def test_the_form_is_found_by_default(rng, truth, order):
    u = steps(rng, 1500, 25)
    model = sf.fit(20 + truth.run(u) + 0.01 * rng.standard_normal(1500), 40 + u)
    assert model.order == order and off(model, truth) < 0.005 and not model.info.notes
    assert model.path().dead_time == pytest.approx(truth.dead, abs=0.3)


def test_the_path_is_in_seconds_and_the_data_s_units(rng):
    u = steps(rng, 1500, 25)
    y = 1e3 * Path(-1.7, 6.4, [(30,)]).run(u) + 30 * rng.standard_normal(1500)
    path = sf.fit(y, 1e-2 * u, dt=2, structure=sf.Process(lags=1)).path()
    found, stds = (
        [path.gain, *path.time_constants, path.dead_time],
        [path.gain_std, *path.time_constants_std, path.dead_time_std],
    )
    assert (abs(np.subtract(found, [-1.7e5, 60, 12.8])) < 3 * np.array(stds)).all() and path.gain_std < 1e3


@pytest.mark.parametrize("kind", ["tone", "jump", "load", "wander"])
def test_a_disturbance_is_named_and_does_not_bend_the_plant(rng, kind):
    truth, u, t = Path(1, 5.5, [(25,)]), steps(rng, 1500, 30), np.arange(1500)
    added = {
        "tone": 0.4 * np.sin(2 * np.pi * t / 310),
        "jump": 0.4 * (t >= 700),
        "load": 0.4 * Path(1, 700, [(25,)]).step(1500),
        "wander": 0.01 * rng.standard_normal(1500).cumsum(),
    }[kind]
    model = sf.fit(truth.run(u) + added + 0.02 * rng.standard_normal(1500), u)
    (row,) = model.info.disturbances
    assert codes(model) == {kind} and model.order == 1 and off(model, truth) < (0.06 if kind == "wander" else 0.01)
    assert (row.size, row.row or 700, row.period or 310) == pytest.approx(
        (added.std() if kind == "wander" else 0.4, 700, 310), rel=0.15
    )
    # The operating point is the one that the record ends at.
    level = (model.y0 - model.gain @ model.u0).item()
    assert level == pytest.approx(added[-1] * (kind != "tone"), abs=0.06)


def test_a_jump_is_found_among_few_steps(rng):
    truth, u = Path(0.8, 5.5, [(16,), (4,)]), np.repeat([0, 1, -1, 0.5], 80)
    model = sf.fit(truth.run(u) + 0.4 * (np.arange(320) >= 190) + 0.02 * rng.standard_normal(320), u)
    assert codes(model) == {"jump"} and off(model, truth) < 0.02


def test_a_log_that_begins_at_the_step(rng):
    truth = Path(0.8, 12.5, [(60,)])
    y, u = 20 + 50 * truth.step(400) + 0.1 * rng.standard_normal(400), np.full(400, 50)
    assert off(sf.fit(y, u, u_before=0), truth) < 0.01
    with pytest.warns(sf.FitWarning, match="u_before"):
        sf.fit(y, u)


def test_each_pair_has_its_own_dead_time_or_no_effect(rng):
    u = np.column_stack([steps(rng, 1200, 30), steps(rng, 1200, 40)])
    paths = [[Path(2, 4.5, [(30,)]), Path(0, 0, [(1,)])], [Path(1, 18.2, [(20,)]), Path(-3, 9.6, [(25,)])]]
    y = np.column_stack([row[0].run(u[:, 0]) + row[1].run(u[:, 1]) for row in paths])
    model = sf.fit(y + 0.03 * rng.standard_normal(y.shape), u)
    assert model.order == 3 and model.delay.tolist() == [19, 10] and not model.step(100)[:, 0, 1].any()
    assert max(off(model, paths[i][j], i, j) for i, j in [(0, 0), (1, 0), (1, 1)]) < 0.02


def test_gaps_spikes_and_several_experiments(rng):
    truth, parts = Path(1.5, 7.3, [(20,), (5,)]), []
    for _ in range(3):
        u = steps(rng, 700, 25)
        y = truth.run(u) + 0.02 * rng.standard_normal(700)
        y[rng.random(700) < 0.05], y[[300, 555]] = np.nan, 9
        parts.append(sf.Data(y, u)[200:])
    assert off(sf.fit(parts, structure=sf.Process()), truth) < 0.01


def test_uneven_stamps_are_used_exactly(rng):
    times, u, truth = rng.uniform(0.2, 1.8, 600).cumsum(), steps(rng, 600, 15), Path(2, 1.3, [(3,)])
    moves = np.diff(u, prepend=u[0])
    y = 2 * u[0] + 2 * -np.expm1(-np.maximum(times[:, None] - times - truth.dead, 0) / 3) @ moves
    path = sf.fit(sf.Data(y + 0.002 * rng.standard_normal(600), u, times=times), structure=sf.Process(lags=1)).path()
    assert (path.gain, *path.time_constants, path.dead_time) == pytest.approx((2, 3, 1.3), rel=0.003)


def test_a_long_record_is_searched_in_blocks_and_polished_whole(rng):
    truth, u = Path(1, 130.4, [(400,), (60,)]), steps(rng, 60_000, 500)
    model = sf.fit(truth.run(u) + 0.05 * rng.standard_normal(60_000), u)
    assert model.order == 2 and off(model, truth) < 0.002


@pytest.mark.filterwarnings("ignore::statefit.FitWarning")
@pytest.mark.parametrize("options", [{"order": 3}, {"delay": 6}, {"integrators": 1}, {"initial": "free"}])
def test_options_hold_exactly(rng, options):
    u = steps(rng, 1000, 25)
    y = Path(1, 6.4, [(30,)]).run(u) + 0.02 * rng.standard_normal(1000)
    model = sf.fit(y, u, structure=sf.Process(), **options)
    assert model.order == options.get("order", model.order) and model.delay[0] == options.get("delay", model.delay[0])
    assert (model.poles == 1).sum() == options.get("integrators", 0)


def test_what_cannot_be_asked_is_refused(rng):
    y, u = rng.standard_normal((2, 200))
    for wrong, cause in (
        ({"lags": 4}, "at most 3"),
        ({"lags": 1, "zeros": 2}, "more lags"),
        ({"dead_time": -1}, "0 or more"),
    ):
        with pytest.raises(ValueError, match=cause):
            sf.Process(**wrong)
    with pytest.raises(ValueError, match="effects has shape"):
        sf.fit(y, u, structure=sf.Process(effects=[[True, True]]))
    with pytest.raises(sf.DataError, match="there are none"):
        sf.fit(y, structure=sf.Process())
    with pytest.raises(ValueError, match="u_before must be"):
        sf.fit(y, u, u_before=[1, 2])
    with pytest.raises(ValueError, match="Leave out method or structure"):
        sf.fit(y, u, structure=sf.Process(), method="em")


def test_heavy_tails_are_weighed_down(rng):
    truth, u = Path(1, 5.5, [(25,)]), steps(rng, 3000, 30)
    model = sf.fit(truth.run(u) + 0.05 * rng.standard_t(4, 3000), u)
    assert 3 < model.info.tails < 12 and off(model, truth) < 0.01
    assert min(model.info.orders, key=lambda row: row.score).order == model.order == 1


def test_an_input_with_no_effect_gets_a_band_that_holds_zero(rng):
    with pytest.warns(sf.FitWarning):
        model = sf.fit(rng.standard_normal(600), steps(rng, 600, 20))
    assert "no-input-effect" in codes(model) and (abs(model.step(20)) <= 4 * model.step_std(20)).all()
    assert model.step_std(20).max() > 0


@pytest.mark.parametrize("rows", [100_000, 400_000])
def test_a_long_noisy_record_keeps_a_lag_that_its_block_means_hide(rows):
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], rows // 2000).repeat(2000)
    y = lfilter([0, 1 - np.exp(-1 / 300)], [1, -np.exp(-1 / 300)], np.r_[np.zeros(150), u[:-150]])
    y = lfilter([1 - np.exp(-1 / 60)], [1, -np.exp(-1 / 60)], y) + 0.3 * rng.standard_normal(rows)
    model = sf.fit(y, u)
    assert model.path().time_constants == pytest.approx([300, 60], rel=0.15) and model.info.lack_of_fit < 2


def test_two_bumps_whose_responses_could_be_swapped_leave_doubt():
    u = np.column_stack([np.arange(150) >= 10, np.arange(150) >= 15]) * 1.0
    y = Path(2.0, 7.0, [(12,)]).run(u[:, 0]) + Path(-0.7, 4.0, [(12,)]).run(u[:, 1])
    with pytest.warns(sf.FitWarning, match="swapped"):
        model = sf.fit(y + 0.01 * np.random.default_rng(0).standard_normal(150), u)
    assert (abs(model.gain - [2, -0.7]) < 2 * model.gain_std).all()


def test_a_long_record_gets_back_a_quick_lag_that_the_search_never_saw(rng, monkeypatch):
    for module in searching, polishing:
        monkeypatch.setattr(module, "WALKED", 6000)
    truth, u = Path(1, 7.3, [(30,), (6,)]), rng.choice([-1.0, 1.0], 2400).repeat(50)
    model = sf.fit(truth.run(u) + 0.1 * rng.standard_normal(len(u)), u, structure=sf.Process())
    assert model.path().time_constants == pytest.approx([30, 6], rel=0.05)


@pytest.mark.parametrize("order", [None, 1])
def test_a_tank_that_is_off_balance_is_no_slow_lag_with_a_trend(rng, order):
    inflow = 40.2 + np.repeat([0, 1, -0.5, 0], 500)
    level = 50 + lfilter([0, 0.1], [1, -1], inflow - 40) + 0.1 * rng.standard_normal(2000)
    model = sf.fit(level, inflow, order=order)
    assert abs(np.diff(model.simulate(np.full(50, 40.0))[:, 0])).max() < 0.002


def test_the_gain_of_a_bump_is_no_surer_than_a_coarse_sensor_allows(rng):
    u = np.repeat([0.0, 1.0], [40, 260])
    y = (20 + Path(10.35, 5, [(20,)]).run(u) + 0.02 * rng.standard_normal(300)).round()
    path = sf.fit(y, u, structure=sf.Process(lags=1)).path()
    assert abs(path.gain - 10.35) < 2 * path.gain_std < 1.5
