import numpy as np
import pandas as pd
import pytest

import statefit as sf


def test_slices_carry_breaks_and_sample_time():
    data = sf.Data(np.arange(20.0), np.ones(20), dt=0.5, breaks=[6, 13])
    assert data[4:15].breaks == (2, 9)
    assert (data[::4].dt, data[::4].breaks) == (2.0, (2, 4))
    assert [len(part) for part in data.split(0.7)] == [14, 6]


def test_experiments_join_by_channel_name():
    first = sf.Data([[1, 2]] * 3, outputs=["a", "b"])
    joined = sf.Data.join([first, sf.Data([[2, 1]] * 2, outputs=["b", "a"])])
    assert joined.breaks == (3,) and joined.y.tolist() == [[1, 2]] * 5


def test_experiments_in_different_units_are_pointed_out():
    (note,) = sf.Data.join([sf.Data([1, 2], units={"y1": unit}) for unit in ("m", "cm", "")]).notes
    assert note.misleading and "cm and m" in note.message


def test_masked_cells_and_none_are_missing_and_frames_give_names():
    assert np.isnan(sf.Data(np.ma.masked_equal([1, -9, 3], -9)).y[1, 0])
    assert np.isnan(sf.Data([1, None, 3]).y[1, 0])
    assert sf.Data(pd.DataFrame({"level": [1.0, 2.0]})).outputs == ("level",)


def test_readings_can_be_left_out():
    data = sf.Data([1, 2, 3], [4, 5, 6]).without([(0, "y1"), (2, "u1")])
    assert np.argwhere(np.isnan(np.hstack([data.y, data.u]))).tolist() == [[0, 0], [2, 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros(9), np.zeros(10)), "9 rows and u has 10"),
        ((np.zeros((2, 50)), np.zeros(50)), "transpose"),
        (([1, np.inf],), "infinite in row 1"),
        (([1, "high"],), "not a number"),
        (([[1, 2], [3]],), "differ in length"),
        ((np.zeros((2, 2, 2)),), "shape"),
    ],
)
def test_bad_signals_are_named(arguments, message):
    with pytest.raises(sf.DataError, match=message):
        sf.Data(*arguments)
