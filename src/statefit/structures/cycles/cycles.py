"""`Cycles`: the structure of trends and cycles, for periods that the user knows."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np

from statefit.basics.errors import DataError
from statefit.data.options import Options
from statefit.engine.tones.regression import Cycle
from statefit.sources.source import Source
from statefit.structures.candidate import Candidate
from statefit.structures.cycles.fitting import MOST_STATES, Decomposed, cycles_in, states_needed
from statefit.structures.cycles.readings import SeriesReadings
from statefit.structures.process import readings as process
from statefit.structures.process.fitting import ProcessField
from statefit.structures.process.process import Process
from statefit.structures.process.searching import Searches


@dataclass(frozen=True)
class Cycles:
    """Each output is a trend, cycles with their harmonics, and coloured noise. Trend and cycles may change slowly.

    With inputs, the cycles are steady, and stand beside a process model.

    periods: one or several, each a `timedelta` or a number of seconds; of samples where `dt` is unknown. They are
        taken as exact, and the record need hold them only once.
    others: whether to look for more cycles than those.
    trend: whether the level may move. None leaves that to the data.
    """

    periods: Any = ()
    others: bool = True
    trend: bool | None = None

    def __post_init__(self) -> None:
        several = isinstance(self.periods, Iterable) and not isinstance(self.periods, str)
        object.__setattr__(self, "periods", tuple(self.periods) if several else (self.periods,))
        for period in self.periods:
            if not 0 < _length(period) < np.inf:
                raise ValueError(f"A period must be a positive number or a timedelta, not {period!r}.")
        if not isinstance(self.others, bool) or not isinstance(self.trend, bool | None):
            raise ValueError("others must be True or False, and trend True, False or None.")

    def named(self, dt: float | None, span: int) -> list[Cycle]:
        """The periods, in a record of this sample time and so many rows."""
        if not dt and any(isinstance(period, timedelta | np.timedelta64) for period in self.periods):
            raise DataError("The record has no sample time, so a period must be a number of samples. Or give dt.")
        found = sorted({_length(period) / (dt or 1.0) for period in self.periods}, reverse=True)
        for samples in found:
            if not 2 <= samples <= span:
                raise DataError(
                    f"A period of {samples:.6g} samples cannot be seen: it must lie between 2 and the record's {span}. "
                    + (f"Periods are in seconds, and dt is {dt:g} s." if dt else "Periods are in samples here.")
                )
        return [Cycle(1 / samples, (), named=True) for samples in found]

    def candidates(self, source: Source, options: Options) -> list[Candidate]:
        if options.order or not options.free_to_choose:
            raise ValueError("Cycles chooses its own states. Leave out order, integrators, stable and focus.")
        if source.data.inputs:
            return self._beside_process(source, options)
        if (evidence := source.excerpt()) is None or (readings := SeriesReadings.of(evidence)) is None:
            raise DataError("Cycles needs the samples, with readings of every output. Pass the record itself to fit.")
        cycles = cycles_in(readings, self.named(source.data.dt, len(readings.longest(0))), self.others)
        if (states := states_needed(cycles)) > MOST_STATES:
            raise DataError(f"These cycles take {states} states, and the limit is {MOST_STATES}. Fit fewer outputs.")
        return [Decomposed.of(readings, cycles, self.trend).candidate()]

    def _beside_process(self, source: Source, options: Options) -> list[Candidate]:
        if self.trend is not None:
            raise ValueError("With inputs, whether the level wanders is chosen from the data. Leave out trend.")
        if (evidence := source.excerpt()) is None or evidence.whole is None:
            raise DataError("Cycles needs samples in which the outputs move. Pass the record itself to fit.")
        readings = process.Readings.of(*evidence.whole)
        named = tuple(self.named(source.data.dt, len(readings.record)))
        constraints = [
            replace(one, cycles=named, other_cycles=self.others) for one in Process().constraints(evidence, options)
        ]
        if not (field := ProcessField(Searches(evidence, readings, constraints, None)).likeliest()):
            raise DataError(
                f"No model with these cycles can be fitted to {len(readings.record)} samples. Record for longer."
            )
        return field


def _length(period: Any) -> float:
    if isinstance(period, timedelta | np.timedelta64):
        return float(np.timedelta64(period) / np.timedelta64(1, "s"))
    return float(period) if isinstance(period, Real) and not isinstance(period, bool) else np.nan
