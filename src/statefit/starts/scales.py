"""Subspace estimates over many time scales at once, from the summary of a bank of filters."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.model.chart import Chart, Uncertainty
from statefit.numerics.linalg import log_det, triangle
from statefit.starts.plant import Plant
from statefit.starts.subspace import regressed_plant
from statefit.summary.arx import Arx, significant
from statefit.summary.bank import Bank, as_windows
from statefit.summary.windows import Windows

BLOCKS = 20  # of the jackknife: few enough to be long, and enough for a spread that is good to a sixth
_PER_OCTAVE = 2  # poles of the first look; the second has the predictor's own
_LONGEST = 4096  # samples of memory, enough for modes at a ten-thousandth of the rate
_MOST_ENTRIES = 1500  # of a bank's row: the algebra is cubic in this
_MISSED = 0.02  # of a predictor's mode; the bias in damping goes as the square of this
_ROWS_PER_ENTRY = 8  # with fewer, the regression is mostly noise
_QUICK = 60  # rows for each of a bank's states, from which its sums are quicker by their recursion
_NEW = 1e-7  # of each entry's variance, what the earlier ones must leave unexplained: those sums have 12 digits
# Rows per channel for each sample of memory. At the lowest frequencies a bank has the regressors of a window seven
# times its memory. Past half the rows these explain the slow part of any noise, which then passes for modes.
_CROWDED = 13


@dataclass(frozen=True)
class Scales:
    """PBSID (Chiuso, 2007) with a bank's states as the past, and its responses as the future. `record` has no gaps."""

    record: Record
    bank: Bank
    feedthrough: bool

    @cached_property
    def _summary(self) -> tuple[Array, Windows, bool]:
        """The bank's sums, the same as a summary, and whether the quick way to them left enough digits."""
        if len(self.record) > _QUICK * len(self.bank) and not self.bank.poles.imag.any():
            windows = as_windows(gram := next(self.bank.quick_grams(self.record)), self.record)
            if (windows.R.diagonal() ** 2 > _NEW * gram.diagonal()).all():
                return gram, windows, True
        return (gram := next(self.bank.grams(self.record))), as_windows(gram, self.record), False

    @property
    def windows(self) -> Windows:
        return self._summary[1]

    @cached_property
    def _white(self) -> Array:
        return np.linalg.inv(Arx(self.windows, self.feedthrough).root)

    def _forecast(self, windows: Windows) -> Array:
        """From the bank's state to its share in the regression's future predictions."""
        size, d = len(self.bank), windows.width
        taps = (Arx(windows, self.feedthrough).coefficients[1 : 1 + size * d] @ self._white.T).reshape(size, d, -1)
        return np.einsum("kab,aij->bikj", self.bank.future, taps, optimize=True).reshape(size * d, -1)

    @cached_property
    def _own_forecast(self) -> Array:
        return self._forecast(self.windows)

    @cached_property
    def _strongest(self) -> tuple[Array, Array]:
        past = slice(1, 1 + len(self._own_forecast))
        spread = triangle(self.windows.R[past, past] @ self._own_forecast) / np.sqrt(self.windows.count)
        _, values, directions = sla.svd(spread, check_finite=False)
        return values, directions.T

    @property
    def singular_values(self) -> Array:
        return self._strongest[0]

    def states(self, order: int) -> Array:
        """The strongest states, as columns: directions in the future predictions."""
        return self._strongest[1][:, :order]

    def _columns(self, windows: Windows, weights: Array) -> tuple[Array, Array]:
        """The states with these weights on the bank's, and their next values, beside the columns of the summary."""
        later = (self.bank.recursion.T @ weights.reshape(len(self.bank), -1)).reshape(-1, weights.shape[1])
        return windows.R[:, 1 : 1 + len(weights)] @ weights, windows.R[:, 1:] @ later

    def plant(self, states: Array) -> Plant:
        columns = self._columns(self.windows, self._own_forecast @ states)
        return regressed_plant(self.windows, *columns, self.feedthrough)

    def pruned(self, states: Array) -> Iterator[Array]:
        """These states without their weakest mode, then without the next, and so on.

        Among slow filters noise can outrank a weak mode, which the strongest states then hold only in company.
        """
        poles, left = np.linalg.eig(self.plant(states).A.T)
        parts = [[v.real, v.imag] if pole.imag else [v.real] for pole, v in zip(poles, left.T, strict=True)]
        modes = [np.transpose(part) for pole, part in zip(poles, parts, strict=True) if pole.imag >= 0]
        R, m, n = self.windows.R, self.windows.outputs, states.shape[1]
        x = self._columns(self.windows, self._own_forecast @ states)[0]
        R = triangle(np.hstack([x, R[:, :1], R[:, -(self.windows.width if self.feedthrough else m) :]]))

        def left_without(mode: int) -> float:
            others = R[:, :n] @ np.hstack(modes[:mode] + modes[mode + 1 :])
            return log_det(triangle(np.hstack([others, R[:, n:]]))[-m:, -m:])

        while len(modes) > 1:
            del modes[min(range(len(modes)), key=left_without)]
            yield states @ np.hstack(modes)

    def replicates(self, states: Array, orders: list[int]) -> Iterator[list[Plant]]:
        """The plants on so many of the first states, in the same basis, with each of BLOCKS stretches left out."""
        whole, _, safe = self._summary
        quick = safe and len(self.record) > _QUICK * len(self.bank) * BLOCKS
        for gram in (self.bank.quick_grams if quick else self.bank.grams)(self.record, BLOCKS):
            windows = as_windows(whole - gram, self.record)
            now, later = self._columns(windows, self._forecast(windows) @ states)
            yield [regressed_plant(windows, now[:, :n], later[:, :n], self.feedthrough) for n in orders]

    def uncertainty(self, states: Array) -> Uncertainty:
        """The error bars of the plant on these states. They need no Jacobian, so they suit any size."""
        n, m = states.shape[1], self.record.outputs
        steps = [
            np.block([[A, B[:, :-1], K], [C, D[:, :-1], np.zeros((m, m))]])
            for ((A, B, C, D, K, _),) in self.replicates(states, [n])
        ]
        return Uncertainty(Chart(np.eye(n), np.zeros((n, m))), jackknife(np.array(steps)))

    def _ringing(self, plant: Plant) -> Array:
        """The complex poles of a plant's predictor, slowest first, damped enough to settle within the record."""
        poles = np.linalg.eigvals(plant.F).astype(complex)
        poles = poles[poles.imag > 0]
        poles = poles[np.argsort(-abs(poles))]
        return poles * np.minimum(1, (1 - 1 / Bank.longest_memory(self.record)) / abs(poles))

    def holds(self, plant: Plant) -> bool:
        """Whether the bank can express this plant's predictor."""
        return bool((self.bank.missed(self._ringing(plant)) < _MISSED).all())

    def tuned(self, plant: Plant) -> Scales:
        """With the poles of this plant's predictor added, so that the bank can hold its sharp peaks exactly."""
        poles = self._ringing(plant)
        poles = poles[self.bank.missed(poles) > _MISSED / 2][: max(_room(self.record) - len(self.bank), 0) // 2]
        return Scales(self.record, Bank(np.vstack([Bank.of(poles).poles, self.bank.poles])), self.feedthrough)


def jackknife(changes: Array) -> Array:
    """Replicates along the first axis, as steps that each take a standard normal number; widened as Student's t."""
    count = len(changes)
    return (changes - changes.mean(axis=0)) * np.sqrt((count - 1) / count * (1 + 3 / count))


def _room(record: Record) -> int:
    """The most states per channel that a bank may have."""
    return min(_MOST_ENTRIES, len(record) // _ROWS_PER_ENTRY) // record.z.shape[1]


def window_only(record: Record, feedthrough: bool, lags: int) -> Scales:
    return Scales(record, Bank.of(np.zeros(lags)), feedthrough)


def far_back(record: Record, feedthrough: bool, lags: int) -> Scales | None:
    """A window of `lags`, and slower filters for as far back as tells anything. None if the window holds it all."""
    longest = min(Bank.longest_memory(record), _LONGEST, len(record) / record.z.shape[1] / _CROWDED)
    lags = min(lags, _room(record) // 2) // 2 * 2
    if lags < 2 or (octaves := np.log2(longest / (shortest := lags / 4))) < 1:
        return None
    count = int(min(np.ceil(octaves * _PER_OCTAVE), _room(record) - lags)) // 2 * 2
    poles = np.append(np.zeros(lags), np.exp(-1 / np.geomspace(shortest, longest, count)))
    whole = Scales(record, Bank.of(poles), feedthrough)
    windows, d, m = whole.windows, record.z.shape[1], record.outputs
    # Each section's gain is in the rows of the triangle that its states head.
    # What the inputs pass straight through is taken out first: its chance likeness to a state would count as a gain.
    rows, through = windows.R[1 + lags * d : -d, -d:], Arx(windows, feedthrough).coefficients[len(windows.R) - d :]
    shares = ((rows[:, -m:] - rows[:, :-m] @ through) @ whole._white.T).reshape(count // 2, -1)
    gains, freedom = np.square(shares).sum(axis=1).cumsum(), shares.shape[1] * np.arange(1, len(shares) + 1)
    best = int((gains - 2 * freedom).argmax())
    if not significant(gains[best] / 1.5, freedom[best]):
        return None
    return whole if 2 * best + 2 == count else Scales(record, Bank.of(poles[: lags + 2 * best + 2]), feedthrough)
