"""The engine's columns, filters and derivatives, against closed forms and dense algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plants import steps
from scipy.linalg import toeplitz
from scipy.signal import lfilter

from benchmarks import plant_tests
from statefit.engine.constraints import Constraints
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import Arma, Prefilter
from statefit.engine.projection import Projection
from statefit.engine.record import Inputs, OutputRecord
from statefit.engine.screening import onsets, screen
from statefit.engine.terms.jump import Jump
from statefit.engine.terms.level import Level
from statefit.engine.terms.path import PathTerm
from statefit.engine.terms.tone import Tone


def projection(y, u, edges=None, times=None):
    inputs = Inputs(np.atleast_2d(u), np.array(edges or [0, len(y)]), times)
    return Projection(OutputRecord(y, inputs), Constraints((0,)))


@given(st.lists(st.floats(-2, 8), min_size=1, max_size=3, unique_by=round), st.floats(0, 20), st.booleans())
def test_a_path_s_response_is_the_closed_form(logs, dead, stamped):
    lags, u = np.exp(np.round(logs)), np.append(0, steps(np.random.default_rng(0), 300, 10))
    record = projection(u, u, times=np.arange(301.0) if stamped else None).record
    truth = plant_tests.Path(1, dead, [(lag,) for lag in lags]).run(u)
    np.testing.assert_allclose(PathTerm.of(0, dead, lags).respond(record, u)[0], truth, atol=1e-9)


@given(st.lists(st.floats(-1.5, 1.5), min_size=6, max_size=6), st.integers(1, 3))
def test_the_noise_filter_is_the_dense_likelihood(numbers, order):
    noise, rng = Arma(tuple(numbers[:order]), tuple(numbers[3 : 3 + order])), np.random.default_rng(0)
    (ar, ma), read, v = noise.polynomials(), rng.random(60) > 0.2, rng.standard_normal(60)
    # The noise began 64 rows before the record.
    M = np.tril(toeplitz(lfilter(np.append(1, ma), np.append(1, ar), np.arange(124) == 0)))[64:][read]
    whitener = noise.whitener(read, np.array([0, 60]))
    assert whitener.log_det == pytest.approx(np.linalg.slogdet(M @ M.T)[1], abs=1e-6)
    errors = whitener.apply((v * read)[None])[0]
    assert errors @ errors == pytest.approx(v[read] @ np.linalg.solve(M @ M.T, v[read]), rel=1e-5)


def test_the_weights_are_those_of_least_squares_with_a_level_for_each_experiment(rng):
    y, u, t = rng.standard_normal(200), steps(rng, 200, 10), np.arange(200)
    y[rng.random(200) < 0.1] = np.nan
    terms = [Level(own=True), Tone(0.03), Jump(150.0)]
    fit = projection(y, u, [0, 80, 200]).errors(Hypothesis(terms))
    X = np.column_stack([t < 80, t >= 80, np.cos(0.06 * np.pi * t), np.sin(0.06 * np.pi * t), t < 150])
    weights = np.linalg.lstsq(X[y == y], y[y == y])[0]
    found = [*fit.weights_of(terms[0], 0), *np.concatenate([fit.weights_of(term) for term in terms])]
    np.testing.assert_allclose(found, weights, atol=1e-10)


def test_refinement_finds_the_numbers_of_a_path_and_a_tone(rng):
    u, t = np.append(0, steps(rng, 600, 20)), np.arange(601)
    y = plant_tests.Path(2, 3.4, [(25,), (6,)]).run(u) + 0.3 * np.sin(t / 9) + 1e-4 * rng.standard_normal(601)
    start = Hypothesis([Level(), PathTerm.of(0, 2.0, [35, 4]), Tone(1.01 / (18 * np.pi))])
    _, path, tone = projection(y, u).estimate(start, 30).hypothesis.terms
    assert [path.dead, *path.lags, tone.frequency] == pytest.approx([3.4, 25, 6, 1 / (18 * np.pi)], rel=1e-3)


def test_a_score_test_promises_what_adding_the_term_gains(rng):
    y, u, t = rng.standard_normal(400), steps(rng, 400, 10), np.arange(400)
    fitter = projection(y + 0.8 * (t >= 170), u)
    plain = fitter.errors(Hypothesis([Level(), PathTerm.of(0, 1.0, [8])]))
    gains = [400 * (1 - fitter.errors(plain.hypothesis.adding(Jump(row))).variance / plain.variance) for row in t[5:-5]]
    assert screen(plain, [1.0 * (t < 170)[None]])[0] == pytest.approx(gains[165], rel=1e-6)
    row, gain = onsets(plain).best(np.ones(400), (t >= 5) & (t < 395))
    assert (row, gain) == (5 + np.argmax(gains), pytest.approx(max(gains), rel=0.01))


def test_a_prefilter_flattens_the_spectrum_of_its_output(rng):
    y = lfilter([1], [1, -1.9, 0.92], rng.standard_normal(20_000))
    np.testing.assert_allclose(Prefilter.flattening(y).polynomials()[0], [-1.9, 0.92, 0], atol=0.01)
