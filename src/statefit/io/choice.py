"""The rows of a log that a user chooses, by time and by a condition on its columns, which is never run as code."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.data import Data
from statefit.data.dates import row_in_words
from statefit.io.cells import SWITCH, Kind
from statefit.io.log import Log, listed
from statefit.io.table import Column, Table, folded, some_of
from statefit.io.timing.stamps import local_time
from statefit.io.units import seconds_in

_OPERATORS = {
    **dict.fromkeys(["==", "="], operator.eq),
    **dict.fromkeys(["!=", "<>"], operator.ne),
    **{"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt},
}
_LONGEST = 2000  # letters of a condition
_TOKEN = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|(==|!=|<>|<=|>=|[=<>])|([^\s=<>!"']+))""")
_JOINTS = {"and": "and", "&": "and", "&&": "and", "or": "or", "|": "or", "||": "or"}
_EXAMPLE = (
    """Write such as "MODE == AUTO" or "flow > 2.5 and MODE != MAN", with quotes around a name that needs them."""
)
_TIME = re.compile(r"(\d+\.?\d*(?:e\d)?|\.\d+)\s*([a-zμµ]*)", re.IGNORECASE)


@dataclass(frozen=True)
class RowTest:
    """A column, a sign and a value, which is a number or a word."""

    name: str
    sign: str
    value: str

    @property
    def number(self) -> float | None:
        try:
            number = float(self.value.replace(",", "."))
        except ValueError:
            return None
        return number if np.isfinite(number) else None


def parsed(condition: str) -> list[list[RowTest]]:
    """The comparisons, in the groups that `or` separates. Within a group all must hold."""

    def refusal(cause: str) -> ValueError:
        return ValueError(f"The condition {condition[:80]!r} {cause}. {_EXAMPLE}")

    if len(condition) > _LONGEST:
        raise refusal(f"is longer than {_LONGEST} letters")
    groups: list[list[RowTest]] = [[]]
    sides: list[list[str]] = [[]]
    signs: list[str] = []
    rest = f"{condition} and"
    while rest:
        if not (token := _TOKEN.match(rest)):
            raise refusal(f"cannot be read from {rest.removesuffix(' and').strip()[:20]!r} on")
        rest, sign, bare = rest[token.end() :], token[3], token[4]
        if sign:
            signs.append(sign)
            sides.append([])
        elif not (joint := _JOINTS.get((bare or "").lower())):
            sides[-1].append(bare or token[1] or token[2] or "")
        elif len(signs) != 1 or not all(sides):
            raise refusal("needs a column, one of == != < <= > >=, and a value, between each 'and' or 'or'")
        else:
            one = RowTest(" ".join(sides[0]), signs[0], " ".join(sides[1]))
            if one.number is None and _OPERATORS[one.sign] not in (operator.eq, operator.ne):
                raise refusal(f"has {one.sign} before {one.value[:30]!r}, which is no number")
            groups[-1].append(one)
            groups += [[]] * (joint == "or")
            sides, signs = [[]], []
    return groups


class _Test:
    """Turns a column's cells into 1 where a comparison holds and 0 where it does not. An empty cell gives NaN."""

    def __init__(self, table: Table, comparison: RowTest) -> None:
        self._table, self.comparison = table, comparison
        self.words: dict[str, None] = {}  # some of those that the column holds
        self.matched = False
        found = table.find(comparison.name)
        if len(found) > 1 or found[0][0].kind is Kind.STAMP:
            what = "several columns" if len(found) > 1 else "time stamps. Choose times with --from and --to"
            raise DataError(f"The condition compares {comparison.name!r}, which holds {what}.")
        self._plain = found[0][0]
        self.column: Column = replace(self._plain, unit="", test=self)

    def __str__(self) -> str:
        """Its name as a channel."""
        return f"{self.comparison.name} {self.comparison.sign} {self.comparison.value}"

    def __call__(self, frame: pd.DataFrame) -> Array:
        holds, number = _OPERATORS[self.comparison.sign], self.comparison.number
        if number is not None:
            values = self._table.numbers(frame, self._plain)[0].real
            return np.where(np.isnan(values), np.nan, holds(values, number))
        places, cells = pd.factorize(frame[self._plain.key])
        words = [cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell) for cell in cells]
        self.words |= dict.fromkeys(word.strip() for word in words[:8] if len(self.words) < 8)
        wanted = folded(self.comparison.value)
        # The reader may have turned a switch's words into its numbers already.
        spellings = {wanted, *([str(SWITCH[wanted]), f"{SWITCH[wanted]}.0"] if wanted in SWITCH else [])}
        same = [folded(word) in spellings for word in words]
        self.matched |= any(same)
        return np.array(
            [*(holds(each, True) if word.strip() else np.nan for each, word in zip(same, words, strict=True)), np.nan]
        )[places]


class ChosenLog(Log):
    """The rows where a condition holds, from `start` to `stop`. Each run of them is an experiment.

    Each comparison is read as one more input, so it follows the outputs' times as those do, and is then dropped.
    start, stop: a date, or a time since the first row such as "90" or "2 h".
    """

    def __init__(
        self,
        table: Table,
        outputs: Any,
        inputs: Any,
        *timing: Any,
        where: str | None,
        start: str | None,
        stop: str | None,
    ) -> None:
        self._where, self._start, self._stop = where, start, stop
        self._groups = [] if where is None else parsed(where)
        self._tests = [_Test(table, one) for one in dict.fromkeys(one for group in self._groups for one in group)]
        if self._tests and not listed(outputs):
            raise ValueError("A condition chooses among an output's rows, and none is read here. Use --from and --to.")
        super().__init__(table, outputs, [*listed(inputs), *(test.column for test in self._tests)], *timing)
        self._passed, self._latest = 0, np.full(len(self._tests), np.nan)
        self._span: list[str] = []
        self.chosen = 0

    def read(self, progress: Callable[[float], None] | None = None) -> Data:
        data, mask = self._masked(super().read(progress))
        self._check()
        return data if mask.all() else data.where(mask)

    def chunks(self, rows: int) -> Iterator[tuple[Data, bool]]:
        if self._is_read_whole:
            yield self.read(), False
            return
        running = False
        for chunk, continues in super().chunks(rows):
            data, mask = self._masked(chunk)
            if mask.any():
                yield data.where(mask), bool(continues and running and mask[0])
            running = mask[-1]
        self._check()

    def _masked(self, data: Data) -> tuple[Data, Array]:
        """The next rows without the comparisons' channels, and a mask of those that are chosen."""
        count, mask = len(data.inputs) - len(self._tests), np.ones(len(data), bool)
        if self._tests:
            # A column that is written only when it changes, or that lost a row, stays as it was.
            states = pd.DataFrame(np.vstack([self._latest, data.u[:, count:].real])).ffill().to_numpy()
            self._latest = states[-1]
            holds = {test.comparison: state > 1 - 1e-6 for test, state in zip(self._tests, states[1:].T, strict=True)}
            mask = np.any([np.all([holds[one] for one in group], axis=0) for group in self._groups], axis=0)
        for text, option in (self._start, "--from"), (self._stop, "--to"):
            mask &= True if text is None else self._within(data, text, option)
        self._span = [*(self._span[:1] or [self._in_words(data, 0)]), self._in_words(data, len(data) - 1)]
        self._passed, self.chosen = self._passed + len(data), self.chosen + int(mask.sum())
        return data.with_first_inputs(count), mask

    def _elapsed(self, data: Data) -> Array:
        """Since the first row: in seconds, or in rows if there is no sample time."""
        if self.seconds is not None:
            return self.seconds
        return (self._passed + np.arange(len(data))) * (data.dt or 1.0)

    def _in_words(self, data: Data, row: int) -> str:
        return (
            row_in_words(data, row)
            if data.dates is not None
            else f"{self._elapsed(data)[row]:g}" + " s" * bool(data.dt)
        )

    def _within(self, data: Data, text: str, option: str) -> Array:
        """A mask of the rows on the right side of one end, which counts as inside."""
        opens = option == "--from"
        if (time := _TIME.fullmatch(text.strip())) and (unit := seconds_in(time[2] or "s")):
            if time[2] and not data.dt:
                raise DataError(
                    f"{self.table.source} has no sample time, so {option} takes a row's number. Or give --dt."
                )
            past = (self._elapsed(data) - float(time[1]) * unit) / (data.dt or 1.0)
            return past > -1e-3 if opens else past < 1e-3
        if data.dates is None or self.clock is None:
            raise DataError(
                f"{self.table.source} has no dates, so {option} takes a time since the first row, such as 90 or 2h, "
                f"not {text[:40]!r}."
            )
        if (date := local_time(text, self.clock.orders, self.clock.ahead)) is None:
            raise DataError(
                f"{option} takes a date such as '2024-03-05 14:00', or a time such as 2h, not {text[:40]!r}."
            )
        if opens or ":" in text:
            return data.dates >= date if opens else data.dates <= date
        return data.dates < date + np.timedelta64(1, "D")

    def _check(self) -> None:
        """Once all is read. A word that the column never holds is a slip, even where some rows are left."""
        for test in self._tests:
            if (
                (one := test.comparison).number is None
                and not test.matched
                and (not self.chosen or len(self._tests) == 1)
            ):
                raise DataError(
                    f"{one.name!r} in {self.table.source} is never {one.value[:40]!r}. It holds such as "
                    f"{some_of([word[:30] for word in test.words])}. Correct the condition."
                )
        if not self.chosen:
            given = {"--where": self._where, "--from": self._start, "--to": self._stop}
            asked = " ".join(f"{option} {text[:80]!r}" for option, text in given.items() if text is not None)
            raise DataError(
                f"No row of {self.table.source} is left by {asked}. It runs from {' to '.join(self._span)}."
            )
