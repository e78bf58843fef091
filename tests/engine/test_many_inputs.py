"""Outputs that have many inputs, each of which is a small part."""

import numpy as np
import pytest

import statefit as sf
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
