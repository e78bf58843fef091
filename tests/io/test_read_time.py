"""The time axis: finding it, its spellings, and putting rows on its grid."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import statefit as sf
from statefit.io.read import read_chunks

pytestmark = pytest.mark.filterwarnings("error")


def timed(times, name="time", **options):
    """A log whose output is its row number."""
    return sf.Data.from_frame(pd.DataFrame({name: times, "y": np.arange(len(times))}), outputs="y", **options)


def codes(data):
    return [note.code for note in data.notes]


@pytest.mark.parametrize(
    ("name", "unit"),
    [("t", 1), ("Time (min)", 60), ("time_ms", 1e-3), ("elapsedMicros", 1e-6), ("Zeit [h]", 3600), ("t/ms", 1e-3)],
)
def test_units_of_time(name, unit):
    assert timed(np.arange(50) * 2, name).dt == pytest.approx(2 * unit)


@pytest.mark.parametrize(
    ("start", "step"), [(1.7e9, 60), (1.7e12, 6e4), (17 * 10**17, 6 * 10**10), (45352.25, 1 / 1440)]
)
def test_epochs_and_serial_dates(start, step):
    assert timed(start + step * np.arange(50), "timestamp").dt == 60


def test_a_rising_temperature_is_not_the_time():
    assert timed(80 - 60 * np.exp(-np.arange(200) / 30), "T").dt is None
    assert timed(np.arange(200.0), "T (degC)").dt is None
    assert timed(np.arange(200.0), "h").dt is None
    assert timed(np.arange(200) % 24, "hour").dt is None


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%dT%H:%M:%SZ", "%Y/%m/%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%d.%m.%y %H:%M"),
        *("%d-%b-%y %H:%M:%S", "%b %d, %Y %H:%M", "%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S,%f", "%H:%M:%S"),
        *("%I:%M %p", "%y-%m-%d %H:%M:%S", "%Y-%m-%d %H:%M:%S CET", "%Y-%m-%d_%H:%M:%S"),
        *("%Y%m%d%H%M", "%H%M%S"),
    ],
)
def test_spellings_of_stamps(spelling):
    data = timed(pd.date_range("2024-03-01 20:00", periods=200, freq="7min").strftime(spelling))
    assert (len(data), data.dt, data.notes) == (200, 420, ())


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M:%S.%f", "%H:%M:%S.%f", "%M:%S.%f", "%d/%m/%Y %H:%M:%S:%f"])
def test_fractions_of_a_second(spelling):
    data = timed(pd.date_range("2024-03-01 20:00", periods=900, freq="125ms").strftime(spelling))
    assert (len(data), data.dt, data.notes) == (900, 0.125, ())


def test_durations_and_offsets():
    assert timed(pd.timedelta_range(0, periods=99, freq="45min").astype(str)).dt == 2700
    local = pd.date_range("2024-10-26", periods=99, freq="h", tz="Europe/Paris")
    for stamps in (local, local.astype(str)):
        assert (timed(stamps).dt, timed(stamps).notes) == (3600, ())


@pytest.mark.parametrize("time", [None, "Date", "Time"])
def test_date_and_clock_in_two_columns(time):
    stamps = pd.date_range("2024-03-01", periods=60, freq="18h")
    frame = pd.DataFrame({"Date": stamps.strftime("%d/%m/%Y"), "Time": stamps.strftime("%H:%M"), "y": range(60)})
    data = sf.Data.from_frame(frame, outputs="y", time=time)
    assert (len(data), data.dt) == (60, 18 * 3600)


def test_dates_that_spacing_cannot_settle(tmp_path):
    rows = [f"0{day}/02/2024 10:{minute:02},{minute}" for day in (1, 2) for minute in range(30)]
    (tmp_path / "log.csv").write_text("\n".join(["time,y", *rows]))
    with pytest.raises(sf.DataError, match=r"line 32.*'02/02/2024 10:00'.*--dates"):
        sf.read(tmp_path / "log.csv", outputs="y")
    assert sf.read(tmp_path / "log.csv", outputs="y", dates="dmy").breaks == (30,)


@pytest.mark.parametrize("jitter", [0.01, 0.1, 0.3, 0.4])
def test_jitter_leaves_rows_alone(rng, jitter):
    data = timed(0.1 * (np.arange(3000) + rng.uniform(-jitter, jitter, 3000)))
    assert_array_equal(data.y[:, 0], np.arange(3000))
    assert data.dt == pytest.approx(0.1, rel=1e-4)


@pytest.mark.parametrize("step", [1 / 60, 0.1, 0.4, 0.8, 1.5, 3.3])
def test_rounded_stamps_leave_rows_alone(step):
    data = timed(np.floor(17.3 + np.arange(3000) * step))
    assert_array_equal(data.y[:, 0], np.arange(3000))
    assert data.dt == pytest.approx(step, rel=2e-3)


def test_dates_with_no_hours():
    hours = pd.date_range("2024-03-01 17:00", periods=130, freq="h")
    assert timed(hours.strftime("%Y-%m-%d"), "date").dt == 3600
    assert timed(hours[:20].strftime("%Y-%m-%d"), "date").dt is None


def test_a_late_stamp_is_not_a_dropped_row():
    times = np.arange(100.0)
    times[[20, 60, 61]] += [0.9, 1.7, 0.8]
    assert_array_equal(timed(times).y[:, 0], np.arange(100))


@pytest.mark.parametrize("lost", [[500], [1], [998], range(300, 340), range(5, 1000, 10), 0.05, 0.3, 0.6])
@pytest.mark.parametrize("jitter", [0, 0.05])
def test_dropped_rows_become_missing(rng, lost, jitter):
    lost = 1 + np.flatnonzero(rng.random(998) < lost) if isinstance(lost, float) else list(lost)
    kept = np.delete(np.arange(1000), lost)
    data = timed(2 * (kept + rng.uniform(-jitter, jitter, len(kept))))
    assert_array_equal(np.flatnonzero(~np.isnan(data.y)), kept)
    assert (data.dt, codes(data)) == (pytest.approx(2, rel=1e-4), ["dropped-rows"])


def test_breaks():
    assert timed(np.r_[0:50, 5000:5050]).breaks == (50,)
    assert timed(np.r_[0:50, 0:40, 0:30]).breaks == (50, 90)
    assert timed(np.r_[0:50, 0:50] + np.repeat([0, 0.5], 50)).breaks == (50,)


def test_newest_first_shuffled_and_doubled_rows(rng):
    frame = pd.DataFrame({"time": np.arange(200) / 4, "y": rng.normal(size=200)})
    for rows in (np.arange(200)[::-1], rng.permutation(200), np.r_[0:120, 100:200], np.r_[0:50, 49:200]):
        data = sf.Data.from_frame(frame.iloc[rows], outputs="y")
        assert_array_equal(data.y[:, 0], frame.y)
        assert (data.dt, len(data.notes)) == (0.25, 1)


@pytest.mark.parametrize("kind", ["random", "two rates", "burst"])
@pytest.mark.parametrize("dt", [None, 0.5])
def test_uneven_stamps_are_put_on_a_grid(rng, kind, dt):
    steps = {
        "random": rng.uniform(0.4, 1.6, 600),
        "two rates": np.repeat([1, 0.8], 300),
        "burst": np.repeat([1, 0.2, 1], [300, 50, 250]),
    }[kind]
    times = np.append(0, steps.cumsum())
    frame = pd.DataFrame({"time": times, "y": np.sin(times / 20), "u": 1.0 * (times > 100)})
    data = sf.Data.from_frame(frame, outputs="y", inputs="u", dt=dt)
    assert_allclose(data.y[:, 0], np.sin(np.arange(len(data)) * data.dt / 20), atol=2e-3)
    assert data.u.sum() * data.dt == pytest.approx(len(data) * data.dt - times[times > 100][0])
    assert codes(data) == ["uneven-time"]


def test_a_given_dt_wins_but_a_conflict_is_told():
    data = timed(np.arange(50), "time (s)", dt=0.1)
    assert (data.dt, codes(data)) == (0.1, ["sample-time"])
    assert timed(np.arange(50), dt=0.1).notes == ()


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
@pytest.mark.parametrize("dated", [False, True])
def test_chunks_add_up_to_the_whole(tmp_path, rng, suffix, dated):
    slots = np.r_[np.flatnonzero(rng.random(6000) > 0.2), 9000:11000]
    stamps = (pd.Timestamp("2024-03-01") + pd.to_timedelta(slots * 20, "s")).strftime("%d/%m/%Y %H:%M:%S")
    frame = pd.DataFrame({"time": stamps if dated else slots * 20, "y": rng.normal(size=len(slots)), "u": slots})
    frame["y"] = frame.y.astype(str).mask(slots % 50 == 7, "Bad Input")
    path = tmp_path / f"log{suffix}"
    (frame.to_csv if suffix == ".csv" else frame.to_parquet)(path, index=False)
    whole = sf.read(path, outputs="y", inputs="u")
    chunks = list(read_chunks(path, outputs="y", inputs="u", rows=int(np.searchsorted(slots, 9000)) // 8))
    assert len(chunks) > 6 and {data.dt for data, _ in chunks} == {20}
    assert_array_equal(np.concatenate([data.y for data, _ in chunks]), whole.y)
    starts = np.cumsum([0, *(len(data) for data, _ in chunks)])
    breaks = [s + b for s, (data, on) in zip(starts, chunks, strict=False) for b in (*[0] * (not on), *data.breaks)]
    assert breaks == [0, *whole.breaks] and len(breaks) == 2


def logged(tmp_path, head, rows):
    path = tmp_path / "log.csv"
    path.write_text("\n".join([head, *(f"{row},{i}" for i, row in enumerate(rows))]))
    return path


@pytest.mark.parametrize(
    ("title", "spelling", "step"),
    [
        ("time", "%M:%S.0", 10),  # how Excel saves a stamp that has fractions of a second
        ("Time (mm:ss)", "%M:%S", 10),
        ("Time (hh:mm:ss)", "%H:%M:%S", 10),
        ("time", "%I:%M:%S", 120),
        ("time", "%I:%M", 120),
        ("time", "%d.%m.%Y %H.%M.%S", 10),
        ("time", "%Y-%m-%d_%H-%M-%S", 10),
        ("time", "%Y-%m-%d %H.%M", 60),
    ],
)
def test_clocks_that_start_again_or_have_no_colons(tmp_path, title, spelling, step):
    stamps = pd.date_range("2024-03-25 11:55", periods=900, freq=f"{step}s").strftime(spelling)
    path = logged(tmp_path, f"{title},y", stamps)
    chunks = [chunk for chunk, _ in read_chunks(path, outputs="y", rows=100)]
    for parts in [sf.read(path, outputs="y")], chunks:
        assert_array_equal(np.concatenate([part.y[:, 0] for part in parts]), np.arange(900))
        assert (parts[-1].dt, codes(parts[-1])) == (step, [])


@pytest.mark.parametrize(("head", "between"), [("Date,Time,y", ","), ("Time,y", " ")])
def test_a_day_may_end_at_24(tmp_path, head, between):
    stamps = [f"2024-01-{day:02}{between}{hour:02}:00" for day in (1, 2, 3) for hour in range(1, 25)]
    data = sf.read(logged(tmp_path, head, stamps), outputs="y")
    assert_array_equal(data.y[:, 0], np.arange(72))
    assert (data.dt, codes(data)) == (3600, [])


def test_an_unknown_unit_of_time_is_a_warning():
    (note,) = timed(np.arange(50), "Time (10ms)").notes
    assert note.code == "time-unit" and note.misleading and "'10ms'" in note.message
    assert not timed(np.arange(50), "Time (10ms)", dt=0.01).notes
    assert not timed(1.7e9 + np.arange(50), "Time (UTC)").notes


@pytest.mark.parametrize("stamp", [str, lambda s: pd.Timestamp("2024-01-01") + pd.Timedelta(seconds=s)])
def test_signals_with_time_columns_of_their_own(tmp_path, stamp):
    path = logged(tmp_path, "time,u,time,y", [f"{stamp(i)},{i % 3},{stamp(2 * i)}" for i in range(50)])
    assert [sf.read(path, outputs=name).dt for name in "uy"] == [1, 2]
    joined = sf.read(path, outputs="y", inputs="u")
    assert_allclose(joined.u[:25, 0], (np.arange(50) % 3).reshape(25, 2).mean(axis=1))
    assert joined.dt == 2 and np.isnan(joined.u[28:]).all()
    assert sf.read(path, outputs="y", inputs="u", time=2).dt == 2
    path = logged(tmp_path, "time,u,time,y", [f"{stamp(i)},{i % 3},{stamp(i)}" for i in range(50)])
    assert sf.read(path, outputs="y", inputs="u").dt == 1


def test_signs_may_stand_apart(tmp_path):
    path = logged(tmp_path, "x,y", ["+ 1.5", "- 2.5"] * 5)
    assert_array_equal(sf.read(path, outputs="x").y[:2, 0], [1.5, -2.5])


def test_dates_before_1970_are_no_clock():
    assert timed(pd.date_range("1950-01-01", periods=50)).dt == 86400


@pytest.mark.parametrize("minutes", [15, 60])
@pytest.mark.parametrize(
    "spelling", ["%Y-%m-%dT%H:%M", "%d.%m.%Y %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d-%b-%y %I:%M:%S%p"]
)
@pytest.mark.parametrize("padded", [True, False])
def test_every_hour_of_a_slow_log(minutes, spelling, padded, monkeypatch):
    monkeypatch.setattr("statefit.io.timing.stamps._ROWS", 70)
    stamps = pd.date_range("2023-12-30 07:00", periods=300, freq=f"{minutes}min").strftime(spelling)
    data = timed(stamps if padded else stamps.str.replace(" 0", " "))
    assert (data.dt, len(data), codes(data)) == (60 * minutes, 300, [])
