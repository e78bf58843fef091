"""The partitions of a Dask frame, read as a frame in memory is: by name, and on the grid of its time stamps."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.io.formats.frames import frame_table
from statefit.io.log import Log, listed
from statefit.io.read import by_series
from statefit.io.table import Table

CONTEXT = 1000
"""Rows that settle the columns and the sample time, even where many are lost."""

_SAME_RATE = 0.01  # as Data.join allows between experiments


@dataclass(frozen=True)
class PartitionLayout:
    """How every partition is read, as settled by the first rows.

    labels: the frame's columns that are needed. dt: as the user gave it. step: as the first stamps give it.
    time: as for `read`; None where a second clock may have to take over.
    """

    labels: list[Any]
    outputs: list[str]
    inputs: list[str]
    time: str | bool | None
    dt: float | None
    step: float | None
    notes: tuple[Note, ...]

    @classmethod
    def of(cls, head: pd.DataFrame, outputs: Any, inputs: Any, dt: float | None) -> PartitionLayout | None:
        """None where the channels have rows of their own, by tag or by time column: those must be `gathered`."""
        table, wanted = frame_table(head), [*listed(outputs), *listed(inputs)]
        if not all(map(table.has, wanted)) or (table := by_series(table, wanted, None, None, streamed=False)).part:
            return None
        log = Log(table, outputs, inputs, dt=dt)
        stamps, notes = [*log.clock.columns, *log.clock.spares] if log.clock else [], tuple(table.notes.values())
        grades = [grade for grade, graded in table.grades.items() if graded & {column.key for column in log.columns}]
        needed = *log.columns, *stamps, *grades, *table.label_columns
        # Keys past the frame's columns are its index, which always comes along.
        keys = sorted({column.key for column in needed if column.key < head.shape[1]})
        time = False if not log.clock else None if log.clock.spares else table.name(stamps[0])
        found = cls(list(head.columns[keys]), log.names[: log.outputs], log.names[log.outputs :], time, dt, None, notes)
        # Only the stamps matter here, and a channel may have no reading yet.
        blank = head.copy()
        blank[[head.columns[c.key] for c in log.columns if c.key < head.shape[1] and c not in stamps]] = 0.0
        return replace(found, step=found._log(frame_table(blank), dt).read().dt)

    def whole(self, frames: Sequence[pd.DataFrame], continuous: bool) -> Data:
        """All the partitions of a small record, read at once, so that its rows may come in any order."""
        parts = [pd.concat(frames)] if continuous else [frame for frame in frames if len(frame)]
        data = Data.join([self._log(frame_table(part), self.dt).read() for part in parts])
        return data.replace(notes=(*self.notes, *data.notes))

    def block(self, number: int, frame: pd.DataFrame, before: pd.DataFrame | None) -> tuple[Data, bool]:
        """One partition, and whether it carries on from the last rows `before` it."""
        if not len(frame):
            y, u = np.empty((0, len(self.outputs))), np.empty((0, len(self.inputs)))
            return Data(y, u, outputs=self.outputs, inputs=self.inputs), False
        data, continues = self._read(number, frame, before, self.dt)
        if self.step and data.dt and abs(data.dt / self.step - 1) > _SAME_RATE:
            if all(note.code != "uneven-time" for note in data.notes):
                raise DataError(
                    f"The stamps of partition {number} are {data.dt:g} s apart, and those of the first rows "
                    f"{self.step:g} s. Resample the record to one rate, or fit each part alone."
                )
            data, continues = self._read(number, frame, before, self.step)
        return data.replace(dt=self.step, notes=(*self.notes, *data.notes)), continues

    def _read(self, number: int, frame: pd.DataFrame, before: Any, dt: float | None) -> tuple[Data, bool]:
        lead = 0 if before is None else len(before)
        table = frame_table(pd.concat([before, frame]) if lead else frame, f"partition {number}")

        def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
            cells = pd.concat(table.blocks(keys, rows)).set_axis(pd.RangeIndex(-lead, len(frame)))
            return iter([cells.iloc[:lead], cells.iloc[lead:]])

        return list(self._log(replace(table, blocks=blocks), dt).chunks(CONTEXT))[-1]

    def _log(self, table: Table, dt: float | None) -> Log:
        table = by_series(table, [*self.outputs, *self.inputs], self.time, None, streamed=False)
        return Log(table, self.outputs, self.inputs, self.time, dt)


def gathered(head: pd.DataFrame, pieces: Sequence[Any], outputs: Any, inputs: Any, dt: float | None) -> Data:
    """Delayed frames as one table, fetched one at a time. Only the chosen channels stay in memory."""

    def blocks(keys: Sequence[int], rows: int) -> Iterator[pd.DataFrame]:
        start = 0
        for number, piece in enumerate(pieces, 1):
            (cells,) = frame_table(piece.compute()).blocks(keys, rows)
            table.done, start = number / len(pieces), start + len(cells)
            yield cells.set_axis(pd.RangeIndex(start - len(cells), start))

    table = replace(frame_table(head), blocks=blocks)
    series = by_series(table, [*listed(outputs), *listed(inputs)], None, None, streamed=False)
    return Log(series, outputs, inputs, dt=dt).read()
