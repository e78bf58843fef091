"""statefit inspect"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statefit.basics.errors import DataError
from statefit.cli.options import SOURCE, ReadOptions, columns_option, described, json_option, reading_options
from statefit.cli.terminal import emit, progress, say, say_notes

if TYPE_CHECKING:
    from statefit.cleaning.logs.sifting import Sifted
    from statefit.data.data import Data
    from statefit.io.log import Log
    from statefit.io.table import Column, Table

_LESSONS = 12  # stretches that are listed


@click.command(short_help="Show a log's columns, rate, gaps and faults.")
@click.argument("file", type=SOURCE)
@columns_option("--outputs", "Look only at these columns and the inputs.  [default: all]")
@columns_option("--inputs", "Judge only these columns as inputs.  [default: all]")
@json_option
@reading_options
def inspect(file: Path, outputs: list[str], inputs: list[str], as_json: bool, reading: ReadOptions) -> None:
    """Show the columns of FILE, its rate and gaps, what is frozen or saturated, and what each input excites.

    Of a loop's log, it also lists the stretches that teach, those that a fit would leave out, and the controller.

    \b
    Examples:
      statefit inspect log.csv
      statefit inspect log.csv --outputs level --inputs valve --json
    """
    import numpy as np

    from statefit.basics.arrays import any_in_row, runs
    from statefit.cleaning.logs.sifting import controlled_pair, sift
    from statefit.cleaning.survey import survey
    from statefit.data.dates import stretch_in_words
    from statefit.io.cells import Kind

    table = reading.table(file, outputs + inputs)
    named, driving = ({c for name in names for c, _ in table.find(name)} for names in (outputs + inputs, inputs))
    shown = {column: position for position, column in enumerate(table.columns) if not outputs or column in named}
    columns: dict[int, dict[str, Any]] = {
        position: {"position": position, "name": table.name(column), "unit": column.unit, "kind": column.kind.value}
        for column, position in shown.items()
    }
    series: dict[int, list[Column]] = {}
    for column in (column for column in shown if column.kind is Kind.NUMBER):
        series.setdefault(column.series, []).append(column)
    # Each series is shown at its own rate. The longest stands for the file.
    reads, loop = [], _loop(reading, table, outputs, inputs) if outputs and inputs else None
    for group in series.values():
        clock = _time_of(reading, table, group, named)
        # Each signal may have a copy of the time beside it.
        clock += [c for c in group if c.titles and c not in named and any(c.titles == time.titles for time in clock)]
        for column in (column for column in clock if column in shown):
            columns[shown[column]]["kind"] = "time"
        own = [columns[shown[column]] for column in group if column not in clock]
        if not (read := _read(reading, table, own)):
            continue
        data, log = read
        if not (loop or inputs or outputs) and (pair := controlled_pair(data)):
            loop, driving = (pair, sift(pair, lists=True)), {log.columns[data.outputs.index(pair.inputs[0])]}
        for facts, values in zip((c for c in own if c["kind"] == "number"), data.y.T, strict=True):
            is_input = table.columns[facts["position"]] in driving
            found = survey(
                values, data.dt, is_input or not (inputs or outputs), is_input, partial(stretch_in_words, data)
            )
            facts |= {"samples": log.rows, "dt": data.dt, **asdict(found)}
        reads.append((log.rows, described([log], data), data.dt, data.breaks, runs(~any_in_row(np.isfinite(data.y)))))
    if not reads:
        faults = [text for column in columns.values() for text in column.get("findings", ())]
        raise DataError(
            faults[0] if faults else f"{file.name} has no columns of readings. Check that the export finished."
        )
    rows, account, dt, breaks, gaps = max(reads, key=lambda read: read[0])
    notes = [*table.notes.values(), *(note for note in (loop[1].notes if loop else ()) if note.code != "stretches")]
    if as_json:
        result = {"samples": rows, "dt": dt, "breaks": breaks, "gaps": gaps, "columns": [*columns.values()]}
        emit(result | (_loop_fields(*loop) if loop else {}) | {"notes": notes})
        return
    say(account + f" That is the longest of {len(reads):,} series." * (len(reads) > 1))
    lengths = gaps[:, 1] - gaps[:, 0]
    say(f"Gaps: {len(gaps):,}, the longest of {lengths.max():,} samples." if len(gaps) else "Gaps: none.")
    if breaks:
        say(f"Experiments: {len(breaks) + 1:,}.")
    say(f"\n{_tabulated(list(columns.values()), len(reads) > 1)}")
    if loop:
        say(f"\n{_lessons(*loop)}")
    say_notes(notes)


def _loop(reading: ReadOptions, table: Table, outputs: list[str], inputs: list[str]) -> tuple[Data, Sifted] | None:
    """The named channels as one record, and what sifting makes of it; None if they cannot be read together."""
    from statefit.cleaning.logs.sifting import sift

    with suppress(ValueError):  # each column's own line says why
        data = reading.log(table, outputs, inputs).read().even()
        if data.y.dtype.kind == data.u.dtype.kind == "f":
            return data, sift(data, lists=True)
    return None


def _loop_fields(data: Data, sifted: Sifted) -> dict[str, Any]:
    from statefit.data.dates import row_in_words

    def dated(start: int, stop: int) -> dict[str, Any]:
        ends = {"from": start, "to": stop - 1} if data.dates is not None else {}
        return {"start": start, "stop": stop} | {key: row_in_words(data, row) for key, row in ends.items()}

    return {
        "teaching": [lesson._asdict() | dated(lesson.start, lesson.stop) for lesson in sifted.lessons],
        "left_out": [dated(*rows) for rows in sifted.left_out],
        "controller": sifted.controller and asdict(sifted.controller),
    }


def _lessons(data: Data, sifted: Sifted) -> str:
    """A table of the stretches with the largest moves, in the order of time."""
    from statefit.basics.tables import as_text, number
    from statefit.data.dates import stretch_in_words

    if not (lessons := sifted.lessons):
        return "No setpoint step or move by hand stands out from the inputs' other moves."
    rows = [["stretches that teach", "input", "moves", "largest", "kind"]]
    for one in sorted(sorted(lessons, key=lambda lesson: -abs(lesson.size))[:_LESSONS]):
        size = f"{number(one.size, 2)} {data.units.get(one.input, '')}".strip()
        rows.append(
            [stretch_in_words(data, one.start, one.stop), one.input, f"{one.moves:,}", size, ", ".join(one.kinds)]
        )
    return as_text(rows) + f"\nand {len(lessons) - _LESSONS:,} more, with smaller moves" * (len(lessons) > _LESSONS)


def _time_of(reading: ReadOptions, table: Table, group: list[Column], named: set[Column]) -> list[Column]:
    """The columns that time a series."""
    from statefit.io.timing.finding import time_columns

    if reading.no_time:
        return []
    given = table.find(reading.time)[0][0] if reading.time is not None else None
    return time_columns(table.part(group[:1], False) if table.part else table, given, named)


def _read(reading: ReadOptions, table: Table, columns: list[dict[str, Any]]) -> tuple[Data, Log] | None:
    """The columns that can be read, if any. The others are marked, so that one bad cell does not hide the file."""

    def read(columns: list[dict[str, Any]]) -> tuple[Data, Log]:
        log = reading.log(table, [column["position"] for column in columns])
        return log.read(advance), log

    with progress(f"Reading {table.source}") as advance:
        with suppress(DataError):
            return read(columns) if columns else None
        for column in columns:
            try:
                read([column])
            except DataError as error:
                column |= {"kind": "unreadable", "findings": [str(error)]}
        sound = [column for column in columns if column["kind"] == "number"]
        return read(sound) if sound else None


def _tabulated(columns: list[dict[str, Any]], several: bool) -> str:
    from statefit.basics.tables import as_text, number

    rows = [["", "column", "unit", *["rows", "dt"] * several, "missing", "from", "to", "as an input"]]
    for column in columns:
        cells = [column["kind"]]
        if column["kind"] == "number":
            limits = (number(column[key], 4) for key in ("least", "most"))
            own = [f"{column['samples']:,}", f"{column['dt']:g} s" if column["dt"] else ""] * several
            cells = [*own, f"{column['missing']:,}", *limits, column["excitation"] or ""]
        rows.append([str(column["position"]), column["name"], column["unit"], *cells])
    findings = [f"{column['name']}: {text}" for column in columns for text in column.get("findings", ())]
    return "\n".join([as_text(rows), *[""] * bool(findings), *findings])
