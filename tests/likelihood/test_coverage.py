"""A small seeded version of benchmarks/coverage.py."""

import pytest

from benchmarks.coverage import KINDS, covered


@pytest.mark.parametrize("kind", KINDS)
def test_95_percent_intervals_cover_the_truth(kind):
    assert 0.90 < covered(kind, records=25, samples=3000)["impulse response"] < 0.99
