import re

import numpy as np
import pytest
from processes import column, wander_and_tone
from uncertain import by_differences, random_model, uncertain

import statefit as sf
from statefit.data.info import Info, Lazy, Note, Score


def test_print_explains_each_kind_of_pole():
    s = 2 * np.pi * 2 * (-0.05 + 1j * np.sqrt(1 - 0.05**2))
    poles = [1, np.exp(-0.1 / 3), np.exp(0.1 * s), np.exp(0.1 * s.conjugate()), 2 ** (1 / 50), -0.5, 0]
    A = np.eye(7, k=-1)
    A[0] = -np.poly(poles).real[1:]
    text = str(sf.Model(A, np.eye(7, 1), np.ones(7), dt=0.1, delay=4, inputs="valve", units={"valve": "%"}))
    for part in ["order 7", "integrator", "time constant 3 s", "2 Hz, damping 0.05", "doubles in 5 s"]:
        assert part in text
    for part in ["changes sign", "one sample of delay", "valve: 4 samples (0.4 s)", "valve [%]"]:
        assert part in text


def test_gain_and_ramp():
    assert "u1 -> y1  4" in str(sf.Model(0.5, 2, 1))
    assert "integrates: 6 per s" in str(sf.Model(1, 3, 1, dt=0.5))
    assert "integrates twice: 1 per s^2" in str(sf.Model([[1, 0.1], [0, 1]], [0.005, 0.1], [1, 0], dt=0.1))


def test_fit_is_labelled_and_notes_are_shown(rng):
    for horizon, label in [(None, "simulation"), (10, "10-step prediction")]:
        info = Info("auto", (Note("feedback", "Mind it."),), 500, scoring=Lazy.of(Score((91.23, 80), horizon)))
        text = repr(uncertain(random_model(rng, info=info), rng))
        assert f"y1 91.2%, y2 80.0% ({label}" in text and "feedback: Mind it." in text and " ± " in text


def test_a_large_model_prints_briefly(rng):
    info = Info("auto", samples=9, scoring=Lazy.of(Score(tuple(np.linspace(50, 90, 200)), None)))
    lines = str(random_model(rng, 50, 200, 10, info=info)).splitlines()
    assert len(lines) < 20 and max(map(len, lines)) < 110 and "median 70.0%" in lines[-1]


def test_odd_models_print(rng):
    for sizes in [(0, 1, 1), (3, 2, 0), (3, 1, 1, complex)]:
        assert f"order {sizes[0]}" in str(random_model(rng, *sizes))


def test_names_stay_text_in_a_notebook(rng):
    model = random_model(rng, outputs=["<i>a", "b&c"])
    assert "&lt;i&gt;a, b&amp;c" in model._repr_html_() and "<i>" not in model.modes()._repr_html_()


def test_print_gives_errors_zeros_and_a_direct_effect(rng):
    model = uncertain(sf.Model(0.9, 1, 1, -2, dt=2.0, K=0), rng)
    value, std = map(float, re.search(r"time constant (\S+) ± (\S+) s", text := str(model)).groups())
    assert value == pytest.approx(-2 / np.log(0.9), abs=0.1)
    assert std == pytest.approx(by_differences(model, lambda m: -2 / np.log(m.poles.real)).item(), rel=0.05)
    assert "1.4 (inverse response)" in text and re.search(r"direct \(D\) +u1 -> y1 +-2.000\d* ± 0.00", text)
    assert "direct" not in str(sf.Model(0.9, 1, 1)) and "zeros" not in str(sf.Model(0.9, 1, 1))
    assert re.search(
        r"[56]\.\d+ ± \S+ s in the nearest path", str(uncertain(sf.Model(0.9, 1, 1, dt=2.0, delay=3), rng))
    )


def test_a_process_model_prints_its_paths_and_disturbances(rng):
    text = str(column(rng, disturbance=wander_and_tone(2, period=43_200), innovation_covariance=1))
    for part in [
        "dead time       14.30 ± ",
        "no effect: u2 -> y1",
        "y1: a level that wanders; a cycle of 24 h; coloured",
    ]:
        assert part in text


@pytest.mark.parametrize(
    ("dt", "period"), [(30.4375 * 86400, "365 days"), (365.25 * 86400, "12 years"), (100, "20 min")]
)
def test_a_slow_cycle_is_printed_as_a_period(dt, period):
    model = sf.Model([[2 * np.cos(np.pi / 6), -1], [1, 0]], None, [1, 0], dt=dt)
    assert f"period {period}" in str(model) and period in str(model.modes())


@pytest.mark.parametrize(("dt", "words"), [(5, ["900 s, 120 s", "30 s"]), (60, ["15 min, 2 min", "0.5 min"])])
def test_one_model_does_not_mix_seconds_and_minutes(dt, words):
    model = sf.process_model([[sf.Transfer([2], [1, 1020, 108_000], False, 30)]], dt=dt)
    assert all(part in str(shown) for part in words for shown in (model, model.path()))
