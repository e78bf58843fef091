"""statefit inspect"""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statefit.basics.errors import DataError
from statefit.cli.options import SOURCE, Reading, columns_option, described, json_option, reading_options
from statefit.cli.terminal import emit, say, say_notes

if TYPE_CHECKING:
    from statefit.data.data import Data
    from statefit.io.log import Log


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

    from statefit.basics.arrays import runs
    from statefit.cleaning.survey import survey
    from statefit.io.cells import Kind
    from statefit.io.timing.clock import find_clock

    table = reading.table(file, outputs + inputs)
    named, driving = ([c for name in names for c, _ in table.find(name)] for names in (outputs + inputs, inputs))
    clock = None if reading.no_time else find_clock(table, reading.time, named, reading.dt, reading.dates)
    columns: list[dict[str, Any]] = [
        {
            "position": position,
            "name": table.name(column),
            "unit": column.unit,
            "kind": "time" if clock and column in clock.columns else column.kind.value,
        }
        for position, column in enumerate(table.columns)
        if not outputs or column in named
    ]
    if clock and [column.kind for column in table.columns].count(Kind.STAMP) > 1:
        reading = replace(reading, time=table.columns.index(clock.columns[0]))  # Each signal may have its own.
    data, log = _read(file, reading, [column for column in columns if column["kind"] == "number"])
    for column, values in zip((c for c in columns if c["kind"] == "number"), data.y.T, strict=True):
        as_input = table.columns[column["position"]] in driving or not (inputs or outputs)
        column |= asdict(survey(values, data.dt, as_input))
    gaps = runs(np.isfinite(data.y).sum(axis=1) == 0)
    if as_json:
        facts = {"samples": log.rows, "dt": data.dt, "breaks": data.breaks, "gaps": gaps}
        emit({**facts, "columns": columns, "notes": data.notes})
        return
    say(described([log], data))
    lengths = gaps[:, 1] - gaps[:, 0]
    say(f"Gaps: {len(gaps):,}, the longest of {lengths.max():,} samples." if len(gaps) else "Gaps: none.")
    if data.breaks:
        say(f"Experiments: {len(data.breaks) + 1:,}.")
    say(f"\n{_tabulated(columns)}")
    say_notes(data.notes)


def _read(file: Path, reading: Reading, columns: list[dict[str, Any]]) -> tuple[Data, Log]:
    """The columns that can be read. The others are marked, so that one bad cell does not hide the file."""
    if not columns:
        raise DataError(f"{file.name} has no columns of readings. Check that the export finished.")
    try:
        data, (log,) = reading.read([file], [column["position"] for column in columns])
    except DataError:
        for column in columns:
            try:
                reading.read([file], [column["position"]])
            except DataError as error:
                column |= {"kind": "unreadable", "findings": [str(error)]}
        if not (sound := [column["position"] for column in columns if column["kind"] == "number"]):
            raise
        data, (log,) = reading.read([file], sound)
    return data, log


def _tabulated(columns: list[dict[str, Any]]) -> str:
    from statefit.basics.tables import as_text, number

    rows = [["", "column", "unit", "missing", "from", "to", "as an input"]]
    for column in columns:
        cells = [column["kind"]]
        if column["kind"] == "number":
            limits = (number(column[key], 4) for key in ("least", "most"))
            cells = [f"{column['missing']:,}", *limits, column["excitation"] or ""]
        rows.append([str(column["position"]), column["name"], column["unit"], *cells])
    findings = [f"{column['name']}: {text}" for column in columns for text in column.get("findings", ())]
    return "\n".join([as_text(rows), *[""] * bool(findings), *findings])
