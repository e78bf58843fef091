"""Outputs that have many inputs, each of which is a small part."""

import numpy as np
import pytest

import statefit as sf
from benchmarks.plant_tests import Path
from benchmarks.process import draw, error, steps
from statefit.engine.record import Inputs, OutputRecord
from statefit.engine.residuals import pattern_in
from statefit.engine.starts.separating import separated


def record_of(y, u):
    return OutputRecord(y, Inputs(u.T, np.array([0, len(y)])))


def test_the_test_of_residuals_keeps_its_size_beside_many_smooth_inputs(rng):
    _, y, u = draw(0, 1, 3000, 6)
    record = record_of(y[:, 0], u)
    found = [pattern_in(rng.standard_normal(3000), record.read, record, False) for _ in range(20)]
    assert np.mean([one.statistic / one.freedom for one in found]) == pytest.approx(1, abs=0.1)


def test_each_input_s_part_is_told_from_the_others():
    paths, y, u = draw(1, 2, 3000, 6)
    for path, own, part in zip(paths[0], u.T, separated(record_of(y[:, 0], u), range(6)), strict=True):
        assert (part - path.run(own)).std() < 0.2 * y[:, 0].std()


@pytest.mark.parametrize(("seed", "lags"), [(1, 2), (4, 1)])
def test_six_inputs_with_dead_times_get_their_true_paths_and_no_notes(seed, lags):
    paths, y, u = draw(seed, lags, 3000, 6)
    model = sf.fit(y[:, :1], u)
    assert error(model.step(500), steps(paths[:1], 500)) < 0.02 and not model.info.notes


@pytest.mark.parametrize("seed", [16, 25])
def test_a_column_that_answers_earlier_inputs_at_first_is_still_found_true(seed):
    """Its inputs step at the first row, so the output moves after one dead time with no move in the record."""
    rng, rows, gains = np.random.default_rng(seed), 4320, np.array([4.05, 1.77, 5.88, 1.2, 1.44])
    paths = [
        Path(*own)
        for own in zip(gains, [27, 28, 27, 27, 27], [[(50,)], [(60,)], [(50,)], [(45,)], [(40,)]], strict=True)
    ]

    def wander(memory, size):
        return size * Path(np.sqrt(2 * memory), 0, [(memory,)]).run(rng.standard_normal(rows))

    signs = (-1) ** np.arange(120)
    moves = [(signs * rng.uniform(0.06, 0.1, 120)).repeat(rng.integers(40, 260, 120))[:rows] for _ in range(3)]
    u = np.array([*moves, wander(120, 0.1), wander(200, 0.1)])
    y = sum(path.run(own) for path, own in zip(paths, u, strict=True)) + wander(150, 0.08) + rng.normal(0, 0.02, rows)
    model = sf.fit(y, u.T, structure=sf.Process())
    assert model.info.focus == "prediction" and model.gain[0] == pytest.approx(gains, rel=0.25)
