import json

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from processes import ROOM, doubted, first_order, lagged, random_lags

import statefit as sf
from statefit.cli import main

PATH = lagged(2, [12], 3.5)
HEATER = sf.process_model([[PATH]], u0=40, y0=20, innovation_covariance=0.01)
COLUMN = first_order(
    [[0.878, -0.864], [1.082, -1.096]], np.full((2, 2), 8), np.full((2, 2), 0.4), innovation_covariance=1e-4
)


def bound(u, count, wander=0.0):
    """The Cramér-Rao bound on HEATER's step response, by differences of simulations and dense algebra."""
    nudged = [sf.process_model([[PATH.moved(PATH.parameters + 1e-6 * unit)]], u0=40, y0=20) for unit in np.eye(3)]
    effects = np.hstack([*((each.simulate(u) - HEATER.simulate(u)) / 1e-6 for each in nudged), np.ones((len(u), 1))])
    effects = np.linalg.solve(np.eye(len(u)) + wander * np.tri(len(u), k=-1), effects)
    steps = np.column_stack([(each.step(count) - HEATER.step(count)).ravel() / 1e-6 for each in nudged])
    return np.sqrt(0.01 * (steps @ np.linalg.inv(effects.T @ effects)[:3, :3] * steps).sum(axis=1))


@pytest.mark.parametrize("wander", [0, 0.1])
def test_the_errors_to_expect_are_the_cramer_rao_bound(wander):
    model = HEATER.replace(disturbance=sf.Disturbance(1, 1, wander)) if wander else HEATER
    test = sf.plan(model, 200, limits=(35, 45))
    assert_allclose(test.step_std(200)[5:, 0, 0], bound(test.u, 200, wander)[5:], rtol=1e-3)
    assert test.gain_std.item() == pytest.approx(bound(test.u, 200, wander)[-1], rel=1e-3)


def test_it_beats_random_binary_tests_of_any_clock(rng):
    def error(u):
        return np.linalg.norm(bound(u, 45))

    tests = [[40 + rng.choice([-5.0, 5.0], 240 // k).repeat(k) for _ in range(5)] for k in (4, 10, 20, 30)]
    assert error(sf.plan(HEATER, 240, limits=(35, 45)).u) < min(np.median([*map(error, each)]) for each in tests)


def test_a_weak_direction_gets_the_whole_range_of_the_inputs():
    u = sf.plan(COLUMN, 200, limits=(-1, 1), output_limits=(-0.1, 0.1)).u
    assert np.corrcoef(u.T)[0, 1] > 0.98 and u.std() > 0.8 and abs(COLUMN.simulate(u)).max() <= 0.1 + 1e-9


@given(st.integers(0, 10**6), st.integers(1, 2), st.integers(1, 2), st.booleans())
@settings(max_examples=8)
def test_both_limits_hold_during_and_after_the_test_in_any_units(seed, outputs, inputs, as_matrices):
    rng = np.random.default_rng(seed)
    parts, rows, columns = random_lags(rng, outputs, inputs).transfers, 10 ** rng.uniform(-4, 4, outputs), 1e3
    table = [
        [each.moved(each.parameters * [row / columns, 1, 1]) for each in line]
        for line, row in zip(parts, rows, strict=True)
    ]
    model = sf.process_model(table, innovation_covariance=1e-4 * rows**2)
    model = model.replace(A=model.parts.A) if as_matrices else model
    test = sf.plan(model, 120, limits=(-500, 1000), output_limits=(-0.1 * rows, 0.1 * rows), hold=3)
    y = model.simulate(np.pad(test.u, [(0, 60), (0, 0)])) / rows
    assert 0.099 < abs(y).max() < 0.10001 or test.u.min() == pytest.approx(-500, rel=0.01)
    assert test.u.min() >= -500 and test.u.max() <= 1000 and (test.u == test.u[::3].repeat(3, axis=0)).all()
    assert_allclose(test.y / rows, y[:120], atol=1e-9)


def test_a_rough_model_keeps_a_margin_and_its_record_counts(rng):
    rough = sf.process_model([[doubted(PATH, rng, 0.03)]], innovation_covariance=1.0)
    options = {"limits": (-5, 5), "output_limits": (-1, 1)}
    test, alone = sf.plan(rough, 200, **options), sf.plan(rough, 200, **options, alone=True)
    assert np.mean([abs(each.simulate(test.u)).max() <= 1 for each in rough.sample(30)]) > 0.7
    assert test.gain_std < min(rough.gain_std, alone.gain_std) and "std. error now" in str(test)


def test_an_integrator_is_balanced_and_a_start_beyond_a_limit_is_left_first():
    tank = sf.process_model([[lagged(0.05, [4], 2.5, integrates=True)]], ramp=0.1, y0=50, innovation_covariance=0.01)
    u = sf.plan(tank, 300, limits=(-6, 6), output_limits=(47, 53)).u
    assert 2.9 < abs(tank.simulate(u) - 50).max() < 3 + 1e-6 and u.mean() == pytest.approx(-2, abs=0.3)
    y = HEATER.simulate(sf.plan(HEATER, 300, limits=(30, 60), output_limits=(30, 40)).u)[40:]
    assert (y.min(), y.max()) == pytest.approx((30, 40), abs=0.3) and y.min() > 30 - 1e-6 and y.max() < 40 + 1e-6


def test_a_slow_plant_gets_a_long_test_in_blocks():
    slow = sf.process_model([[lagged(2, [300], 70.5)]], innovation_covariance=0.01)
    test, quick = sf.plan(slow, 6000, limits=(-5, 5)), sf.plan(HEATER, 240, limits=(35, 45))
    assert test.gain_std.item() == pytest.approx(quick.gain_std.item() / 5, rel=0.15)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (HEATER, {"limits": (0, np.inf)}, "a finite range"),
        (HEATER, {"output_limits": (100, 110)}, "No test keeps within"),
        (HEATER, {"hold": 50}, "too few"),
        (HEATER, {"noise": 0}, "positive"),
        (sf.Model(1.1, 1, 1), {}, "is unstable"),
        (sf.Model(0.5, None, 1), {}, "no inputs"),
        (sf.process_model([[PATH]]), {}, "has no noise"),
    ],
)
def test_what_cannot_be_planned_is_refused(model, options, message):
    with pytest.raises(ValueError, match=message):
        sf.plan(model, 100, **{"limits": (35, 45)} | options).step_std(5)


def test_the_command_writes_what_simulate_takes_and_moves_only_what_has_limits(tmp_path, monkeypatch):
    def run(line, status=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in line else result.output

    monkeypatch.chdir(tmp_path)
    ROOM.save("room.json")
    planned = run("plan room.json --rows 200 --limits power=0:3000 --output-limits :25 --out test.csv --json")
    assert set(planned["inputs"]["outside"]) == {10} and max(planned["outputs"]["y1"]) == pytest.approx(25, abs=0.2)
    assert_allclose(run("simulate room.json test.csv --json")["outputs"]["y1"], planned["outputs"]["y1"])
    assert planned["gain_std"][0][0] is None and planned["gain_std"][0][1] < 1e-4
    assert "Did you mean 'power'" in run("plan room.json --rows 200 --limits powr=0:1", 2)
    assert "should be LOW:HIGH" in run("plan room.json --rows 200 --limits 5", 2)
    assert "past what can be planned" in run("plan room.json --rows 1000000000 --limits 0:1", 2)
