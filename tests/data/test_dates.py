"""Dates, and the choice of rows by a mask."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from logs import written
from numpy.testing import assert_array_equal

import statefit as sf

STAMPS = pd.date_range("2024-03-14 10:00", periods=40, freq="min")


@given(st.lists(st.booleans(), min_size=40, max_size=40).filter(any))
def test_where_makes_an_experiment_of_each_run(mask):
    data = sf.Data(np.arange(40.0), dt=60, breaks=[20], pauses={20: 600}, dates=STAMPS)
    part, rows = data.where(mask), np.flatnonzero(mask)
    starts = [k for k in range(1, len(rows)) if rows[k] - rows[k - 1] > 1 or rows[k] == 20]
    seconds = 60 * rows + 540 * (rows >= 20)
    assert part.breaks == tuple(starts) and part.pauses == {k: seconds[k] - seconds[k - 1] for k in starts}
    assert_array_equal(part.y[:, 0], rows)
    assert_array_equal(part.dates, STAMPS[rows])


@pytest.mark.parametrize(
    ("mask", "words"),
    [(np.ones(39, bool), "each of the 40 rows"), (np.ones(40), "True or False"), (np.zeros(40, bool), "no row")],
)
def test_a_bad_mask(mask, words):
    with pytest.raises(sf.DataError, match=words):
        sf.Data(np.arange(40.0)).where(mask)


@pytest.mark.parametrize(
    "cells",
    [
        STAMPS.strftime("%Y-%m-%d %H:%M"),
        STAMPS.strftime("%d.%m.%Y %H:%M:%S"),
        STAMPS.strftime("%m/%d/%Y %I:%M %p"),
        STAMPS.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
        STAMPS.strftime("%Y-%m-%d %H:%M:%S CET"),
        STAMPS.strftime("%Y%m%d%H%M%S"),
        (STAMPS - pd.Timestamp("1970-01-01")) // pd.Timedelta("1s"),
        (STAMPS - pd.Timestamp("1899-12-30")) / pd.Timedelta("1D"),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_a_file_s_dates_are_those_of_its_own_clock(tmp_path, cells):
    data = sf.read(written(tmp_path, "date,y", *(f"{cell},{k % 7}" for k, cell in enumerate(cells))), outputs="y")
    assert abs(data.dates - STAMPS.to_numpy()).max() <= np.timedelta64(2, "ms")


@pytest.mark.parametrize("cells", [STAMPS.strftime("%H:%M:%S"), STAMPS.strftime("%d/%m %H:%M:%S"), range(0, 400, 10)])
def test_times_with_no_full_date_give_none(tmp_path, cells):
    path = written(tmp_path, "time,y", *(f"{cell},{k % 7}" for k, cell in enumerate(cells)))
    assert sf.read(path, outputs="y").dates is None


def test_dates_follow_the_rows():
    frame = pd.DataFrame({"y": np.arange(40.0)}, STAMPS.tz_localize("Asia/Tokyo"))
    for data in sf.Data(frame), sf.Data.from_frame(frame.iloc[np.arange(40) != 7], outputs="y"):
        assert_array_equal(sf.Data.join([data[:10], data[30:]]).dates, STAMPS[np.r_[:10, 30:40]])
