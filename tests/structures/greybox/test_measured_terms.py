"""Equations with functions of measured channels, against SciPy's solution of the same equations."""

import json
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy.integrate import odeint

import statefit as sf
from statefit.cli import main
from statefit.model.physical.equations import Equations
from statefit.model.physical.formulas import FUNCTIONS
from statefit.model.physical.measured import evaluated, program

TANK = "h' = (q^2 - k * sqrt(h)) / A"
MIXER = sf.GreyBox("T' = (flow * (inlet - T) - loss * (T - 20)) / V", {"loss": 1, "V": 3})


def solved(rate, u, times, first):
    """The state at each time, under inputs that are held for 40 rows."""
    x = [first]
    for row in range(0, len(times) - 1, 40):
        x += odeint(lambda x, _, u: rate(x[0], u), x[-1], times[row : row + 41], args=(u[row],))[1:, 0].tolist()
    return np.array(x)


def values(model):
    return [each.value for each in model.parameters.values()]


@cache
def tank(uneven=False):
    rng = np.random.default_rng(0)
    q, times = rng.uniform(0.5, 1.5, 15).repeat(40), rng.uniform(1 - uneven / 2, 1 + uneven / 2, 600).cumsum()
    h = solved(lambda h, q: (q * q - 0.8 * math.sqrt(h)) / 8, q, times, 1.0)
    data = sf.Data(h + rng.normal(0, 0.01, 600), q, times=times, outputs="h", inputs="q")
    return data, h, sf.fit(data, structure=sf.GreyBox(TANK, {"k": 2, "A": 3}))


def mixer(rng):
    u = np.c_[rng.uniform(0.2, 1, 16), rng.uniform(40, 80, 16)].repeat(40, axis=0)
    T = solved(lambda T, u: (u[0] * (u[1] - T) - 0.2 * (T - 20)) / 10, u, np.arange(640.0), 50.0)
    return sf.Data(T + rng.normal(0, 0.1, 640), u, dt=1, outputs="T", inputs=["flow", "inlet"]), T


EXPRESSIONS = st.recursive(
    st.sampled_from(["u", "w", "y", "a", "2"]),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(["+", "-", "*", "/", "**"]), inner).map(lambda each: "({}{}{})".format(*each)),
        st.tuples(st.sampled_from(list(FUNCTIONS)), inner).map(lambda pair: "{}({})".format(*pair)),
    ),
    max_leaves=6,
)


@given(EXPRESSIONS)
def test_terms_times_their_constants_are_pythons_own_arithmetic(expression):
    try:
        expected = eval(expression, vars(math) | {"sign": np.sign, "u": 0.3, "w": -0.6, "y": 1.7, "a": 0.7})
    except (ArithmeticError, ValueError, TypeError):
        expected = 1j
    assume(np.isrealobj(expected) and abs(expected) < 1e6)
    equations, a = Equations.of(f"x' = {expression}\ny = 2 * x + 0 * a", ["a"], ["u", "w"], ["y"]), np.array([0.7])
    terms = evaluated(program(equations.terms, a), np.array([[0.3, -0.6, 1.7]]))[0][0] if equations.terms else []
    assert equations.matrix(a)[0, :, 0] @ [0.85, 0.3, -0.6, *terms, 1] == pytest.approx(expected, abs=1e-9)


def test_an_output_is_its_reading_only_inside_a_term():
    text = "v' = -speed - drag + u / (2 * w)\ndrag = speed * abs(speed) + abs(speed) * speed\nspeed = 3 * v"
    equations = Equations.of(text, [], ["u", "w"], ["speed"])
    assert equations.inputs == ("u", "w", "speed * abs(speed)", "u / w") and equations.fed_back == [2]
    assert equations.matrix(np.empty(0))[0, :, 0].tolist() == [-3, 0, 0, -2, 0.5, 0]
    with pytest.raises(ValueError, match="reading of the same moment"):
        Equations.of("x' = -x\nflow = sqrt(x)", [], [], ["x", "flow"])


@pytest.mark.parametrize("uneven", [False, True])
def test_a_tank_gives_its_constants_and_runs_free(uneven, tmp_path):
    data, h, fitted = tank(uneven)
    fitted.save(tmp_path / "tank.json")
    model = sf.load(tmp_path / "tank.json")
    assert values(model) == pytest.approx([0.8, 8], rel=0.004) and model.inputs == ("q", "q^2", "sqrt(h)")
    assert model.simulate(data.replace(y=0 * data.y), x0=[1])[:, 0] == pytest.approx(h, abs=0.01)
    assert model.smooth(data).output[:, 0] == pytest.approx(h, abs=0.02)
    assert sf.compare(model, data).output[:, 0] == pytest.approx(h, abs=0.015)


def test_no_prediction_uses_a_reading_that_it_should_not_have():
    data, h, model = tank()
    changed = data.replace(y=data.y + (np.arange(600)[:, None] >= 300))
    for horizon in 1, 20:
        own, other = (model.predict(each, horizon)[:, 0] for each in (data, changed))
        assert np.flatnonzero(abs(own - other) > 1e-9)[0] == 300 + horizon and own == pytest.approx(h, abs=0.03)
    assert model.forecast(data[:300], data.u[300:]).output[:, 0] == pytest.approx(h[300:], abs=0.015)
    assert model.simulate(data.u, x0=[1])[:, 0] == pytest.approx(h, abs=0.01)


def test_gaps_spikes_and_a_burst_stay_out_of_the_terms(rng):
    data, T = mixer(rng)
    y = np.where(rng.random((640, 1)) < 0.1, np.nan, data.y)
    y[[100, 115], 0], y[400:415] = T[[100, 115]] + [3000, -30], data.y[400:415] + 20
    model = sf.fit(data.replace(y=y), structure=MIXER)
    assert values(model) == pytest.approx([0.2, 10], rel=0.005)
    assert {100, 115, *range(400, 415)} == {row for row, _ in model.info.outliers}
    assert model.smooth(data.replace(y=y)[:390], reject=5).output[:, 0] == pytest.approx(T[:390], abs=0.3)


def test_an_input_has_its_own_dead_time_inside_a_product(rng):
    data, T = mixer(rng)
    early = data.replace(u=np.c_[data.u[:, 0], np.roll(data.u[:, 1], -6)])[:-6]
    model = sf.fit(early, structure=MIXER)
    assert model.delay.tolist() == [0, 6, 0, 0] and values(model) == pytest.approx([0.2, 10], rel=0.005)
    assert sf.compare(model, early).output[6:, 0] == pytest.approx(T[6:-6], abs=0.15)


def test_noise_at_rest_does_not_pass_for_friction(rng):
    volts, speed = np.repeat([6, 0, 0, -4, 0, 0, 3, -7, 0, 0], 150), np.zeros(1500)
    for k in range(1499):
        speed[k + 1] = speed[k] + (volts[k] - 0.6 * np.sign(speed[k]) - 0.12 * speed[k]) / 0.12 * -np.expm1(-0.02)
        speed[k + 1] *= volts[k] != 0 or speed[k] * speed[k + 1] > 0  # friction stops it, and does not turn it round
    data = sf.Data(speed + rng.normal(0, 0.1, 1500), volts, dt=0.005, outputs="speed", inputs="volts")
    box = sf.GreyBox("v' = (volts - ks * sign(speed) - kv * v) / ka\nspeed = v", {"ks": 1, "kv": 0.2, "ka": 0.1})
    assert values(sf.fit(data, structure=box)) == pytest.approx([0.6, 0.12, 0.03], rel=0.04)


def test_values_outside_a_domain_are_told_or_refused():
    data = tank()[0]
    for text, message in (
        (TANK.replace("q^2", "sqrt(q)^4"), "0 is used"),
        (TANK.replace("q^2", "exp(2 * log(q))"), "miss"),
    ):
        model = sf.fit(
            data.replace(u=np.where(np.arange(600)[:, None] == 599, -1, data.u)),
            structure=sf.GreyBox(text, {"k": 2, "A": 3}),
        )
        (note,) = (note for note in model.info.notes if note.code == "domain")
        assert "row 599" in note.message and message in note.message
        assert values(model) == pytest.approx([0.8, 8], rel=0.004)
    with pytest.raises(sf.DataError, match=r"sqrt\(h\) has no value in 600 rows"):
        sf.fit(data.replace(y=-data.y), structure=sf.GreyBox(TANK, {"k": 2, "A": 3}))


def test_the_commands_need_only_the_logged_columns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data, h, _ = tank()
    pd.DataFrame({"time": data.times, "q": data.u[:, 0], "level": data.y[:, 0]}).to_csv("log.csv", index=False)
    (tmp_path / "tank.txt").write_text("h' = (q^2 - k * sqrt(level)) / A\nlevel = h")

    def run(line):
        return json.loads(CliRunner().invoke(main, [*line.split(), "--json"], catch_exceptions=False).stdout)

    found = run("fit log.csv --equations tank.txt --start k=2,A=3 --hold-out 0 --out tank.json")
    assert found["parameters"]["k"]["value"] == pytest.approx(0.8, rel=0.004)
    assert run("simulate tank.json log.csv")["outputs"]["level"][200:] == pytest.approx(h[200:], abs=0.015)
    assert "level" in str(run("compare tank.json log.csv"))
