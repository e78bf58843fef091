"""From a log as it was taken to the shorter, sound record that is fitted, with an account of the difference."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.cleaning import faults
from statefit.cleaning.logs import notes as say
from statefit.cleaning.logs import teaching
from statefit.cleaning.logs.compression import Compression, find_compression
from statefit.cleaning.logs.controller import Law, find_law
from statefit.cleaning.logs.foreign import Foreign, foreign_stretches, on_a_stop
from statefit.cleaning.logs.late import earlier, lateness
from statefit.cleaning.logs.signals import breaks_among, bridged, widened
from statefit.cleaning.logs.valve import ROWS as valve_rows
from statefit.cleaning.logs.valve import find_stiction
from statefit.data.data import Data
from statefit.data.info import LoggedController, Note
from statefit.data.record import Record

Stretches = tuple[tuple[int, int], ...]

_FEWEST_ROWS, _MOST_PAIRS = 150, 36
_PERSISTS = 0.3  # an input's correlation with its last value, below which it is a test signal and no routine log
_SHORTEST = 30  # rows between two stretches that were left out, which are too few to be an experiment
_BRIDGED = 12  # rows: the longest gap that a straight line may stand in for
_RESTLESS = 0.05  # the share of rows in which an input moves
_ALWAYS = 0.9  # the share of a log in which a controller's law holds, if nothing else ever moves the input


@dataclass(frozen=True)
class Sifted:
    """data: the record to fit. rows: the number of each of its rows in the log; None if it is the log itself.

    left_out, used, controller: as in `Info`.
    troubled: whether a sticky valve or compression was found, which no curve could explain.
    in_loop: whether the inputs answer to the outputs, though `data` may no longer show it.
    blur: the share by which compression leaves every gain in doubt, as a standard deviation.
    """

    data: Data
    rows: Array | None = None
    notes: tuple[Note, ...] = ()
    left_out: Stretches = ()
    used: Stretches = ()
    controller: LoggedController | None = None
    troubled: bool = False
    in_loop: bool = False
    blur: float = 0.0


def sift(log: Data, may_cut: bool = True, may_answer: bool = True) -> Sifted:
    """Of a log on an even grid.

    may_cut: whether new experiments may start within it. If not, what is left out becomes missing readings.
    may_answer: whether an input may be a controller's answer to the reading of the same row.
    """
    pairs = len(log.inputs) * len(log.outputs)
    if len(log) < _FEWEST_ROWS or not 0 < pairs <= _MOST_PAIRS or not any(map(_persists, log.u.T)):
        return Sifted(log)
    with np.errstate(all="ignore"):
        return _Sieve(log).sifted(may_cut, may_answer)


def _persists(signal: Array) -> bool:
    step = 1 + len(signal) // 2000
    now, before = signal[1::step], signal[:-1:step]
    known = ~np.isnan(now + before)
    return bool(known.any() and np.var((now - before)[known]) < 2 * (1 - _PERSISTS) * np.var(now[known]))


def _stretches(mask: Array) -> Stretches:
    return tuple((start, stop) for start, stop in runs(mask).tolist())


def _long_runs(mask: Array) -> Array:
    """A mask without its runs that can be bridged."""
    spans, long = runs(mask), np.zeros(len(mask), bool)
    for start, stop in spans[np.diff(spans)[:, 0] > _BRIDGED]:
        long[start:stop] = True
    return long


@dataclass
class _Sieve:
    """y, u: the log's signals without gaps or error codes. Each step mends them further.

    widths: by name, those of the channels that are compressed.
    gaps: the rows that are made up for long, or in which a sensor is frozen. No regression runs across them.
    blank: the outputs' readings that the fit must not use.
    mended: for each input that it takes from `u` and not the log, a mask of the rows that are known.
    """

    log: Data
    widths: dict[str, float] = field(default_factory=dict)
    notes: list[Note] = field(default_factory=list)
    mended: dict[int, Array] = field(default_factory=dict)

    def __post_init__(self) -> None:
        log = self.log
        y = faults.without_codes(log.y)
        u = faults.without_codes(log.u, y)
        self.y, self.u = bridged(y), bridged(u)
        self.gaps = _long_runs(any_in_row(np.isnan(y)) | any_in_row(np.isnan(u)))
        self.breaks = np.array(log.breaks, int)
        self.blank = np.zeros(log.y.shape, bool)

    def sifted(self, may_cut: bool, may_answer: bool) -> Sifted:
        log = self.log
        if compressed := self._compressed():
            self.gaps[:] = False
        for signal in () if compressed else self.y.T:
            self.gaps[faults.frozen(signal, self.u, signal.min(), signal.max())] = True
        laws = self._laws() if may_answer and not compressed else {}
        if not laws:
            self._advance_late_inputs()
        # Compression hides a controller's law, but not that its output is always on the move.
        in_loop = bool(laws) or (compressed and self._restless)
        foreign, stopped = self._foreign(in_loop, max((law.ti for law in laws.values() if law.ti < np.inf), default=0.0))
        sound = ~foreign
        for start, stop in runs(sound) if foreign.any() else ():
            sound[start:stop] = stop - start >= _SHORTEST
        kept = self._teaching(laws, sound) if may_cut else sound
        sticky = [self._unstick(i, j, kept, sound) for i, j in laws]
        used = _stretches(kept) if kept.sum() < sound.sum() else ()
        if used:
            self.notes.append(say.used(log, used))
        controller = next((self._controller(i, j, law) for (i, j), law in laws.items()), None)
        if not may_cut:
            self.blank[~kept], kept = True, np.ones(len(log), bool)
        data = self._data()
        whole = data is log and kept.all()
        return Sifted(
            data if kept.all() else data.where(kept),
            None if whole else np.flatnonzero(kept),
            tuple(self.notes),
            _stretches(foreign | stopped),
            used,
            controller,
            troubled=compressed or any(sticky),
            in_loop=in_loop,
            blur=self._blur(kept),
        )

    @property
    def _restless(self) -> bool:
        """Whether an input is always on the move, as a controller's is, and not held between steps."""
        return any(np.count_nonzero(u[1:] != u[:-1]) > _RESTLESS * len(u) for u in self.u.T)

    def _blur(self, kept: Array) -> float:
        """A gain is a ratio of two moves, and compression leaves each in doubt by its width."""
        signals = dict(zip((*self.log.outputs, *self.log.inputs), (*self.y.T, *self.u.T), strict=True))
        shares = [width / (np.ptp(signals[name][kept]) + width) for name, width in self.widths.items()]
        return float(np.linalg.norm(shares))

    def _data(self) -> Data:
        log = self.log
        if not (self.mended or self.blank.any()):
            return log
        u = log.u.copy()
        for j, known in self.mended.items():
            u[:, j] = np.where(known, self.u[:, j], np.nan)
        y = np.where([name in self.widths for name in log.outputs], self.y, log.y)
        return log.replace(y=np.where(self.blank, np.nan, y), u=u)

    def _compressed(self) -> bool:
        """Blank most readings that a historian made up. An input counts only beside such an output, since a test
        signal may well be made of lines or steps."""
        log, known_y, known_u = self.log, ~np.isnan(self.log.y), ~np.isnan(self.log.u)
        outputs = {i: find_compression(self.y[:, i], known_y[:, i]) for i in range(len(log.outputs))}
        of_y = {i: one for i, one in outputs.items() if one and not self._follows_steps(one)}
        if not of_y:
            return False
        inputs = {j: find_compression(self.u[:, j], known_u[:, j]) for j in range(len(log.inputs))}
        # Rows that were lost whole are missing from the inputs too.
        own = (known_u.mean(axis=0) > 0.5) | (known_u != known_y[:, [min(of_y)]]).any(axis=0)
        of_u = {j: one for j, one in inputs.items() if one and own[j]}
        # Scattered readings alone may as well be a laboratory's.
        of_y = {i: one for i, one in of_y.items() if of_u or one.held or known_y[:, i].mean() > 0.5}
        if not of_y:
            return False
        for i, one in of_y.items():
            self.y[:, i], self.blank[:, i] = one.redrawn(self.y[:, i]), ~one.fitted()
        for j, one in of_u.items():
            self.u[:, j] = one.redrawn(self.u[:, j])
            self.mended[j] = known_u[:, j] | (known_u[:, j].mean() < 0.5)
        found = {log.outputs[i]: one for i, one in of_y.items()} | {log.inputs[j]: one for j, one in of_u.items()}
        self.widths = {name: one.width for name, one in found.items()}
        self.notes.append(say.compressed(log, found))
        return True

    def _follows_steps(self, found: Compression) -> bool:
        """Whether the corners are the inputs' steps, as those of an integrator or a gain with no noise are."""
        corners = np.flatnonzero(found.kept)[1:-1]
        for signal in self.u.T:
            moved = np.append(False, signal[1:] != signal[:-1])
            first = int(moved.argmax())
            lags = corners[corners >= first][:2] - first  # the dead time, if they are
            if moved.mean() < 0.5 and any(moved[corners - lag].mean() > 0.9 for lag in lags):
                return True
        return False

    def _laws(self) -> dict[tuple[int, int], Law]:
        """Each input's controller, by (output, input). An input that is logged long after its answer is put back."""
        laws: dict[tuple[int, int], Law] = {}
        for j, i in product(range(self.u.shape[1]), range(self.y.shape[1])):
            if all(j != other for _, other in laws) and (law := find_law(self.u[:, j], self.y[:, i], self.breaks)):
                laws[i, j] = law
                if law.delay > 2 * law.scan + 1:
                    self._advance(j, law.delay)
        return laws

    def _advance_late_inputs(self) -> None:
        for j in range(self.u.shape[1]):
            if rows := max(lateness(signal, self.u, j, self.breaks) for signal in self.y.T):
                self._advance(j, rows)

    def _advance(self, number: int, rows: int) -> None:
        self.u[:, number] = earlier(self.u[:, number], rows, self.breaks)
        self.mended[number] = earlier(~np.isnan(self.log.u[:, number]), rows, self.breaks)
        self.notes.append(say.late_input(self.log, self.log.inputs[number], rows))

    def _foreign(self, in_loop: bool, reset: float) -> tuple[Array, Array]:
        """Masks of the rows in which the plant is another, and of those in which only a sensor is on its stop."""
        foreign, stopped = np.zeros((2, len(self.log)), bool)
        for i, signal in enumerate(self.y.T):
            if (rows := on_a_stop(signal, self.u)).any():
                self.blank[:, i] |= rows
                stopped |= rows
                self.notes.append(say.on_a_stop(self.log, i, rows, signal[rows]))
        sound = np.flatnonzero(~self.blank.any(axis=0) | ~stopped.any())
        found: list[Foreign] = list(
            foreign_stretches(self.y[:, sound], self.u, np.append(self.breaks, np.flatnonzero(self.gaps)), in_loop, reset)
        )
        for stretch in found:
            foreign[stretch.start : stretch.stop] = True
        if found and not np.ptp(self.u[~foreign], axis=0).any():  # then the rest shows no plant at all
            return np.zeros_like(foreign), stopped
        if found:
            self.notes.append(
                say.left_out(self.log, _stretches(foreign), [one._replace(output=sound[one.output]) for one in found])
            )
        return foreign, stopped

    def _teaching(self, laws: dict[tuple[int, int], Law], sound: Array) -> Array:
        """A mask of the rows to fit: all that are `sound`, unless they are many and few of them teach."""
        # Where no controller answers them, quiet rows do no harm but to take time.
        if sound.sum() <= (teaching.ENOUGH if laws or self._restless else teaching.TOO_MANY):
            return sound
        moves, response = [], 0.0
        for j, signal in enumerate(self.u.T):
            i, law = next(((i, law) for (i, other), law in laws.items() if other == j), (0, None))
            external = law.external(signal, self.y[:, i]) if law else None
            if own := teaching.moves_of(signal, external, sound, self.widths.get(self.log.inputs[j], 0.0)):
                moves.append(own)
                reset = law.ti / 2 if law and law.ti < np.inf else 0.0
                response = max(
                    response, reset, *(teaching.rise_time(y, own, sound) for y in self.y.T[[i] if law else slice(None)])
                )
        if not moves:
            return self._without_moves(laws, sound)
        taken = teaching.around(moves, response, len(sound)) & sound
        # Where the moves are all over the log, it is one long test, and every row teaches.
        everywhere = teaching.around(moves, response, len(sound), everything=True).mean() > 0.25 and not laws
        return sound if everywhere or taken.sum() > 0.8 * sound.sum() else taken

    def _without_moves(self, laws: dict[tuple[int, int], Law], sound: Array) -> Array:
        """Where nothing but a controller ever moves an input, the rows in which it moves most."""
        if not any(law.share > _ALWAYS for law in laws.values()) or len(laws) < self.u.shape[1]:
            return sound
        self.notes += [say.never_moved(self.log.inputs[j]) for _, j in laws]
        rows = np.flatnonzero(sound)
        first = Record(self.u[rows], self.u.shape[1], np.array([0, len(rows)])).liveliest(teaching.ENOUGH)
        return np.isin(np.arange(len(sound)), rows[first : first + teaching.ENOUGH])

    def _unstick(self, output: int, number: int, kept: Array, sound: Array) -> bool:
        """Put the stem's position in the place of a valve's signal, if it sticks."""
        # Its small moves show in the quiet rows too, so those after the kept ones fill up the count.
        more = max(valve_rows - int(kept.sum()), 0) // len(runs(kept))
        rows = np.flatnonzero(widened(kept, more) & sound)[:valve_rows]
        breaks = breaks_among(rows, self.breaks)
        gaps = np.flatnonzero(self.gaps[rows])
        if not (valve := find_stiction(self.y[rows, output], self.u[rows], number, breaks, gaps)):
            return False
        self.u[:, number] = valve.stem(self.u[:, number], self.breaks)
        self.mended.setdefault(number, ~np.isnan(self.log.u[:, number]))
        self.notes.append(say.sticky_valve(self.log, self.log.inputs[number], valve))
        return True

    def _controller(self, output: int, number: int, law: Law) -> LoggedController:
        log, step = self.log, self.log.dt or 1.0
        found = LoggedController(law.kc, law.ti * step, law.td * step, log.outputs[output], log.inputs[number])
        self.notes.append(say.controller(found, log.dt))
        return found
