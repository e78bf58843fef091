import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import statefit as sf


def test_rows_stay_as_given_and_dt_is_the_median_step():
    data = sf.Data([1, 2, 3, 4], times=[0, 0.1, 0.3, 0.4])
    assert (len(data), data.dt, data.times.tolist()) == (4, 0.1, [0, 0.1, 0.3, 0.4])
    assert data.stamped() is data and data[1:].times.tolist() == [0.1, 0.3, 0.4]
    plain = sf.Data([1, 2, 3], dt=2)
    assert plain.times is None and plain.stamped() is plain and plain.even() is plain


@pytest.mark.parametrize("zone", [None, "Europe/Oslo"])
def test_dates_count_from_the_first(zone):
    dates = pd.Series(pd.to_datetime(["2024-03-01 00:00", "2024-03-01 00:01", "2024-03-01 00:03"]).tz_localize(zone))
    assert sf.Data([1, 2, 3], times=dates).times.tolist() == [0, 60, 180]


def test_stamps_since_1970_give_a_round_step():
    assert sf.Data(np.zeros(50), times=1.7e9 + 0.01 * np.arange(50)).dt == 0.01


@pytest.mark.parametrize(
    ("times", "message"), [([0, 1], "3 rows"), ([0, 1, 1], "row 2 has 1 after 1"), ([0, np.nan, 2], "Row 1 has no")]
)
def test_bad_stamps_are_named(times, message):
    with pytest.raises(sf.DataError, match=message):
        sf.Data([1, 2, 3], times=times)


def test_experiments_join_with_their_own_clocks():
    joined = sf.Data.join([sf.Data([1, 2, 3], times=[5, 6, 8]), sf.Data([4, 5], dt=3)])
    assert joined.times.tolist() == [5, 6, 8, 0, 3] and joined.breaks == (3,)


def test_grids_that_were_interpolated_at_different_steps_join_by_their_stamps(rng):
    times = [rng.exponential(step, 50).cumsum() for step in (1, 2)]
    assert sf.Data.join([sf.Data(t, times=t).even() for t in times]).times.tolist() == np.concatenate(times).tolist()


def test_dropped_rows_become_missing_readings_on_the_grid():
    times = np.delete(np.arange(40.0), [7, 8, 20])
    even = sf.Data(times, times=times).even()
    assert even.times is None and not even.notes and even.stamped().times.tolist() == times.tolist()
    np.testing.assert_array_equal(even.y[:, 0], np.where(np.isin(np.arange(40), times), np.arange(40), np.nan))


@given(st.integers(0, 1000), st.integers(2, 300), st.floats(0.05, 1.5))
def test_the_grid_keeps_the_time_scale_and_the_stamped_rows_follow_it(seed, rows, spread):
    times = np.random.default_rng(seed).lognormal(0, spread, rows).cumsum()
    even = sf.Data(np.c_[times, -times], times=times, outputs=["a", "b"]).even()
    for span in even.spans:
        line = even.y[span, 0] - even.dt * np.arange(span.stop - span.start)
        assert np.nanmax(line) - np.nanmin(line) < 6 * even.dt
    first, second = even.ordered_as(["b", "a"], []).split(0.5)
    rejoined = sf.Data.join([first, second]).stamped()
    assert rejoined.times.tolist() == times.tolist() == (-rejoined.y[:, 0]).tolist()
    assert np.isnan(even.without([(0, "a")]).stamped().y[0, 0]) and even.replace(y=2 * even.y).stamped().times is None


def test_a_model_without_continuous_time_gets_the_grid(rng):
    u = rng.standard_normal(600)
    y = sf.Model(0.8, 1, 1).simulate(u)[:, 0] + rng.normal(0, 0.05, 600)
    kept = np.delete(np.arange(600), [50, 200, 201, 420])
    data = sf.Data(y[kept], u[kept], times=0.5 * kept)
    model = sf.fit(data, order=1)
    assert model.dt == 0.5 and model.poles[0] == pytest.approx(0.8, abs=0.01)
    assert len(model.smooth(data).mean) == 600


@pytest.mark.filterwarnings("ignore:The stamps are unevenly")
@pytest.mark.parametrize("steps", [[0.1, 0.1, 0.1, 4], [0.01, 0.01, 0.01, 4], [0.05] * 9 + [5]])
@pytest.mark.parametrize("from_frame", [False, True])
def test_bursts_of_stamps_give_a_sample_each_and_the_right_dead_time(rng, steps, from_frame):
    times, levels = np.cumsum(np.resize(steps, 600)), np.append(0.0, rng.integers(-5, 6, 19))
    since = np.maximum(times[:, None] - times[::30] - 3.3, 0)
    y, u = 2 * (1 - np.exp(-since / 12)) @ np.diff(levels, prepend=0) + rng.normal(0, 0.05, 600), levels.repeat(30)
    data = sf.Data(y, u, times=times)
    if from_frame:
        data = sf.Data.from_frame(pd.DataFrame({"time": times, "y": y, "u": u}), outputs="y", inputs="u")
    even = data.even()
    assert even.dt == pytest.approx(sum(steps), rel=0.01) and not even.breaks and not np.isnan(even.u).any()
    path = sf.fit(data, structure=sf.Process()).path()
    assert (path.gain, path.dead_time) == (pytest.approx(2, rel=0.01), pytest.approx(3.3, abs=0.15))


def test_working_hours_are_no_bursts(rng):
    hours = np.flatnonzero(np.arange(24 * 30) % 24 < 8)
    even = sf.Data(np.sin(2 * np.pi * hours / 24), rng.random(len(hours)), times=3600.0 * hours).even()
    assert even.dt == 3600 and np.isnan(even.u[8:24]).all()
