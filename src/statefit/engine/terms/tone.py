"""Steady tones: mains hum, a day's swing of the ambient temperature, or all the harmonics of a cycle."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.info import DisturbanceRow
from statefit.engine.noise import WHITE
from statefit.engine.term import Block, Carrier, DisturbanceStates, Event, Move, Naming, Unknown
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.tones.periodogram import peaks, periodogram, place_of, turning

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis
    from statefit.engine.record import OutputRecord

MOST_TONES = 4  # that are searched one by one; more are a cycle's harmonics, or coloured noise
_RINGS = 0.15  # the damping below which a pair of lags can pass for a tone
_DOMINANT = 0.3  # of the noise's variance: a tone this strong may be what the noise's colour stands for


@dataclass(frozen=True)
class Tone(Event):
    """A cosine and a sine at a `frequency`, in cycles per sample."""

    kind, family = "tone", "tones"

    frequency: float

    @property
    def frequencies(self) -> tuple[float, ...]:
        return (self.frequency,)

    def blocks(self, hypothesis: Hypothesis) -> tuple[Block, ...]:
        return tuple([Block(_waves, (frequency,)) for frequency in self.frequencies])

    def unknowns(self, hypothesis: Hypothesis, span: float) -> list[Unknown]:
        return [Unknown(self.frequency, 1 / (2 * np.pi * span), 1 / span, 0.5)]

    def at(self, values: Sequence[float]) -> Self:
        return type(self)(values[0])

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """The strongest line in the errors; and one in place of the coloured noise that has stood in for it.

        Under an input of a few tones, that follows a tone so well that the errors no longer show it.
        """
        hypothesis = fit.hypothesis
        if len(hypothesis.all(cls)) >= MOST_TONES:
            return
        for tone in _strongest(fit, fit.errors, 2 * enough):
            yield Move(hypothesis.adding(tone))
        if hypothesis.noise.order:
            for tone in _strongest(fit, fit.residual, _DOMINANT * fit.count):
                yield from (Move(hypothesis.adding(tone).with_noise(noise)) for noise in (hypothesis.noise, WHITE))

    def retimed(self, factor: float, time_of: Callable[[float], float]) -> Self:
        return replace(self, frequency=self.frequency / factor)

    def describe(self, fit: Fit, naming: Naming) -> Iterator[DisturbanceRow]:
        for frequency, pair in zip(self.frequencies, fit.weights_of(self).reshape(-1, 2), strict=True):
            yield DisturbanceRow("tone", naming.output, float(np.hypot(*pair) * naming.scale), period=1 / frequency)

    def with_states(self, states: DisturbanceStates, fit: Fit) -> DisturbanceStates:
        """A real tone is never quite steady: the gain lets a filter follow it over about the record's length."""
        A, C, K = states
        for frequency in self.frequencies:
            turn = turning(np.array([min(frequency, 0.5)]))[0]
            A, C = sla.block_diag(A, turn), np.append(C, np.eye(len(turn))[0])
            K = np.append(K, turn[:, 0] * 2 / len(fit.record))
        return DisturbanceStates(A, C, K)


def fewest_repeats(fit: Fit) -> float:
    """How often a tone must repeat in the record. Where an input seldom moves, a slow one could steal its response."""
    seldom = any(path.input in fit.record.inputs.few_moves for path in fit.hypothesis.all(Carrier))
    return 5 if seldom else 1.5


def rings(fit: Fit) -> list[Tone]:
    """A tone for each lightly damped resonance that is ringing when the record begins, and so may be following one."""
    lags = [lag for path in fit.hypothesis.paths for lag in path.lags.tolist() if fit.hypothesis.first(InitialState)]
    periods = [2 * np.pi * abs(lag) for lag in lags if lag.imag > 0 and lag.real < _RINGS * abs(lag)]
    return [Tone(1 / period) for period in periods if 2 < period < fit.record.span / fewest_repeats(fit)]


def _strongest(fit: Fit, signal: Array, enough: float) -> Iterator[Tone]:
    """The strongest tone in a signal, if it explains `enough` in units of the signal's variance."""
    record, rows = fit.record, np.flatnonzero(fit.counted)
    values = signal[rows]
    power = periodogram(values / np.sqrt(values @ values / len(rows) + 1e-300), rows, len(record))
    for frequency in peaks(power, len(record), fewest_repeats(fit), np.zeros(0), 1):
        if frequency < 0.5 and power[place_of(np.array(frequency), power)] > enough:
            yield Tone(frequency * len(record) / (record.times[-1] + 1))


def _waves(record: OutputRecord, frequency: float) -> Array:
    angles = 2 * np.pi * frequency * record.times
    return np.array([np.cos(angles), np.sin(angles)])
