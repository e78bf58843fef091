import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal import lfilter

import statefit as sf
from statefit.data.record import Record
from statefit.likelihood.modal_errors import cost_per_row
from statefit.likelihood.sample_errors import SampleObjective
from statefit.numerics.linalg import log_det
from statefit.starts.plant import Estimate, Plant
from statefit.starts.scales import far_back
from statefit.summary.bank import Bank


def ringing(rng, cycles, rows, outputs, damping=0.01, noise=0.1):
    poles = np.exp(2 * np.pi * np.array(cycles) * (-damping + 1j))
    parts = np.array([lfilter([1], np.poly([p, p.conj()]).real, rng.standard_normal(rows)) for p in poles]).T
    y = parts / parts.std(axis=0) @ rng.uniform(0.5, 1.5, (len(poles), outputs))
    return y + noise * y.std() * rng.standard_normal(y.shape)


@settings(max_examples=10, deadline=None, derandomize=True)
@given(st.floats(-0.9, 0.99), st.floats(0.1, 0.99), st.floats(0.01, 3))
def test_a_bank_has_its_poles_and_is_orthonormal(real, radius, angle):
    poles = np.array([real, 0, radius * np.exp(1j * angle), radius * np.exp(-1j * angle)])
    bank = Bank.of(poles)
    assert_allclose(bank.recursion @ bank.recursion.T, np.eye(4), atol=1e-10)
    assert_allclose(np.poly(bank.recursion[:, :-1]), np.poly(poles).real, atol=1e-10)
    assert_allclose(bank.missed(poles), 0, atol=1e-12)


def test_a_bank_with_its_poles_at_zero_is_a_window(rng):
    z = rng.standard_normal((700, 2))
    rows = [np.r_[1, z[t - 4 : t + 1][[3, 2, 1, 0, 4]].ravel()] for t in (*range(4, 300), *range(304, 700))]
    gram = sum(Bank.of(np.zeros(4)).grams(Record(z, 0, np.array([0, 300, 700])), 5))
    assert_allclose(abs(gram), abs(np.triu(np.transpose(rows) @ rows)), atol=1e-9)


@pytest.mark.parametrize("blocks", [1, 7])
@pytest.mark.parametrize("poles", [[0, 0, 0, 0], [0, 0, 0.9, 0.99], [0.9j, -0.9j, 0, 0.5]])
def test_sums_by_the_recursion_are_the_plain_ones(rng, poles, blocks):
    record, bank = (
        Record(5 + rng.standard_normal((30_000, 3)), 1, np.array([0, 3, 900, 30_000])),
        Bank.of(np.array(poles)),
    )
    assert_allclose(list(bank.quick_grams(record, blocks)), list(bank.grams(record, blocks)), rtol=1e-8, atol=1e-6)


@pytest.mark.parametrize(("channels", "through"), [(5, 0.0), (1, 30.0)])
def test_a_quick_plant_gets_no_slow_filters(rng, channels, through):
    u, e = rng.standard_normal((2, 30_000, channels))
    record = Record(np.hstack([u, lfilter([through, 1], [1, -0.5], u, axis=0) + e]), channels, np.array([0, len(u)]))
    assert far_back(record, True, 12) is None


def test_the_quick_likelihood_is_the_filters(rng):
    model = sf.systems.random_well_behaved(5, 1, 2, seed=1)
    plant = Plant.of(Estimate(model.A, model.B, model.C, model.D))
    record = Record(rng.standard_normal((90, 3)), 1, np.array([0, 20, 40, 90]))
    objective = SampleObjective(record)
    assert cost_per_row(record, plant) == pytest.approx(
        log_det(objective.reweighed(objective.errors(plant)).plant.root), abs=1e-4
    )


def test_modes_from_a_thousandth_of_the_rate_to_nyquist(rng):
    cycles = [0.001, 0.0016, 0.08, 0.43]
    y = ringing(rng, cycles, 120_000, 2)
    for modes in sf.fit(y).modes(), sf.stabilisation(y, orders=24).modes:
        assert [mode.frequency for mode in modes] == pytest.approx(cycles, rel=0.015)
        assert all(abs(mode.damping - 0.01) < 3.5 * mode.damping_std < 0.025 for mode in modes)


def test_the_damping_intervals_of_a_stabilisation_diagram_hold_the_truth():
    scores = []
    for rng in map(np.random.default_rng, range(15)):
        modes = sf.stabilisation(ringing(rng, [0.05, 0.12], 4000, 1, damping=0.02), orders=12).modes
        scores += [(mode.damping - 0.02) / mode.damping_std for mode in modes]
    assert len(scores) == 30 and 0.6 < np.sqrt(np.mean(np.square(scores))) < 1.3


def test_the_same_under_a_measured_force(rng):
    cycles, u = np.array([0.0012, 0.0018, 0.08]), rng.standard_normal(40_000)
    poles = np.exp(2 * np.pi * cycles * (-0.02 + 1j))
    pushes = u + 0.5 * rng.standard_normal((3, len(u)))
    parts = np.array([lfilter([0, 1], np.poly([p, p.conj()]).real, v) for p, v in zip(poles, pushes, strict=True)]).T
    y = parts / parts.std(axis=0) @ [[1, 1], [1, -1], [1, 0.5]] + 0.1 * rng.standard_normal((len(u), 2))
    assert [mode.frequency for mode in sf.fit(y, u).modes()] == pytest.approx(cycles, rel=0.02)
