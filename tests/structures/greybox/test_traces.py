import numpy as np
import pytest
from scipy.signal import lfilter

import statefit as sf
from statefit.structures.greybox import family
from statefit.structures.traces import may_be_disturbed

ROWS = np.arange(6000)
TRACES = {
    "short step": 2.5 * (abs(ROWS - 3333) < 6),
    "level": 0.2 * (ROWS > 3700),
    "trend": 0.6 * (ROWS / 6000 - 0.5),
    "tone": 0.16 * np.sin(ROWS / 7.77),
}


def test_white_errors_seldom_show_a_trace(rng):
    errors = np.where(rng.random((100, 6000, 2)) < 0.05, np.nan, rng.standard_normal((100, 6000, 2)))
    assert sum(may_be_disturbed(each, 0.9) for each in errors) <= 3
    assert all(may_be_disturbed(each, 0.99) for each in errors)  # so slow a filter could hide one


@pytest.mark.parametrize("kind", TRACES)
def test_a_trace_below_the_noise_or_a_short_one_shows(kind, rng):
    assert may_be_disturbed(rng.standard_normal((6000, 2)) + np.outer(TRACES[kind], [0, 1]), 0.9)


def test_only_a_disturbed_long_record_is_searched(rng, monkeypatch):
    u = rng.choice([-1.0, 1.0], 240).repeat(25)
    y = lfilter([0, 0.1], [1, -0.9], u) + rng.normal(0, 0.05, 6000)
    lag = sf.GreyBox("y' = (k * u + c - y) / T", {"k": 2, "c": 0, "T": 20})
    jumped = sf.fit(sf.Data(y + 0.03 * (ROWS > 3700), u, outputs="y", inputs="u"), structure=lag)
    assert [each.size for each in jumped.info.disturbances] == pytest.approx([0.03], rel=0.2)
    monkeypatch.delattr(family, "with_events")
    assert sf.fit(sf.Data(y, u, outputs="y", inputs="u"), structure=lag).gain.item() == pytest.approx(1, abs=0.005)
