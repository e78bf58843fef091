"""Any table, written in any form that the text reader knows, reads back the same."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import statefit as sf
from statefit.io.read import read_chunks

NAMES = ["temp", "Duty", "TT01.PV", "flow_in", "Füllstand", "p2", "Motor speed", "x"]
STAMPS = {
    "Time (s)": lambda times: [f"{t:.3f}" for t in (times - times[0]).total_seconds()],
    "time_us": lambda times: (times - times[0]) // pd.Timedelta(microseconds=1) + 83_214_507,
    "timestamp": lambda times: times.as_unit("ns").asi8,
    "Time": lambda times: times.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
    "Date/Time": lambda times: times.tz_convert("America/New_York").strftime("%Y-%m-%d %H:%M:%S.%f %Z"),
    "Stamp": lambda times: times.strftime("%b %d %H:%M:%S.%f"),
}


def wide(title, stamps, names, cells):
    return [[title, *names], *([stamp, *row] for stamp, row in zip(stamps, cells, strict=True))]


def several_header_rows(title, stamps, names, cells):
    head, *rows = wide(title, stamps, names, cells)
    return [["Logger 7"], [], head, ["", *["V"] * len(names)], ["", *["Avg"] * len(names)], *rows]


def time_beside_each(title, stamps, names, cells):
    return [[cell for value in row[1:] for cell in (row[0], value)] for row in wide(title, stamps, names, cells)]


def by_time(title, stamps, names, cells):
    rows = ([stamp, *pair] for stamp, row in zip(stamps, cells, strict=True) for pair in zip(names, row, strict=True))
    return [[title, "Tag", "Value"], *rows]


def by_tag(title, stamps, names, cells):
    head, *rows = by_time(title, stamps, names, cells)
    return [[row[1], row[0], row[2]] for row in (head, *sorted(rows, key=lambda row: row[1]))]


def labelled(title, stamps, names, cells):
    head, *rows = wide(title, stamps, names, cells)
    return [[f"{name}: {cell}" for name, cell in zip(head, row, strict=True)] for row in rows]


@pytest.mark.parametrize("form", [wide, several_header_rows, time_beside_each, by_time, by_tag, labelled])
@settings(max_examples=20)
@given(
    names=st.lists(st.sampled_from(NAMES), min_size=2, max_size=4, unique=True),
    rows=st.integers(12, 260),
    step=st.sampled_from([0.004, 0.25, 1, 7, 900]),
    start=st.sampled_from(["2023-11-05 05:58", "2023-12-31 23:59:58", "2024-03-10 06:00"]),
    title=st.sampled_from(list(STAMPS)),
    marks=st.sampled_from([",.", ";,", "\t.", "\t,", "|."]),
    spelling=st.sampled_from(["{:.0f}", "{:.2f}", "{:.6e}"]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    seed=st.integers(0, 2**32),
)
def test_a_table_reads_back(
    tmp_path_factory, form, names, rows, step, start, title, marks, spelling, end, encoding, seed
):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, len(names))) * 10.0 ** rng.integers(0, 5, len(names))
    cells = [[spelling.format(value) for value in row] for row in values]
    values, (separator, mark) = np.array(cells, float), marks
    title = "Time (s)" if form is labelled and title not in ("time_us", "timestamp") else title
    times = pd.date_range(start, periods=rows, freq=pd.Timedelta(seconds=step), tz="UTC")
    lines = form(
        title, list(map(str, STAMPS[title](times))), names, [[c.replace(".", mark) for c in row] for row in cells]
    )
    text = end.join(separator.join(line) for line in lines)
    path = tmp_path_factory.mktemp("table") / "log.txt"
    path.write_bytes(text.encode(encoding))
    columns = {"outputs": names[:1], "inputs": names[1:]}
    chunks = [chunk for chunk, _ in read_chunks(path, **columns, rows=100)]
    for parts in [sf.read(path, **columns)], chunks:
        assert_allclose(np.concatenate([np.c_[part.y, part.u] for part in parts]), values, rtol=1e-12)
        assert all(part.dt == pytest.approx(step) and not part.breaks for part in parts)
        assert not any(note.misleading for note in parts[-1].notes)
