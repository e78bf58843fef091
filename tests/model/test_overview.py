import numpy as np
from uncertain import random_model, uncertain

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
