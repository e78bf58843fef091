"""Headers, stamps and lines as loggers, oscilloscopes and boards write them."""

import numpy as np
import pandas as pd
import pytest
from logs import DUTY, ROWS, TEMP, at, check, codes, written
from numpy.testing import assert_allclose, assert_array_equal

import statefit as sf
from statefit.io.read import read_chunks

pytestmark = pytest.mark.filterwarnings("error")
BOTH = {"outputs": "temp", "inputs": "duty"}


def stamped(tmp_path, stamps, title="time", **options):
    return sf.read(
        written(tmp_path, f"{title},temp,duty", *(f"{stamps[k]},{y},{u}" for k, y, u in ROWS)), **BOTH, **options
    )


@pytest.mark.parametrize("units", ['"","",""', '"Deg C","%","arb"', '"kelvins","clicks","arb"'])
def test_names_above_units_and_processing(tmp_path, units):
    path = written(
        tmp_path,
        '"TOA5","4021","CR300","4021","CR300.Std.10","CPU:shed.CR300","1877","TenMinutes"',
        '"TIMESTAMP","RECORD","Temp","Duty","Spare"',
        f'"TS","RN",{units}',
        '"","","Avg","Smp","Smp"',
        *(f'"{at(600 * k)}",{k + 5},{y},{u},"NAN"' for k, y, u in ROWS),
    )
    check(sf.read(path, **BOTH), 600)
    assert sf.read(path, outputs=2).outputs == ("Temp",)
    if "Deg" in units:
        check(sf.read(path, outputs="Temp (Deg C)", inputs="Duty [%]"), 600)


CAPTIONS = [("Name", "duty", "temp"), ("Data-Type", "INT16", "REAL64"), ("SampleTime[ms]", 4, 2), ("Port", 851, 851)]
CAPTIONS += [("SymbolName", "MAIN.nDuty", "MAIN.fTemp"), ("Offset", 0, 0), ("Unit", "(None)", "K (None)")]


@pytest.mark.parametrize("names", [("temp", "duty"), ("MAIN.fTemp", "MAIN.nDuty"), ("3", "1")])
def test_captioned_rows_over_signals_of_two_rates(tmp_path, names):
    slow = [f"{4 * k}\t{u:.0f}" for k, u in enumerate(DUTY[::2])] + ["\t"] * 20
    head = [f"{key}\t{left}\t{key}\t{right}" for key, left, right in CAPTIONS]
    rows = (f"{slow[k]}\t{2 * k}\t{y}".replace(".", ",") for k, y, _ in ROWS)
    data = sf.read(written(tmp_path, "Name\tScope", "", *head, "", *rows, "EOF"), outputs=names[0], inputs=names[1])
    check(data, 0.002)
    assert list(data.units.values()) == ["K"]


def test_captions_that_state_no_unit_of_time(tmp_path):
    data = sf.read(written(tmp_path, "Name,duty,Name,temp", *(f"{k},{u},{k},{y}" for k, y, u in ROWS)), **BOTH)
    assert [(note.code, note.misleading) for note in data.notes] == [("time-unit", True)]


@pytest.mark.parametrize("name", ["Air", "Temp, °C (S/N: 1, LBL: Air)", 2])
def test_units_behind_commas_and_rows_of_events(tmp_path, name):
    rows = [f"{k},{at(300 * k, '%m/%d/%y %I:%M:%S %p')},{y},5,{u}," for k, y, u in ROWS]
    rows[9:9] = [f"9,{at(300 * 8 + late, '%m/%d/%y %I:%M:%S %p')},,,,Logged" for late in (100, 170)]
    head = (
        '"#","Date Time, GMT+01:00","Temp, °C (S/N: 1, LBL: Air)","Temp, °C (S/N: 2)","RH, % (S/N: 1)","End (S/N: 1)"'
    )
    data = sf.read(written(tmp_path, '"Plot Title: Shed"', head, *rows), outputs=name, inputs="RH")
    check(data, 300)
    assert data.units["RH"] == "%"


SETTINGS = ['"Record Length",40,"Points"', '"Sample Interval",0.5,s', '"Trigger Point",20,"Samples"', '"Source",CH1,']


@pytest.mark.parametrize(
    "lines",
    [
        [f"{left},{k / 2},{u},{y}" for left, (k, y, u) in zip(SETTINGS + ['"",,'] * 36, ROWS, strict=True)],
        [f"{left},{k / 2},{u},{y}" for left, (k, y, u) in zip(SETTINGS * 5 + [",,"] * 20, ROWS, strict=True)],
        [
            "time,duty,temp,,Kp,2.5",
            *(f"{k / 2},{u},{y}" + [",,Ki,0.1", ",,Mode,auto", ",,,"][min(k, 2)] for k, y, u in ROWS),
        ],
        ["time,duty,temp", *(f"{k / 2},{u},{y}" + [",,Ki,0.1", ",Kd,0", ""][min(k, 2)] for k, y, u in ROWS)],
    ],
)
def test_settings_beside_the_samples_cost_no_rows(tmp_path, lines):
    named = lines[0].startswith("time")
    check(sf.read(written(tmp_path, *lines), **(BOTH if named else {"outputs": 5, "inputs": 4})), 0.5)


@pytest.mark.parametrize(
    ("start", "step", "dt", "misleading"),
    [
        (83_214_507, 4000, 0.004, True),
        (1_583_214_507, 20_000, 0.02, True),
        (64 * 10**9, 20_000_000, 0.02, True),
        (2064 * 10**9, 20_000_000, 0.02, True),
        (1003, 1000, 1, True),
        (1003, 100, 100, True),
        (30_003, 20, 20, True),
        (1_551_693_600 * 10**9, 20_000_000, 0.02, False),
        (1_551_693_600 * 10**6, 4000, 0.004, False),
        (1_551_693_607, 3600, 3600, False),
        (133_548_840 * 10**9, 10**5, 0.01, False),
        (900, 1800, 1800, True),
        (0, 1800, 1800, False),
    ],
)
def test_counts_with_no_unit(tmp_path, start, step, dt, misleading):
    data = stamped(tmp_path, start + step * np.arange(40))
    check(data, dt)
    assert any(note.misleading and note.code == "time-unit" for note in data.notes) == misleading
    assert not stamped(tmp_path, start + step * np.arange(40), dt=0.3).notes


@pytest.mark.parametrize("day", ["2024-03-31", "2024-10-27"])
@pytest.mark.parametrize(
    ("zone", "form"),
    [
        ("Europe/Berlin", "%Y-%m-%d %H:%M:%S %Z"),
        ("Europe/London", "%d/%m/%Y %H:%M %Z"),
        ("Europe/Dublin", "%a %b %d %H:%M:%S %Z %Y"),
        ("Europe/Berlin", "%a %b %d %Y %H:%M:%S GMT%z (Central European Time)"),
        ("Europe/Athens", "%Y-%m-%d %H:%M:%S %z %Z"),
        ("Europe/Berlin", "%Y-%m-%dT%H:%M:%S%z[Europe/Berlin]"),
        ("Europe/Berlin", "%Y-%m-%d %H:%M:%S Europe/Berlin"),
        ("Europe/Berlin", "%d.%m.%Y %H:%M (%Z)"),
        ("Europe/Helsinki", "%d-%b-%y %I:%M:%S %p %Z"),
    ],
)
def test_zones_through_the_clock_change(tmp_path, zone, form, day):
    data = stamped(tmp_path, pd.date_range(day, periods=40, freq="15min", tz=zone).strftime(form))
    check(data, 900)
    assert not data.notes


@pytest.mark.parametrize(("title", "form"), [("time,tz", "%Y-%m-%d %H:%M,%Z"), ("date,time", "%Y-%m-%d,%H:%M:%S %Z")])
def test_zones_in_other_columns(tmp_path, title, form):
    for zone, day in ("America/Chicago", "2024-11-03"), ("Europe/Berlin", "2024-10-27"):
        check(stamped(tmp_path, pd.date_range(day, periods=40, freq="15min", tz=zone).strftime(form), title), 900)


@pytest.mark.parametrize("start", ["2023-02-27", "2024-02-27", "2023-12-30", "2023-03-01"])
@pytest.mark.parametrize("form", ["%m/%d  %H:%M:%S", "%d.%m. %H:%M", "%b %d %H:%M:%S"])
def test_dates_with_no_year(tmp_path, form, start):
    check(stamped(tmp_path, pd.date_range(start, periods=40, freq="3h").strftime(form)), 3 * 3600)


def test_days_with_no_year_that_end_at_24(tmp_path):
    stamps = [f" {day}  {hour:02}:00:00" for day in ("02/28", "03/01") for hour in range(1, 25)]
    check(stamped(tmp_path, stamps, "Date/Time"), 3600)


@pytest.mark.parametrize(
    ("form", "cut", "start"),
    [
        ("%H%M%S%f", 3, "10:59:55"),
        ("%H%M%S%f", 3, "09:59:55"),
        ("%H%M%S.%f", 4, "23:59:55"),
        ("%H%M%S%f", 4, "14:10:55"),
        ("%Y/%m/%d/%H:%M:%S.%f", 4, "10:00"),
    ],
)
def test_packed_clocks(tmp_path, form, cut, start):
    data = stamped(tmp_path, [at(k / 4, form, f"2024-03-14 {start}")[:-cut] for k in range(40)])
    check(data, 0.25)
    assert not data.notes


@pytest.mark.parametrize("year", [1970, 2023, 2036])
@pytest.mark.parametrize("dt", [2, 0.1])
@pytest.mark.parametrize("row", [0, 1, 17, 38, 39])
def test_one_stamp_far_off_spoils_nothing_else(tmp_path, year, dt, row):
    data = stamped(tmp_path, [at(dt * k, start=f"{year if k == row else 2024}-03-14 10:00") for k in range(40)])
    assert_array_equal(data.y[:, 0], TEMP)
    assert data.dt == pytest.approx(dt, rel=0.06)
    assert data.breaks == {(0, True): (1,), (39, False): (39,)}.get((row, year < 2024), ())


def test_shuffled_seconds_stay_seconds(tmp_path, rng):
    rows = (f"{600 * k},{TEMP[k]},{DUTY[k]}" for k in rng.permutation(40))
    check(sf.read(written(tmp_path, "time,temp,duty", *rows), **BOTH), 600)


@pytest.mark.parametrize("title", [["Tank 4,,", ",,"], ["# Source: shed,,"]])
def test_a_title_over_columns_with_no_names(tmp_path, title):
    check(sf.read(written(tmp_path, *title, *(f"{k / 2},{y},{u}" for k, y, u in ROWS)), outputs=1, inputs=2), 0.5)


def test_a_row_out_of_turn_is_sorted_and_a_wrong_stamp_is_not(tmp_path):
    order = np.r_[0:10, 11:30, 10, 30:40]
    check(sf.read(written(tmp_path, "time,temp,duty", *(f"{k},{TEMP[k]},{DUTY[k]}" for k in order)), **BOTH), 1)
    data = stamped(tmp_path, np.where(np.arange(40) == 30, 10, np.arange(40)))
    check(data, 1)
    assert codes(data) == ["stray-stamp"]


def test_rows_that_share_a_stamp_both_stay_only_if_an_input_differs(tmp_path, rng):
    rows = [f"{k},{y},{u}" for k, y, u in ROWS]
    check(sf.read(written(tmp_path, "time,temp,duty", "0,19,0", *rows), **BOTH), 1, np.r_[19, TEMP], np.r_[0, DUTY])
    check(sf.read(written(tmp_path, "time,temp,duty", "0,19,40", *rows), **BOTH), 1)
    uneven = np.r_[0, 0, rng.uniform(0.3, 1.7, 99).cumsum()]
    frame = pd.DataFrame({"time": uneven, "temp": uneven, "duty": 50.0 * (np.arange(101) > 0)})
    assert_allclose(sf.Data.from_frame(frame, **BOTH).u[:3, 0], [0, 50, 50])


def clock(k):
    return at(k / 4, "%H:%M:%S.%f")[:-3]


MONITORS = {
    "arrow": lambda k, y, u: f"{clock(k)} -> duty:{u:.0f} temp:{y}",
    "brackets": lambda k, y, u: f"[2024-03-14 {clock(k)}] Duty = {u} %\tTemp = {y} *C",
    "commas": lambda k, y, u: f"millis:{250 * k},duty:{u:.0f},temp:{y}",
    "decimal commas": lambda k, y, u: f"Time (s): {k / 4}; duty: {u}; temp: {y}°C".replace(".", ","),
    "a line each": lambda k, y, u: f"{clock(k)} -> >duty:{u}\n{clock(k)} -> >temp:{y}\n{clock(k)} -> ------",
    "on change": lambda k, y, u: f"{clock(k)} -> duty: {u}\n" * (k % 8 == 0) + f"{clock(k)} -> temp: {y}",
    "objects": lambda k, y, u: f'{{"time": {k / 4}, "duty": {u}, "temp": {y}}}',
    "spaces": lambda k, y, u: f"time {k / 4} duty {u} temp {y}",
    "no labels": lambda k, y, u: f"{clock(0)} -> duty,temp\n" * (k == 0) + f"{clock(k)} -> {u},{y}",
}


@pytest.mark.parametrize("form", MONITORS)
def test_serial_monitors(tmp_path, form):
    path = written(tmp_path, "rst:0x1 (POWERON_RESET)", "Gain: 2", *(MONITORS[form](*row) for row in ROWS))
    check(sf.read(path, **BOTH), 0.25)
    check(next(read_chunks(path, **BOTH))[0], 0.25)


def test_a_monitor_with_no_stamps_and_a_lost_reading(tmp_path):
    lines = [f"Set point={u}, Room temp={'nan' if k == 5 else y} C" for k, y, u in ROWS]
    data = sf.read(written(tmp_path, *lines), outputs="room temp", inputs="set point")
    assert_allclose(np.c_[data.y, data.u], np.c_[np.where(np.arange(40) == 5, np.nan, TEMP), DUTY])
    assert (data.dt, data.units) == (None, {"room temp": "C"})
