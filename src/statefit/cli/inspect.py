"""statefit inspect"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statefit.basics.errors import DataError
from statefit.cli.options import SOURCE, Reading, columns_option, described, json_option, reading_options
from statefit.cli.terminal import emit, progress, say, say_notes

if TYPE_CHECKING:
    from statefit.data.data import Data
    from statefit.io.log import Log
    from statefit.io.table import Column, Table


@click.command(short_help="Show a log's columns, rate, gaps and faults.")
@click.argument("file", type=SOURCE)
@columns_option("--outputs", "Look only at these columns and the inputs.  [default: all]")
@columns_option("--inputs", "Judge only these columns as inputs.  [default: all]")
@json_option
@reading_options
def inspect(file: Path, outputs: list[str], inputs: list[str], as_json: bool, reading: Reading) -> None:
    """Show the columns of FILE, its rate and gaps, what is frozen or saturated, and what each input excites.

    \b
    Examples:
      statefit inspect log.csv
      statefit inspect log.csv --outputs level --inputs valve --json
    """
    import numpy as np

    from statefit.basics.arrays import any_in_row, runs
    from statefit.cleaning.survey import survey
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
    reads = []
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
        for facts, values in zip((c for c in own if c["kind"] == "number"), data.y.T, strict=True):
            as_input = table.columns[facts["position"]] in driving or not (inputs or outputs)
            facts |= {"samples": log.rows, "dt": data.dt, **asdict(survey(values, data.dt, as_input))}
        reads.append((log.rows, described([log], data), data.dt, data.breaks, runs(~any_in_row(np.isfinite(data.y)))))
    if not reads:
        faults = [text for column in columns.values() for text in column.get("findings", ())]
        raise DataError(
            faults[0] if faults else f"{file.name} has no columns of readings. Check that the export finished."
        )
    rows, account, dt, breaks, gaps = max(reads, key=lambda read: read[0])
    notes = list(table.notes.values())
    if as_json:
        emit(
            {"samples": rows, "dt": dt, "breaks": breaks, "gaps": gaps, "columns": [*columns.values()], "notes": notes}
        )
        return
    say(account + f" That is the longest of {len(reads):,} series." * (len(reads) > 1))
    lengths = gaps[:, 1] - gaps[:, 0]
    say(f"Gaps: {len(gaps):,}, the longest of {lengths.max():,} samples." if len(gaps) else "Gaps: none.")
    if breaks:
        say(f"Experiments: {len(breaks) + 1:,}.")
    say(f"\n{_tabulated(list(columns.values()), len(reads) > 1)}")
    say_notes(notes)


def _time_of(reading: Reading, table: Table, group: list[Column], named: set[Column]) -> list[Column]:
    """The columns that time a series."""
    from statefit.io.timing.finding import time_columns

    if reading.no_time:
        return []
    given = table.find(reading.time)[0][0] if reading.time is not None else None
    return time_columns(table.part(group[:1], False) if table.part else table, given, named)


def _read(reading: Reading, table: Table, columns: list[dict[str, Any]]) -> tuple[Data, Log] | None:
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
