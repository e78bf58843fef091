"""Finding a record's spikes, and stand-ins for them and for its gaps, by turns with the long regression."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array, any_in_row
from statefit.cleaning import screening, spikes
from statefit.cleaning.bursts import bursts, without_wild_errors
from statefit.cleaning.control_law import LIKELY, control_share
from statefit.cleaning.imputation import conditional, informed, interpolated
from statefit.data.record import Record
from statefit.numerics.linalg import log_det
from statefit.summary.arx import Arx, has_feedback
from statefit.summary.whitening import Whitening, joint_whitening_of, whitening_of
from statefit.summary.windows import Windows, summarise


class Mending:
    """filled: the record with stand-ins. bad: a mask of the outputs' spikes.

    guessed: no run of rows was whole enough to learn from, as with a slow sensor. The stand-ins then say as much
        about the first guess as about the plant.
    """

    def __init__(self, record: Record, lags: int, feedthrough: bool | None) -> None:
        self.record, self.lags, self.lost = record, lags, np.isnan(record.z)
        self.sure = np.zeros(record.y.shape, bool)
        self.sure[spikes.wild_at_the_start(record, lags)] = True
        self.bad, self.hunting, self.guessed = self.sure.copy(), False, False
        self.scores: spikes.Scores | None = None
        self.filled = interpolated(record.with_samples(np.where(self.unknown, np.nan, record.z)))
        self.draws = np.random.default_rng(0).standard_normal(record.z.shape, np.float32)
        # A straight line may be off by a step or so. Once a short regression has had its say, much less.
        self.anchor = 1 / (np.square(np.diff(self.filled.z[:: 1 + len(record) // 50_000], axis=0)).mean(axis=0) + 1)
        # A controller's answer gives away the reading that it answers to, until the setpoint moves. With that input
        # among the regressors, each such move would look like a spike.
        short = summarise(self.filled.head(50_000), min(lags, 8))
        self.through = bool(feedthrough) or not (has_feedback(short) or control_share(self.filled, short) > LIKELY)
        self.step, self.intermittent = spikes.resolution(record.y), screening.event_sizes(record.y) > 0

    @property
    def unknown(self) -> Array:
        unknown = self.lost.copy()
        unknown[:, self.record.inputs :] |= self.bad
        return unknown

    def run(self) -> None:
        self.guessed = not self._on_whole_windows() and bool(self.lost.any())
        if self.guessed:
            self.filled = informed(self.filled, self.unknown, self.lags)
        self._on_all_windows()
        self._review()

    def _on_whole_windows(self) -> bool:
        """The first turns, on short windows that hold no stand-in. False if there are too few of those.

        Poor stand-ins teach the regression their own errors, and it is slow to unlearn them.
        """
        level, short = np.inf, min(self.lags, max(3, 8 // self.record.outputs))
        if calm := without_wild_errors(self.filled, any_in_row(self.unknown), short, self.through):
            self.bad |= (
                bursts(self.filled, whitening_of(calm, self.through)) & ~np.isnan(self.record.y) & ~self.intermittent
            )
            self.hunting = True
            for _ in range(2):  # one spike can hide its neighbour
                self._turn(calm, may_hunt=True)
        for _ in range(10):
            gapped = self.record.with_samples(np.where(self.unknown, np.nan, self.record.z))
            windows = summarise(gapped, short)
            if windows.count < max(3 * len(windows.R), 0.05 * len(gapped)):
                break
            before, level = level, _level(windows)
            if before - level < 0.3 or not self._turn(windows, may_hunt=True):
                break
        return level < np.inf

    def _on_all_windows(self) -> None:
        """Turns at the full length, until the spikes and the level of the errors have settled."""
        level = np.inf
        for turn in range(16):
            warm = turn > 1 or not self.guessed  # the first guess's own errors are not spikes
            if warm:
                self.anchor = np.maximum(self.anchor, 0.05)
            windows, was = summarise(self.filled, self.lags), self.bad
            before, level = level, _level(windows)
            if not self._turn(windows, may_hunt=warm):
                return
            if warm and abs(before - level) < 0.01 and np.count_nonzero(self.bad != was) <= 0.01 * self.bad.sum():
                return

    def _review(self) -> None:
        """Put back the readings that are not spikes after all. Each may clear its neighbours in turn."""
        for _ in range(4):
            if not (self.scores and (doubted := self.bad & ~self.sure).any()):
                return
            misses = (self.record.y - self.filled.y)[doubted]
            self.bad[doubted] = kept = self.scores.convicted(doubted, misses, self.filled)
            np.copyto(self.filled.y, self.record.y, where=doubted & ~self.bad)
            if kept.mean() > 0.97:
                return

    def _turn(self, windows: Windows, may_hunt: bool) -> bool:
        """Look for spikes and renew the stand-ins under this summary's regression. False if there is none to renew."""
        record, filled, p = self.record, self.filled, self.record.inputs
        whitening = whitening_of(windows, self.through)
        arx, absent = Arx(windows.shortened(whitening.lags), True), self.lost[:, p:]
        inputs_too = bool(self.lost[:, :p].any())
        filling = joint_whitening_of(windows) if inputs_too else whitening
        if self.unknown.any():
            self._renew(filling, 1.0)
        if may_hunt and not self.hunting and not arx.exact:
            self.hunting = spikes.unruly(spikes.squared_sizes(whitening, filled), record.outputs)
        if self.hunting:
            scores = self.scores = spikes.Scores(whitening, filled, np.maximum(self.step, 10 * arx.resolution))
            self.bad = self.bad | (scores.suspects(any_in_row(self.bad | absent)) & ~absent)
            if self.bad.any():
                self._renew(filling, 0.0)
                doubted, self.bad = self.bad & ~self.sure, self.sure.copy()
                self.bad[doubted] = scores.confirmed(doubted, (record.y - filled.y)[doubted])
                np.copyto(filled.y, record.y, where=doubted & ~self.bad)
            if self.unknown.any():
                self._renew(filling, min(1.0, scores.typical.mean()))
        return bool(self.unknown.any())

    def _renew(self, whitening: Whitening, noise: float) -> None:
        unknown = self.unknown
        change, deviation = conditional(self.filled, unknown, whitening, self.draws, self.anchor)
        self.filled.z[unknown] += change + noise * deviation


def _level(windows: Windows) -> float:
    """The log of the variance of the regression's errors, averaged over the outputs."""
    return log_det(Arx(windows, True).root) / windows.outputs
