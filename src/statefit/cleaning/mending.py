"""Finding a record's spikes, and imputed values for them and for its gaps, by turns with the high-order ARX model.

On a long record the turns are taken on a pilot, a few stretches from all over it. The pilot's regression then
mends all the rows, and stands if the summary of those bears it out.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning import screening, spikes
from statefit.cleaning.bursts import bursts, without_wild_errors
from statefit.cleaning.control_law import LIKELY, control_share
from statefit.cleaning.imputation import conditional, informed, interpolated
from statefit.data.record import Record
from statefit.numerics.linalg import log_det, triangle
from statefit.numerics.tails import heavy_tailed
from statefit.summary.arx import Arx, has_feedback
from statefit.summary.whitening import Residuals, Whitening, joint_whitening_of, whitening_of
from statefit.summary.windows import Windows, summarise

_STRETCHES = 8  # of a pilot
_PILOT = 50  # its least rows for each entry of a window: its regression then adds 2% to the errors' variance
_PART = (
    20  # the record's rows for each of the pilot's, so that what imputed values take of its error stays below chance
)
_FAIR, _FOREIGN = 0.08, 0.3  # a regression that adds more needs further turns; or has not seen what the record holds
_QUICK = 0.1  # the share of imputed values below which one turn leaves next to nothing of the first guess
_SETTLED = 0.01  # the change in a turn, of the errors' level and of the set of spikes, that counts as none


def pilot_of(record: Record, lags: int) -> Record | None:
    """Stretches from all over the record, as experiments of their own. None unless they are a small part of it."""
    length = max(_PILOT * (lags + 1) * record.z.shape[1], 4000, len(record) // _PART) // _STRETCHES
    if len(record) < 4 * _STRETCHES * length:
        return None
    rows = (np.linspace(0, len(record) - length, _STRETCHES).astype(int)[:, None] + np.arange(length)).ravel()
    inner = np.searchsorted(rows, record.edges)
    pilot = Record(record.z.take(rows, axis=0), record.inputs, np.union1d(inner, length * np.arange(_STRETCHES)))
    return pilot if 2 * np.maximum(np.diff(pilot.edges) - lags, 0).sum() > len(pilot) else None


def mended(record: Record, lags: int, feedthrough: bool | None, pilot: Record | None) -> Mending:
    if pilot is not None:
        first = Mending(pilot, lags, feedthrough)
        first.settle(roughly=True)
        if not first.mostly_imputed and (mending := Mending(record, lags, feedthrough)).follow(first):
            return mending
    mending = Mending(record, lags, feedthrough)
    mending.settle()
    mending.review()
    return mending


class Mending:
    """filled: the record with imputed values. lost, bad: flat masks of the gaps and of the outputs' spikes.

    unknown: the sorted cells of both, which hold the imputed values.
    mostly_imputed: no run of rows was whole enough to learn from, as with a slow sensor. The imputed values then
        say as much about the first guess as about the plant.
    piloted: whether a pilot's regression did the mending.
    residuals: the errors of `filled` under the latest regression.
    """

    residuals: Residuals
    piloted = False

    def __init__(self, record: Record, lags: int, feedthrough: bool | None) -> None:
        self.record, self.lags, self.feedthrough = record, lags, feedthrough
        self.short, self.width = min(lags, max(3, 8 // record.outputs)), record.z.shape[1]
        self.lost, self.sure = np.isnan(record.z).ravel(), np.zeros(record.z.size, bool)
        rows, outputs = spikes.wild_at_the_start(record, lags)
        self.sure[rows * self.width + record.inputs + outputs] = True
        self.bad, self.hunting, self.mostly_imputed = self.sure.copy(), False, False
        self.scores: spikes.Scores | None = None
        self._changed: list[Array] = []  # cells, since they were last scored
        self.filled = interpolated(self.gapped() if len(rows) else record)
        if self.filled is record:
            self.filled = record.with_samples(record.z.copy())
        self.unknown = np.flatnonzero(self.lost | self.bad)
        self.inputs_too = bool((self.unknown % self.width < record.inputs).any())
        self.intermittent = screening.event_sizes(record.y) > 0

    @cached_property
    def anchor(self) -> Array:
        """A straight line may be off by a step or so. Once a short regression has had its say, much less."""
        return 1 / (np.square(np.diff(self.filled.z[:: 1 + len(self.record) // 50_000], axis=0)).mean(axis=0) + 1)

    @cached_property
    def through(self) -> bool:
        """Whether the inputs of the same row are regressors.

        A controller's answer gives away the reading that it answers to, until the setpoint moves. With that input
        among the regressors, each such move would look like a spike.
        """
        if self.feedthrough:
            return True
        short = summarise(self.filled.head(50_000), min(self.lags, 8))
        return not (has_feedback(short) or control_share(self.filled, short) > LIKELY)

    @cached_property
    def step(self) -> Array:
        return spikes.resolution(self.record.y)

    @cached_property
    def windows(self) -> Windows:
        """The summary, once the imputed values are final."""
        return summarise(self.filled, self.lags)

    def _set_aside(self, cells: Array) -> None:
        fresh = np.sort(cells[~(self.lost[cells] | self.bad[cells])])
        fresh = fresh[np.diff(fresh, prepend=-1) > 0]
        self.bad[fresh], self.unknown = True, np.insert(self.unknown, np.searchsorted(self.unknown, fresh), fresh)

    def _unknown_rows(self) -> Array:
        rows = np.zeros(len(self.record), bool)
        rows[self.unknown // self.width] = True
        return rows

    def gapped(self) -> Record:
        """The record with its spikes as missing readings."""
        z = self.record.z.copy()
        z.reshape(-1)[self.bad] = np.nan
        return self.record.with_samples(z)

    def settle(self, roughly: bool = False) -> None:
        """Take turns to the end; or `roughly`, where only the regression is wanted."""
        self.mostly_imputed = not self._on_whole_windows(roughly) and bool(self.lost.any())
        if self.mostly_imputed:
            self.filled = informed(self.filled, (self.lost | self.bad).reshape(-1, self.width), self.lags)
        self._on_all_windows(1 if roughly and len(self.unknown) < _QUICK * self.record.y.size else 16)

    def follow(self, pilot: Mending) -> bool:
        """Mend under a pilot's regression. False if that turns out not to suit the record."""
        self.through, self.anchor, self.hunting = pilot.through, pilot.anchor, pilot.hunting
        windows, self.piloted = pilot.windows, True
        if Arx(windows, True).exact:
            return False
        self._bursts(windows.shortened(self.short))
        self._adopt(windows)
        for turn in range(8):
            was = self.bad.copy()
            self._hunt(locally=turn > 0)
            if self._settled(was):
                break
        self.review()
        excess = _excess(self.residuals.whitening, self.windows, self.through)
        if not (excess < _FOREIGN and (2 * _news(windows) > _news(self.windows)).all()):
            return False
        # Under heavy tails the excess is that of a few huge events, which no regression foretells.
        if excess > _FAIR and not heavy_tailed(self.residuals.sizes()[self.residuals.whole], self.record.outputs):
            del self.windows
            self._on_all_windows()
            self.review()
        return True

    def _bursts(self, trimmed: Windows) -> None:
        cells = bursts(self.filled, whitening_of(trimmed, self.through))
        cells = cells[~self.lost[cells] & ~self.intermittent[cells % self.width - self.record.inputs]]
        self._set_aside(cells)
        self.hunting |= bool(len(cells))

    def _settled(self, was: Array) -> bool:
        return bool(np.count_nonzero(self.bad != was) <= _SETTLED * np.count_nonzero(self.bad))

    def _on_whole_windows(self, roughly: bool) -> bool:
        """The first turns, on short windows that hold no imputed value. False if there are too few of those.

        Poor imputed values teach the regression their own errors, and it is slow to unlearn them.
        """
        level = np.inf
        if trimmed := without_wild_errors(self.filled, self._unknown_rows(), self.short, self.through):
            self._bursts(trimmed)
            self.hunting = True
            self._adopt(trimmed)
            for _ in range(2):  # one spike can hide its neighbour
                self._hunt()
            if roughly and len(self.unknown) < _QUICK * self.record.y.size:
                return True
        for _ in range(10):
            windows = summarise(self.filled, self.short, self._unknown_rows())
            if windows.count < max(3 * len(windows.R), 0.05 * len(self.record)):
                break
            before, level = level, _level(windows)
            if before - level < 0.3:
                break
            self._adopt(windows)
            self._hunt()
            if not len(self.unknown):
                break
        return level < np.inf

    def _on_all_windows(self, most: int = 16) -> None:
        """Turns at the full length, until the spikes and the level of the errors have settled."""
        level = np.inf
        for turn in range(most):
            warm = turn > 1 or not self.mostly_imputed  # the first guess's own errors are not spikes
            if warm:
                self.anchor = np.maximum(self.anchor, 0.05)
            windows, was = summarise(self.filled, self.lags), self.bad.copy()
            before, level = level, _level(windows)
            self._adopt(windows)
            if warm:
                self._hunt()
            if not len(self.unknown) or (warm and abs(before - level) < _SETTLED and self._settled(was)):
                return

    def review(self) -> None:
        """Put back the readings that are not spikes after all. Each may clear its neighbours in turn."""
        for _ in range(4):
            if not (self.scores and len(doubted := np.flatnonzero(self.bad & ~self.sure))):
                return
            kept = self.scores.convicted(doubted, self.record.z.take(doubted) - self.filled.z.take(doubted))
            self._put_back(doubted[~kept])
            if kept.mean() > 0.97:
                return

    def _adopt(self, windows: Windows) -> None:
        """Renew the imputed values under this summary's regression."""
        whitening = whitening_of(windows, self.through)
        self.residuals, self._arx = Residuals(whitening, self.filled), Arx(windows.shortened(whitening.lags), True)
        self._joint = Residuals(joint_whitening_of(windows), self.filled) if self.inputs_too else None
        self._renew(self.unknown, 1.0)

    def _hunt(self, locally: bool = False) -> None:
        """Look for spikes, and impute their values. Earlier ones are judged again; `locally`, near new ones only."""
        record, residuals = self.record, self.residuals
        if not self.hunting and not self._arx.exact:
            self.hunting = spikes.unruly(residuals.sizes()[residuals.whole], record.outputs)
        if not self.hunting:
            return
        if not (locally and self.scores and self.scores.caught_up(np.concatenate(self._changed))):
            self.scores = spikes.Scores(residuals, np.maximum(self.step, 10 * self._arx.resolution))
        scores, self._changed = self.scores, [np.empty(0, int)]
        unknown = self.unknown
        suspects = scores.suspects(unknown[unknown % self.width >= record.inputs] // self.width)
        self._set_aside(suspects := suspects[~self.lost[suspects]])
        if not len(unknown := self._near(self.unknown, suspects) if locally else self.unknown):
            return
        likeliest, deviation = conditional(self._joint or residuals, unknown, self.anchor)
        doubted, noise = self.bad[unknown] & ~self.sure[unknown], min(1.0, scores.typical.mean())
        cells = unknown[doubted]
        cleared = cells[~scores.confirmed(cells, record.z.take(cells) - likeliest[doubted])]
        self._put(unknown, likeliest + noise * deviation)
        if len(cleared):
            self._put_back(cleared)
            self._renew(self._near(unknown[self.lost[unknown] | self.bad[unknown]], cleared), noise)

    def _near(self, cells: Array, others: Array) -> Array:
        """Those of the cells that share a window with any of the others."""
        others, reach = np.sort(others), (self.residuals.whitening.lags + 1) * self.width
        return cells[np.searchsorted(others, cells - reach) < np.searchsorted(others, cells + reach)]

    def _renew(self, cells: Array, noise: float) -> None:
        if len(cells):
            likeliest, deviation = conditional(self._joint or self.residuals, cells, self.anchor)
            self._put(cells, likeliest + noise * deviation)

    def _put_back(self, cells: Array) -> None:
        self.bad[cells], self.unknown = False, np.delete(self.unknown, np.searchsorted(self.unknown, cells))
        self._put(cells, self.record.z.take(cells))

    def _put(self, cells: Array, values: Array) -> None:
        change = values - self.filled.z.take(cells)
        self._changed.append(cells)
        self.filled.z.reshape(-1)[cells] = values
        for residuals in filter(None, (self.residuals, self._joint)):
            residuals.follow(cells, change)


def _level(windows: Windows) -> float:
    """The log of the variance of the regression's errors, averaged over the outputs."""
    return log_det(Arx(windows, True).root) / windows.outputs


def _excess(whitening: Whitening, windows: Windows, through: bool) -> float:
    """The share by which a filter's errors have more variance than those of the summary's own regression."""
    arx = Arx(windows.shortened(whitening.lags), through)
    given, own = (log_det(triangle(arx.windows.R @ weights)) for weights in (whitening.weights, arx.whitener))
    return (given - own) / windows.outputs


def _news(windows: Windows) -> Array:
    """For each input, the size of what its past does not foretell."""
    return abs(windows.R.diagonal()[-windows.width : -windows.outputs]) / np.sqrt(windows.count)
