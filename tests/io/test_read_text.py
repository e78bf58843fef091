"""One log, saved in the ways that people, spreadsheets and instruments save it."""

import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import statefit as sf

pytestmark = pytest.mark.filterwarnings("error")
N = 60
T = np.arange(N) * 0.5
U = np.where(np.arange(N) % 7 < 3, -1500.0, 2500.0)
Y = np.round(1200 * np.sin(np.arange(N) / 3) + 0.25, 2)


def lines(sep=",", spell=lambda x: f"{x:.2f}", names=("time", "valve", "level")):
    return [sep.join(names), *(sep.join(map(spell, row)) for row in zip(T, U, Y, strict=True))]


def comma(x):
    return f"{x:.2f}".replace(".", ",")


def edited(row, column, cell, sep=","):
    rows = [line.split(sep) for line in lines(sep)]
    rows[row][column] = cell
    return [sep.join(cells) for cells in rows]


@pytest.fixture
def read(tmp_path):
    def read(rows, end="\n", encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(end.join(rows).encode(encoding))
        return sf.read(tmp_path / "log.csv", **{"outputs": "level", "inputs": "valve"} | options)

    return read


PLAIN = lines()
SAME = {
    "plain": PLAIN,
    "tabs": lines("\t"),
    "bars": lines("|"),
    "spaces after commas": lines(", "),
    "aligned": lines(" ", lambda x: f"{x:12.2f}"),
    "aligned with commas": lines("  ", comma),
    "aligned, units in names": lines(" ", names=("# time (s)", "valve (%)", "level [m]")),
    "aligned, long remark": [*lines(" ")[:9], "# the pump was changed at this point", *lines(" ")[9:]],
    "decimal commas": lines(";", comma),
    "quoted decimal commas": lines(",", lambda x: f'"{comma(x)}"'),
    "thousands commas": lines(",", lambda x: f'"{x:,.2f}"'),
    "thousands points": lines(";", lambda x: f"{x:,.2f}".translate(str.maketrans(".,", ",."))),
    "thousands spaces": lines(";", lambda x: f"{x:,.2f}".translate(str.maketrans(".,", ",\xa0"))),
    "typographic minus": lines(spell=lambda x: f"{x:.2f}".replace("-", "\u2212")),
    "trailing minus": lines(spell=lambda x: f"{abs(x):.2f}" + "-" * int(x < 0)),
    "brackets": lines(spell=lambda x: f"({-x:.2f})" if x < 0 else f"{x:.2f}"),
    "fortran": lines(" ", lambda x: f"{x:.8E}".replace("E", "D")),
    "case and padding": lines(names=("TIME ", " Valve", "LEVEL ")),
    "trailing separator": [line + "," for line in PLAIN],
    "trailing separator below the header": [PLAIN[0], *(line + "," for line in PLAIN[1:])],
    "offset": [",,,", *("," + line for line in PLAIN)],
    "titles": ["sep=,", "Tank 4, 12 March", "Rate,2", "", *PLAIN],
    "long preamble": [*(f"# setting {i} = {i}" for i in range(500)), *PLAIN],
    "group names": ["Plant,Plant,Plant", *PLAIN],
    "units": [PLAIN[0], "s,%,m", *PLAIN[1:]],
    "unknown units": [PLAIN[0], "s,clicks,fathoms", *PLAIN[1:]],
    "dashes for units": [PLAIN[0], "-,-,-", *PLAIN[1:]],
    "rule": [PLAIN[0], "=====================", *PLAIN[1:]],
    "empty rows": [*PLAIN[:2], "", *PLAIN[2:9], ",,", *PLAIN[9:20], "   ", *PLAIN[20:], ",,", "", ""],
    "totals": [*PLAIN, "", "Total,1,2", "Mean,3,4", "Exported by the logger, version 2, on Monday, at 9, sharp"],
    "sum with no label": [*PLAIN, f",{U.sum()},{Y.sum():.2f}"],
    "code fence": ["```csv", *PLAIN, "```"],
    "text with a line break": [PLAIN[0] + ",note", PLAIN[1] + ',"a\nb"', *(line + ",ok" for line in PLAIN[2:])],
    "padding after a power cut": [*PLAIN, "\0" * 50],
}


@pytest.mark.parametrize("form", SAME)
@pytest.mark.parametrize("time", [None, False])
def test_forms_of_one_log_read_alike(read, form, time):
    data = read(SAME[form], time=time)
    assert_allclose(data.y[:, 0], Y)
    assert_allclose(data.u[:, 0], U)
    assert (data.dt, data.breaks) == (0.5 if time is None else None, ())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_and_line_ends(read, end, encoding):
    data = read(lines(names=("Zeit", "Öffnung", "Température (°C)")), end, encoding, outputs=2, inputs="öffnung")
    assert (data.outputs, data.units, data.dt) == (("Température",), {"Température": "°C"}, 0.5)
    assert_allclose(data.y[:, 0], Y)


@pytest.mark.parametrize("name", ["Temp °C", "µA", "Füllstand", "Débit m³/h", "Δp", "温度", "Ω", "Ø"])
@pytest.mark.parametrize("count", [20, 50_000])
def test_one_accent_among_many_numbers(read, name, count):
    rows = [f"valve,{name}", *["1,2.5"] * count]
    for encoding in ("utf-8", "utf-16", *["cp1252"] * (max(name) <= "ÿ")):
        assert read(rows, encoding=encoding, outputs=1).outputs == (name,)


def test_a_named_encoding(tmp_path):
    (tmp_path / "log.csv").write_bytes("温度\n1.5\n2.5\n".encode("cp932"))
    assert len(sf.read(tmp_path / "log.csv", outputs="温度", encoding="cp932")) == 2


def test_a_clean_file_has_no_notes_and_keeps_its_units(read):
    data = read([PLAIN[0], "[ms],[%],[m]", *PLAIN[1:]])
    assert (data.notes, data.units, data.dt) == ((), {"level": "m", "valve": "%"}, 0.0005)


@pytest.mark.parametrize("word", ["Bad", "I/O Timeout", "#DIV/0!", "-1.#IND", "---", "inf", "9.9E+37", "Störung"])
@pytest.mark.parametrize("row", [1, 30, N])
def test_words_for_bad_values_are_missing_readings(read, word, row):
    data = read(edited(row, 2, word))
    assert_allclose(data.y[:, 0], np.where(np.arange(N) == row - 1, np.nan, Y))


@pytest.mark.parametrize("row", [1, 3, 30])
@pytest.mark.parametrize("column", [0, 2])
def test_a_spoilt_number_names_its_line(read, row, column):
    with pytest.raises(sf.DataError, match=f"line {row + 1} of log.csv.*'about 12'"):
        read(edited(row, column, "about 12"))


@pytest.mark.parametrize(("sep", "cell"), [(",", "1,234.5"), (",", "1,2,3,4"), (" ", "")])
@pytest.mark.parametrize("row", [2, 30])
def test_shifted_cells_are_refused(read, sep, cell, row):
    with pytest.raises(sf.DataError, match=f"line {row + 1} of"):
        read(edited(row, 1, cell, sep))


def test_a_capture_that_starts_and_ends_within_a_line(read):
    assert_allclose(read([PLAIN[0], "00.00,0.25", *PLAIN[2:]]).y[:, 0], Y[1:])
    assert_allclose(read([*lines(" "), "30.00 25"]).y[:, 0], Y)


def test_names_are_not_matched_to_more_columns_than_they_cover(read):
    with pytest.raises(sf.DataError, match="3 cells above 6 columns"):
        read(lines(",", comma))


def test_an_open_decimal_mark_is_refused_until_it_is_given(read):
    rows = ["valve\tlevel", *(f"{i}\t1,{100 + i}" for i in range(N))]
    with pytest.raises(sf.DataError, match=r"line 2.*'1,100'.*--decimal"):
        read(rows)
    assert (read(rows, decimal=",").y[0], read(rows, decimal=".").y[0]) == (1.1, 1100)


def test_one_column_with_decimal_commas(read):
    assert_allclose(read(["level", *map(comma, Y)], inputs=(), decimal=",").y[:, 0], Y)


def test_switches_and_units_behind_numbers(read):
    rows = ["valve,level", *(f"{'ON' if u > 0 else 'off'},{y} °C" for u, y in zip(U, Y, strict=True))]
    data = read(rows)
    assert_array_equal(np.c_[data.u, data.y], np.c_[U > 0, Y])
    assert data.units == {"level": "°C"}
    with pytest.raises(sf.DataError, match="one unit"):
        read([*rows, "ON,70 °F", "ON,20 °C"])


def test_columns_by_position_and_wrong_names(read):
    assert read(PLAIN[1:], outputs=2, inputs=["1"]).outputs == ("column 2",)
    assert len(read(lines(names="012"), outputs=2, inputs=1)) == N
    with pytest.raises(sf.DataError, match=r"Did you mean 'level'.*time, valve, level"):
        read(PLAIN, outputs="levl")
    with pytest.raises(sf.DataError, match="Columns 1 and 2"):
        read(lines(names=("time", "Level", "LEVEL")), inputs=())
    with pytest.raises(ValueError, match="twice"):
        read(PLAIN, inputs=2)


def test_without_stamps_a_repeated_header_is_a_break_and_empty_rows_an_outage(read):
    data = read([*PLAIN[:11], *[",,"] * 4, *PLAIN[15:31], PLAIN[0], "NaN,NaN,NaN", *PLAIN[32:]], time=False)
    assert data.breaks == (30,)
    assert np.flatnonzero(np.isnan(data.y)).tolist() == [10, 11, 12, 13, 30]


@pytest.mark.parametrize("rows", [[], ["time,valve,level"], ["\x01\x02\x03" * 40]])
def test_files_with_no_numbers(read, rows):
    with pytest.raises(sf.DataError, match=r"log\.csv"):
        read(rows)


def test_compressed_text(tmp_path):
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress("\n".join(PLAIN).encode()))
    assert_allclose(sf.read(tmp_path / "log.csv.gz", outputs="level").y[:, 0], Y)


def body(pattern):
    return [pattern.format(i=i, t=t, u=u, y=y, m=i % 60) for i, (t, u, y) in enumerate(zip(T, U, Y, strict=True))]


BESIDE = ["Record Length,2.5e+03", "Sample Interval,5e-01", "Trigger Point,1.25e+03", ",", ",", "Source,CH1"]
INSTRUMENTS = {
    "settings above": (
        [
            "Model,X",
            "",
            "Record Length,60,",
            "Vertical Scale,0.05,",
            ",,",
            "Label,,",
            "TIME,CH1,CH2",
            *body("{t:e},{u},{y}"),
        ],
        "CH2",
        0.5,
    ),
    "settings beside": (
        [f"{left},,{row}" for left, row in zip(BESIDE + [","] * (N - 6), body("{t}, {y},"), strict=True)],
        4,
        0.5,
    ),
    "source and units": (["Vertical Scale,CH1:0.50,,,", "Source,CH1", "Second,Volt", *body(" {t},{y}")], "ch1", 0.5),
    "increment": (
        ["X,CH1,CH2,Start,Increment,", "Sequence,Volt,Volt,-6e-02,2e-05", *body("{i},{u},{y},")],
        "CH2",
        2e-5,
    ),
    "numbered channels": (["x-axis,1,2", *body("{t},{u},{y}")], "2", 0.5),
    "no x values": (
        [
            "Samples\t60\t60",
            "X0\t0,0E+0\t0,0E+0",
            "Delta_X\t0,010000\t0,010000",
            "***End_of_Header***",
            "X_Value\tUntitled\tUntitled 1\tComment",
            *(row.replace(".", ",") for row in body("\t{u}\t{y}")),
        ],
        "Untitled 1",
        0.01,
    ),
    "four header rows": (
        [
            '"TOA5","Site","CR1000","123","Std.01","Table"',
            '"TIMESTAMP","RECORD","Batt_V","AirTC"',
            '"TS","RN","Volts","Deg C"',
            '"","","Smp","Avg"',
            *body('"2024-06-01 00:{m:02}:00",{i},{u},{y}'),
        ],
        "AirTC",
        60,
    ),
    "events in short rows": (
        [
            '"Plot Title: Creek"',
            '"#","Date Time, GMT-07:00","Temp, °F (LGR S/N: 1)","Stopped (LGR S/N: 1)"',
            *body("{i},11/03/23 02:{m:02}:00 PM,{y}"),
        ],
        "Temp, °F",
        60,
    ),
    "aligned with a stamp": (["stamp  valve  level", *body("2024-06-01 00:{m:02}:00  {u}  {y}")], "level", 60),
    "milliseconds": (["millis,level", *body("{i}0,{y}")], "level", 0.01),
}


@pytest.mark.parametrize("form", INSTRUMENTS)
def test_instruments(read, form):
    rows, output, dt = INSTRUMENTS[form]
    data = read(rows, outputs=output, inputs=())
    assert_allclose(data.y[:, 0], Y)
    assert data.dt == dt


@given(st.lists(st.tuples(st.integers(0, 300), st.text(',;"\n\t #-.e5:/a', max_size=4)), max_size=6))
def test_damage_gives_data_or_a_data_error(tmp_path_factory, damage):
    text, path = "\n".join(PLAIN[:16]), tmp_path_factory.mktemp("damage") / "log.csv"
    for at, extra in damage:
        text = text[:at] + extra + text[at + 1 :]
    path.write_text(text)
    try:
        assert len(sf.read(path, outputs=2, inputs=1))
    except sf.DataError as error:
        assert "log.csv" in str(error) and error.__cause__ is None


@pytest.mark.parametrize("spelling", ["{:,.3f}", "{:.2f} °C", "{:+,.1f}kW", "{:.4e} m3/h", "{:.17f} V"])
def test_a_long_column_with_marks_or_units_keeps_every_digit(tmp_path, rng, spelling):
    cells = [spelling.format(x) for x in [0, *rng.normal(size=3000) * 10.0 ** rng.integers(-3, 8, 3000)]]
    (path := tmp_path / "log.csv").write_text("a\tb\n" + "".join(f"{cell}\t{cell}\n" for cell in cells), "utf-8")
    expected = [float(cell.split()[0].replace(",", "").removesuffix("kW")) for cell in cells]
    assert_array_equal(sf.read(path, outputs="a", inputs="b").y[:, 0], expected)
