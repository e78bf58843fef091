"""The options that several commands share, and reading the files that they describe."""

from __future__ import annotations

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from statefit.cli.terminal import progress

if TYPE_CHECKING:
    from statefit.data.data import Data
    from statefit.io.log import Log
    from statefit.io.table import Table

Command = Callable[..., Any]
Columns = Sequence[str | int]
SOURCE = click.Path(exists=True, dir_okay=False, path_type=Path)
TARGET = click.Path(dir_okay=False, writable=True, path_type=Path)

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead of text.")
report_option = click.option("--report", type=TARGET, metavar="FILE.html", help="Write a report, as one HTML file.")


def columns_option(name: str, help: str, required: bool = False) -> Callable[[Command], Command]:
    """A list of columns with commas between. It may be repeated, and takes quotes as CSV does."""

    def split(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str]:
        return [cell for row in csv.reader(given, skipinitialspace=True) for cell in row if cell.strip()]

    return click.option(name, multiple=True, required=required, metavar="A,B", callback=split, help=help)


@dataclass(frozen=True)
class ReadOptions:
    """How to read the files: the optional arguments of `statefit.read`, and the choice of rows."""

    time: str | int | None
    no_time: bool
    dt: float | None
    decimal: str | None
    dates: str | None
    sheet: str | None
    encoding: str | None
    tags: list[str]
    no_tags: bool
    where: str | None = None
    row_start: str | None = None
    row_stop: str | None = None
    pace: float | None = None  # not an option: set to read inputs alone, as `Log` says

    @property
    def _compared(self) -> list[str]:
        """The columns that the condition names."""
        from statefit.io.choice import parsed

        return [] if self.where is None else [one.name for group in parsed(self.where) for one in group]

    def table(self, path: Path, wanted: Columns, streamed: bool = False) -> Table:
        from statefit.io.read import open_table

        return open_table(
            path,
            [*wanted, *self._compared],
            time=False if self.no_time else self.time,
            tags=False if self.no_tags else self.tags or None,
            decimal=self.decimal,
            sheet=self.sheet,
            encoding=self.encoding,
            streamed=streamed,
        )

    def log(self, table: Table, outputs: Columns, inputs: Columns = ()) -> Log:
        from statefit.io.choice import ChosenLog
        from statefit.io.log import Log

        timing = False if self.no_time else self.time, self.dt, self.dates, self.pace
        if self.where is None and self.row_start is None and self.row_stop is None:
            return Log(table, outputs, inputs, *timing)
        return ChosenLog(table, outputs, inputs, *timing, where=self.where, start=self.row_start, stop=self.row_stop)

    def open(
        self,
        paths: Sequence[Path],
        outputs: Columns,
        inputs: Columns = (),
        units: Sequence[str] = (),
        streamed: bool = True,
    ) -> list[Log]:
        """A log for each file. `units` are those to expect of the columns; by default, the first file's."""
        logs = [self.log(self.table(path, [*outputs, *inputs], streamed), outputs, inputs) for path in paths]
        units = units or [column.unit for column in logs[0].columns]
        for log in logs:
            for name, column, unit in zip(log.names, log.columns, units, strict=False):
                if unit and column.unit not in ("", unit):
                    message = f"{name!r} is in {column.unit} in {log.table.source}, but the model's is in {unit}."
                    log.table.note("units", f"{message} If they differ, convert it.", about=name, misleading=True)
        return logs

    def read(
        self, paths: Sequence[Path], outputs: Columns, inputs: Columns = (), units: Sequence[str] = ()
    ) -> tuple[Data, list[Log]]:
        """The files as one Data, each a separate experiment, and their logs."""
        from statefit.data.data import Data

        logs, parts = self.open(paths, outputs, inputs, units, streamed=False), []
        for log in logs:
            with progress(f"Reading {log.table.source}") as advance:
                parts.append(log.read(advance))
        return parts[0] if len(parts) == 1 else Data.join(parts), logs


_READING = [
    click.option("--time", metavar="COLUMN", help="The time column.  [default: found]"),
    click.option("--no-time", is_flag=True, help="Ignore time stamps: take the rows as evenly spaced."),
    click.option(
        "--dt",
        type=click.FloatRange(0, min_open=True),
        metavar="SECONDS",
        help="The time between samples.  [default: from the time column]",
    ),
    click.option("--decimal", type=click.Choice(".,"), help="The decimal mark, if the file leaves it open."),
    click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="The order of day, month and year."),
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook.  [default: found]"),
    click.option("--encoding", metavar="NAME", help="For text that is not Unicode or Western, such as cp932."),
    columns_option("--tags", "With a row for each tag and time, the columns that name the series.  [default: found]"),
    click.option("--no-tags", is_flag=True, help="Take all rows as one series."),
    click.option(
        "--where", metavar="CONDITION", help='Take only rows such as "MODE == AUTO" or "flow > 2 and OP < 95".'
    ),
    click.option(
        "--from", "row_start", metavar="TIME", help="Take rows from a date, or a time after the first, as 2h."
    ),
    click.option("--to", "row_stop", metavar="TIME", help="Take rows up to a date, or a time after the first."),
]


def reading_options(command: Command) -> Command:
    """Add the options of `ReadOptions`, and pass them to the command as its argument `reading`."""

    @wraps(command)
    def gathered(**options: Any) -> Any:
        reading = ReadOptions(
            **{field.name: options.pop(field.name) for field in fields(ReadOptions) if field.name in options}
        )
        if reading.no_time and reading.time:
            raise click.UsageError("Give --time or --no-time, not both.")
        if reading.no_tags and reading.tags:
            raise click.UsageError("Give --tags or --no-tags, not both.")
        return command(reading=reading, **options)

    decorated: Command = gathered
    for option in reversed(_READING):
        decorated = option(decorated)
    return decorated


def described(logs: Sequence[Log], data: Data) -> str:
    """One line on what was read, and where the sample time came from."""
    files = logs[0].table.source if len(logs) == 1 else f"{len(logs)} files"
    read, clock = f"Read {sum(log.rows for log in logs):,} rows of {files}", logs[0].clock
    if chosen := sum(getattr(log, "chosen", 0) for log in logs):
        read += f" and chose {chosen:,}"
    if not data.dt:
        return f"{read}, with no sample time: give --dt to get results in seconds."
    if logs[0].dt or not clock:
        return f"{read}, {data.dt:g} s apart."
    assumed = "" if clock.stated or clock.unit != 1 else ", taken to be in seconds"
    return f"{read}, {data.dt:g} s apart by {clock.name}{assumed}."
