"""From the readings to the candidate in which each output is a trend, cycles and noise."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted
from statefit.data.info import DisturbanceRow, Info, Lazy
from statefit.engine.tones.cycles import find_cycles
from statefit.engine.tones.regression import Cycle, ToneRows, has_peak
from statefit.likelihood.criteria import bic
from statefit.numerics.linalg import cholesky
from statefit.structures.candidate import Candidate
from statefit.structures.cycles.building import of_outputs
from statefit.structures.cycles.output import Output, fit_output
from statefit.structures.cycles.readings import SeriesReadings
from statefit.summary.arx import significant
from statefit.transforms.wide import Narrowed

MOST_STATES = 300  # a row then takes a filter about ten milliseconds
_LONG = 20_000  # rows, from which the search for cycles is dearer than a plain fit
_LAGS = 24  # of the errors, in the check of their whiteness
_SLIGHT = 0.05  # the share of the errors' variance that their past may foretell without harm


def cycles_in(readings: SeriesReadings, named: list[Cycle], search: bool = True) -> list[list[Cycle]]:
    """Each output's."""
    outputs = range(readings.record.outputs)
    long = len(readings.longest(0)) > _LONG
    if long and not named and not any(has_peak(readings.longest(i)) for i in outputs):
        return [[] for _ in outputs]
    return find_cycles([ToneRows.of(readings.longest(i)) for i in outputs], named, search)


def states_needed(cycles: list[list[Cycle]]) -> int:
    return sum(5 + 2 * sum(len(cycle.harmonics) for cycle in own) for own in cycles)


def tone_rows(readings: SeriesReadings, periods: list[Array], amplitudes: list[Array]) -> tuple[DisturbanceRow, ...]:
    """The tones of each of the record's outputs, in the user's names and units."""
    channels, names = readings.evidence.channels, readings.evidence.data.outputs
    if any(isinstance(step, Narrowed) for step in readings.evidence.transforms):
        return ()
    return tuple(
        DisturbanceRow("tone", names[i], float(size * channels.scale[i]), period=float(period))
        for i, own, sizes in zip(channels.live_outputs, periods, amplitudes, strict=True)
        for period, size in zip(own, sizes, strict=True)
    )


def described(cycles: list[Cycle]) -> str:
    found = [cycle for cycle in cycles if cycle.harmonics]
    return f"{counted(len(found), 'cycle')} of {counted(sum(len(cycle.harmonics) for cycle in found), 'tone')}"


@dataclass(frozen=True)
class Decomposed:
    readings: SeriesReadings
    outputs: list[Output]

    @classmethod
    def of(cls, readings: SeriesReadings, cycles: list[list[Cycle]], trend: bool | None = None) -> Decomposed:
        return cls(readings, [fit_output(readings.experiments(i), own, trend) for i, own in enumerate(cycles)])

    @cached_property
    def _errors(self) -> Array:
        """In standard deviations, and zero where nothing was read."""
        y = self.readings.record.y
        errors = np.zeros(y.shape)
        for i, output in enumerate(self.outputs):
            errors[~np.isnan(y[:, i]), i] = output.errors.errors / np.sqrt(output.errors.variances)
        return np.nan_to_num(errors)

    @cached_property
    def _correlation(self) -> Array:
        products = self._errors.T @ self._errors + 1e-6 * np.eye(len(self.outputs))
        return products / np.sqrt(np.outer(products.diagonal(), products.diagonal()))

    @cached_property
    def lack_of_fit(self) -> tuple[float, int]:
        """Box and Pierce's statistic of the errors against their past, and its freedom."""
        e = np.linalg.solve(cholesky(self._errors.T @ self._errors).T, self._errors.T).T
        lags = range(1, max(min(_LAGS, len(e) // 5), 1) + 1)
        statistic = sum(np.square(e[lag:].T @ e[:-lag]).sum() for lag in lags) * self.readings.count / e.shape[1]
        return float(statistic), len(lags) * e.shape[1] ** 2

    @property
    def fits(self) -> bool:
        statistic, freedom = self.lack_of_fit
        return not (significant(statistic, freedom, 1e-4) and statistic > freedom + _SLIGHT * self.readings.count)

    @property
    def is_plain(self) -> bool:
        """Whether it has neither a trend nor a cycle."""
        return not any(output.point.trend or len(output.amplitudes) for output in self.outputs)

    @property
    def may_be_modes(self) -> bool:
        """Whether a cycle's strongest tone changes so much that a damped mode, driven by noise, would look the same."""
        return any(
            output.changes[own][output.amplitudes[own].argmax()] > 0.5
            for output in self.outputs
            for own in np.equal.outer(np.unique(output.series.tones.cycle), output.series.tones.cycle)
        )

    def candidate(self) -> Candidate:
        readings, outputs, m = self.readings, self.outputs, len(self.outputs)
        cycles = [
            max(alike, key=lambda one: len(one.harmonics)) for alike in zip(*(o.cycles for o in outputs), strict=True)
        ]
        count = sum(output.parameters for output in outputs) + m * (m - 1) // 2 + searched(cycles)
        cost = sum(output.cost for output in outputs) + readings.count / m * np.linalg.slogdet(self._correlation)[1]
        periods = [1 / output.series.tones.frequency for output in outputs]
        rows = tone_rows(readings, periods, [output.scale * output.amplitudes for output in outputs])
        info = Info("auto", focus="prediction", lack_of_fit=np.divide(*self.lack_of_fit).item(), disturbances=rows)
        model = Lazy(lambda: readings.evidence.model(of_outputs(outputs, self._correlation), info, False))
        parts = ["a trend"] * any(output.point.trend for output in outputs) + [described(cycles)] * bool(
            periods[0].size or rows
        )
        return Candidate(
            " and ".join(parts) or "noise", model, bic(cost, count, readings.each), parameters=count, fits=self.fits
        )


def searched(cycles: list[Cycle]) -> int:
    """What their frequencies count as, in parameters. The error of each falls as the cube of the root of the rows."""
    return 3 * sum(bool(cycle.harmonics) and not cycle.named for cycle in cycles)
