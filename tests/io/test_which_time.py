"""Files that hold more than one thing that could give the sample time."""

import h5py
import numpy as np
import pandas as pd
import pytest
from logs import DUTY, ROWS, TEMP, at, check, codes, written
from nptdms import ChannelObject, TdmsWriter
from scipy.io import savemat

import statefit as sf
from statefit.io.read import read_chunks

pytestmark = pytest.mark.filterwarnings("error")
K = np.arange(40.0)
BOTH = {"outputs": "temp", "inputs": "duty"}


def warned(data):
    return any(note.misleading for note in data.notes)


def from_mat(folder, saved, output="y"):
    savemat(folder / "log.mat", saved)
    return sf.read(folder / "log.mat", outputs=output)


@pytest.mark.parametrize(
    ("saved", "output", "dt"),
    [
        ({"t1": 0.1 * K, "y1": TEMP, "t2": 0.5 * K, "y2": TEMP}, "y2", 0.5),
        ({"t": 0.1 * K, "y": TEMP, "t_val": 0.5 * K, "y_val": TEMP}, "y_val", 0.5),
        ({"time_u": 0.1 * K, "u": DUTY, "time_y": 0.5 * K, "y": TEMP}, "y", 0.5),
        ({"time2": 0.1 * K, "y2": TEMP, "time": 0.5 * K, "y": TEMP}, "y", 0.5),
        ({"t": 0.5 * K, "t_out": TEMP, "q_out": DUTY}, "q_out", 0.5),
        ({"T1": 20 + 0.05 * K, "y1": TEMP, "t": 2 * K}, "y1", 2),
        ({"T": 20 + 0.05 * K, "y": TEMP, "Ts": 2.0}, "y", 2),
        ({"t": 10 * K, "y": TEMP, "fs": 100.0}, "y", 0.01),
        ({"run": {"Name": "y", "Time": 2 * K, "Data": TEMP, "TimeInfo": {"Units": "minutes"}}}, "y", 120),
        ({"y": TEMP, "Ts": 2.0, "TimeUnit": "minutes"}, "y", 120),
        ({"y": TEMP, "t": 2 * K, "time_units": "hours"}, "y", 7200),
        ({"y": TEMP, "t": 2 * K, "t_unit": "ms"}, "y", 0.002),
        ({"y": TEMP, "settings": {"dt_ms": 5.0, "dtype": 8.0}}, "y", 0.005),
        ({"a": {"y": TEMP, "Ts": 2.0}, "b": {"y": TEMP}}, "b.y", None),
        ({"y": TEMP, "dt": 0.001, "Ts": 0.1}, "y", None),
    ],
)
def test_each_vector_gets_its_own_time_in_its_stated_unit(tmp_path, saved, output, dt):
    data = from_mat(tmp_path, saved, output)
    assert data.dt == dt and not warned(data)


@pytest.mark.parametrize(("saved", "dt"), [({"t1": 0.1 * K, "t2": 0.5 * K}, 0.1), ({"t": K, "fs": 50.0}, 0.02)])
def test_times_that_disagree_are_warned_of(tmp_path, saved, dt):
    data = from_mat(tmp_path, {"y": TEMP, **saved})
    assert data.dt == dt and warned(data)


@pytest.mark.parametrize(
    ("name", "value", "unit", "dt"),
    [
        ("dt", 10.0, "ms", 0.01),
        ("sample_rate", 10.0, "kHz", 1e-4),
        ("sample_rate", 10.0, "furlongs", None),
        ("sample_freq", 50, None, 0.02),
        ("sampleRateHz", 50.0, None, 0.02),
        ("Sampling Interval (us)", 50.0, None, 5e-5),
        ("fs", "2 kHz", None, 5e-4),
    ],
)
def test_hdf5_sample_times_under_many_names(tmp_path, name, value, unit, dt):
    with h5py.File(tmp_path / "log.h5", "w") as file:
        file["y"] = TEMP
        if unit:
            file.create_dataset(name, data=value).attrs["units"] = unit
        else:
            file["y"].attrs[name] = value
    assert sf.read(tmp_path / "log.h5", outputs="y").dt == dt


def test_hdf5_links_and_dimension_scales(tmp_path):
    with h5py.File(tmp_path / "log.nc", "w") as file:
        file["fast/time"], file["slow/time"], file["slow/level"], file["axis"] = 0.1 * K, 0.5 * K, TEMP, 3 * K
        file["hard/time"], file["hard/y"], file["view/level"] = file["slow/time"], TEMP, file["slow/level"]
        file["soft/time"], file["soft/y"], file["soft/loop"] = h5py.SoftLink("/slow/time"), TEMP, file["/"]
        file["soft/broken"], file["fast/scaled"] = h5py.SoftLink("/nowhere"), TEMP
        file["axis"].make_scale()
        file["axis"].attrs["units"] = "hours since 2024-01-01"
        file["fast/scaled"].dims[0].attach_scale(file["axis"])
    for name, dt in ("hard/y", 0.5), ("soft/y", 0.5), ("level", 0.5), ("scaled", 10800):
        assert sf.read(tmp_path / "log.nc", outputs=name).dt == dt
    assert codes(sf.read(tmp_path / "log.nc", outputs="view/level")) != []


def test_tdms_timing_that_was_never_set(tmp_path):
    never, start = np.datetime64("1904-01-01", "us"), np.datetime64("2024-03-14", "us")
    with TdmsWriter(tmp_path / "log.tdms") as file:
        file.write_segment([
            ChannelObject("timed", "Time", 0.02 * K),
            ChannelObject("timed", "level", TEMP, {"wf_increment": 1.0, "wf_start_time": start}),
            ChannelObject("bare", "flow", TEMP[:30], {"wf_increment": 1.0, "wf_start_time": never}),
            ChannelObject("run", "duty", DUTY, {"wf_increment": 0.01, "wf_start_time": never}),
            ChannelObject("run", "temp", TEMP, {"wf_increment": 0.01, "wf_start_time": start}),
        ])  # fmt: skip
    check(sf.read(tmp_path / "log.tdms", **BOTH), 0.01)
    assert [sf.read(tmp_path / "log.tdms", outputs=name).dt for name in ("level", "flow")] == [0.02, None]


def test_stamps_overrule_a_count_in_a_false_unit(tmp_path):
    """WinCC's Time_ms counts millionths of a day."""
    rows = (f"{at(k / 2)},{y},{u},{45365e6 + k / 2 / 0.0864:.4f}" for k, y, u in ROWS)
    check(sf.read(written(tmp_path, "TimeString,temp,duty,Time_ms", *rows), **BOTH), 0.5)


@pytest.mark.parametrize(
    "others",
    [{"T": 20 + K / 20, "t": 2 * K}, {"time": K / 30, "time (s)": 2 * K}, {"time_ms": 2e3 * K, "time_s": 2 * K}],
)
def test_the_surest_column_is_the_time(others):
    data = sf.Data.from_frame(pd.DataFrame({**others, "temp": TEMP, "duty": DUTY}), **BOTH)
    check(data, 2)
    assert not data.notes


def test_short_names_for_a_time_beside_each_signal():
    frame = pd.DataFrame({"t1": K, "duty": DUTY, "t2": K / 2, "temp": TEMP})
    check(sf.Data.from_frame(frame, **BOTH), 0.5, u=DUTY.repeat(2)[:40])


def test_microseconds_since_boot_that_look_like_a_date():
    frame = pd.DataFrame({"time": 950_000_000 + 500 * np.arange(40), "temp": TEMP})
    assert warned(sf.Data.from_frame(frame, outputs="temp"))


@pytest.mark.parametrize("form", ["clock", "seconds", "autumn"])
@pytest.mark.parametrize("restart", [100, 350])
def test_a_clock_that_runs_on_takes_over_from_one_that_starts_again(tmp_path, form, restart):
    def times(k):
        return {
            "clock": f"{at(60 * (k % restart), '%H:%M:%S', '2024-01-01')},{at(60 * k, '%H:%M:%S', '2024-01-01')}",
            "seconds": f"{60 * (k % restart)},{60 * k + 0.5}",
            "autumn": f"{at(60 * k - 3600 * (k >= restart))},{1_700_000_000 + 60 * k}",
        }[form]

    path = written(tmp_path, "Time,Total Time,y", *(f"{times(k)},{k}" for k in range(700)))
    data, chunks = sf.read(path, outputs="y"), list(read_chunks(path, outputs="y", rows=100))
    assert (data.y[:, 0].tolist(), data.dt, data.breaks) == (list(range(700)), 60, ())
    assert all(continues and not chunk.breaks for chunk, continues in chunks[1:])
    assert form == "autumn" or sf.read(path, outputs="y", time="Time").breaks


def test_temperatures_named_like_times_stay_readings():
    frame = pd.DataFrame({"T_in": 20 + K / 10, "t_out": 10 + K / 10, "T": TEMP, "quality": ["Bad"] + ["Good"] * 39})
    data = sf.Data.from_frame(frame, outputs="T")
    assert data.dt is None and np.isnan(data.y[0, 0])
