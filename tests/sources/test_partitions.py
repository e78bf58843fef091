import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import statefit as sf
from statefit.sources.partitions import Partitions, is_distributed


@pytest.fixture(autouse=True, scope="module")
def in_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def log(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"time": 2.0 * np.arange(rows), **{name: rng.random(rows) for name in ("a", "b", "u")}})


def passed_over(parts, overlap=3):
    """The record as a pass over all blocks sees it: the rows of y, and where experiments start."""
    seen = parts.reduce(lambda data, seen: [(data, seen)], list.__add__, overlap)
    breaks, y = [], []
    for data, lead in seen:
        breaks += [len(y) + row - lead for row in (0, *data.breaks) if row >= lead and (y or row)]
        y += list(data.y[lead:, 0])
    return np.array(y), tuple(breaks)


@settings(max_examples=8, deadline=None)
@given(st.integers(0, 99), st.integers(1, 6), st.booleans())
def test_dropped_rows_and_pauses_count_as_in_memory_wherever_the_partitions_end(seed, count, indexed):
    frame = log(1200, seed)
    frame.loc[600:, "time"] += 5000
    lost = np.random.default_rng(seed + 1).random(1200) < 0.1
    frame = frame[~np.concatenate([lost[:600], lost[:600]])].reset_index(drop=True)
    if indexed:
        frame = frame.set_index(pd.to_datetime(frame.pop("time"), unit="s"))
    whole = sf.Data.from_frame(frame, outputs="a", inputs="u")
    parts = Partitions.of(dd.from_pandas(frame, npartitions=count), None, "a", "u")
    y, breaks = passed_over(parts)
    np.testing.assert_array_equal(y, whole.y[:, 0])
    assert breaks == whole.breaks and len(breaks) == 1
    pilot = parts.pilot(500)[0]
    assert pilot.dt == 2 and [note.code for note in pilot.notes].count("dropped-rows") == 1


def test_a_small_frame_is_read_whole_even_newest_first():
    frame = log(900)
    found, whole = Partitions.of(dd.from_pandas(frame[::-1], npartitions=3, sort=False), None, "a", "u").pilot(1000)
    assert whole and (found.y[:, 0] == frame.a).all()


@pytest.mark.parametrize("clean", [lambda frame: frame.fillna(0), lambda frame: frame.astype("float32")])
def test_a_cleaned_frame_keeps_its_channels_side_by_side(tmp_path, clean):
    frame = log(800)
    dd.from_pandas(frame, npartitions=8).to_parquet(tmp_path, write_index=False)
    cleaned = clean(dd.read_parquet(tmp_path))
    for given_as in (cleaned, None, ["a", "b"], "u"), (cleaned[["a", "b"]], cleaned["u"], None, None):
        found, _ = Partitions.of(*given_as).pilot(1000)
        np.testing.assert_allclose(np.hstack([found.y, found.u]), frame[["a", "b", "u"]], rtol=1e-6)


def test_files_are_not_spliced_when_few_of_their_columns_are_wanted(tmp_path):
    for number in range(6):
        log(100, number).drop(columns="time").to_parquet(tmp_path / f"{number}.parquet")
    assert passed_over(Partitions.of(tmp_path, None, "a", None))[1] == (100, 200, 300, 400, 500)
    assert not is_distributed(tmp_path / "0.parquet")


def test_partitions_that_a_filter_emptied_are_passed_over():
    frame = dd.from_pandas(log(1000), npartitions=5)
    y, breaks = passed_over(Partitions.of(frame[frame.time >= 900], None, "a", "u"))
    assert (len(y), breaks) == (550, ())


def test_files_at_different_rates_are_refused(tmp_path):
    log(200).to_parquet(tmp_path / "0.parquet")
    log(200).assign(time=np.arange(200.0)).to_parquet(tmp_path / "1.parquet")
    with pytest.raises(sf.DataError, match="partition 1 are 1 s apart"):
        passed_over(Partitions.of(tmp_path, None, "a", "u"))


def test_a_fit_takes_its_sample_time_from_the_stamps():
    frame = log(600).assign(a=lambda frame: frame.u.shift(1, fill_value=0) + 0.1 * frame.b)
    assert sf.fit(dd.from_pandas(frame, npartitions=2), outputs="a", inputs="u", order=1).dt == 2


def tables():
    """Tables that need more of the reader than their columns, each with its output and input."""
    frame, k = log(1200), np.arange(1200)
    tagged = frame.melt("time", ["a", "u"], var_name="tag")
    yield tagged, "a", "u"
    yield tagged.sort_values("time", kind="stable"), "a", "u"
    yield pd.DataFrame({"time_u": 1.0 * k, "u": frame.u, "time_a": 0.5 * k, "a": frame.a}), "a", "u"
    yield frame.assign(quality=np.where(k % 97 == 5, "Bad", "Good")), "a", "u"
    yield frame.assign(time=2.0 * (k % 1100), total_time=2.0 * k), "a", "u"
    yield frame.drop(columns="time").set_axis(pd.RangeIndex(0, 6000, 5, name="time")), "a", "u"


@pytest.mark.parametrize(("frame", "output", "input"), list(tables()))
def test_frames_and_files_read_as_the_table_does_in_memory(tmp_path, frame, output, input):
    whole = sf.Data.from_frame(frame, outputs=output, inputs=input)
    frame.to_parquet(tmp_path / "log.parquet")
    for source in dd.from_pandas(frame, npartitions=3, sort=False), [tmp_path / "log.parquet"], tmp_path:
        parts = Partitions.of(source, None, output, input)
        found = parts.pilot(5000)[0]
        assert (found.dt, found.breaks) == (whole.dt, ())
        np.testing.assert_array_equal(np.hstack([found.y, found.u]), np.hstack([whole.y, whole.u]))
        if parts.blocks:
            np.testing.assert_equal(passed_over(parts), (whole.y[:, 0], ()))


def test_a_tag_that_starts_in_a_later_partition_is_not_mixed_in():
    frame = log(1500).melt("time", ["a", "b"], var_name="sensor").assign(u=1.0)
    with pytest.raises(sf.DataError, match="sensor"):
        passed_over(Partitions.of(dd.from_pandas(frame, npartitions=2), None, "value", "u"))
