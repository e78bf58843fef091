import base64
import io
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from processes import column, first_order, fractionator, lagged

import statefit as sf
from statefit.control.interaction import pairing, scaled_condition
from statefit.model.scores.review import review
from statefit.report.matrix import matrix


def static(gains):
    return first_order(gains, np.ones(np.shape(gains)), np.zeros(np.shape(gains)))


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_the_array_and_the_condition_number_are_free_of_the_units(seed, size):
    rng = np.random.default_rng(seed)
    gains = rng.normal(size=(size, size))
    scaled = static(gains * 10 ** rng.uniform(-9, 9, (size, 1)) * 10 ** rng.uniform(-9, 9, size))
    assert_allclose(scaled.rga(), gains * np.linalg.inv(gains).T, atol=1e-7)
    assert scaled_condition(scaled) == pytest.approx(scaled_condition(static(gains)), rel=0.05)


def test_integrators_frequencies_and_plants_that_are_not_square():
    level = [lagged(2, [5], integrates=True), lagged(1, [3], integrates=True)]
    assert_allclose(sf.process_model([level, [lagged(1, [9]), lagged(3, [2])]]).rga()[0], [1.2, -0.2])
    response, wide = fractionator().frequency_response(0.01)[0], fractionator().gain[:2]
    assert_allclose(fractionator().rga(0.01), response * np.linalg.inv(response).T)
    assert_allclose(static(wide).rga(), wide * np.linalg.pinv(wide).T)
    with pytest.raises(ValueError, match="no inverse"):
        static([[1, 2], [2, 4]]).rga()


def test_a_pairing_has_no_negative_entry():
    assert pairing(static([[1, 2], [3, 1]]).rga()) == [(0, 1), (1, 0)]
    assert pairing(np.array([[-1.0, 1, 1], [3, -1, -1], [3, -1, -1]])) == []


def test_step_coefficients_are_read_back_under_names_that_are_no_formula(tmp_path):
    model = column(outputs=["=T, °C", "b"])
    model.save_steps(tmp_path / "steps.csv", 30)
    table = pd.read_csv(tmp_path / "steps.csv", index_col="time (s)")
    assert table.columns[1] == "step of =T, °C from u2" and table.index[-1] == 58
    assert_allclose(table, model.step(30).reshape(30, 4), rtol=1e-9)


def test_the_sheet_has_every_pair_and_the_report_says_what_to_pair(rng):
    gains = rng.normal(size=(7, 6))
    drawn = sf.plot.step_matrix(static(gains), 20).axes[0]
    assert [float(label.get_text()) for label in drawn.texts] == pytest.approx(gains.ravel(), rel=0.006)
    model = first_order([[1, 2], [3, 1]], np.full((2, 2), 5), np.ones((2, 2)), outputs=["<i>", "b"])
    page = matrix(review(model, sf.systems.simulate(model, 200, sensor=0.1), None))
    assert "hold &lt;i&gt; by u2, b by u1" in page and "<td>-0.20</td>" in page and "condition number is 2.3" in page
    table = pd.read_csv(io.BytesIO(base64.b64decode(re.search(r'text/csv;base64,([^"]*)', page)[1])))
    assert_allclose(table.iloc[-1, 1:], [1, 2, 3, 1], rtol=0.01)
