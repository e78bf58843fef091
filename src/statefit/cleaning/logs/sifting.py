"""From a log as it was taken to the shorter, sound record that is fitted, with an account of the difference."""

from __future__ import annotations

from bisect import bisect_left
from dataclasses import dataclass, field
from functools import partial
from itertools import permutations, product

import numpy as np

from statefit.basics.arrays import Array, any_in_row, runs
from statefit.cleaning import faults
from statefit.cleaning.logs import notes as say
from statefit.cleaning.logs import teaching
from statefit.cleaning.logs.compression import compressed_channels
from statefit.cleaning.logs.controller import PidLaw, find_law
from statefit.cleaning.logs.foreign import Foreign, foreign_stretches, on_a_stop
from statefit.cleaning.logs.late import earlier, lateness
from statefit.cleaning.logs.signals import breaks_among, bridged, widened
from statefit.cleaning.logs.valve import VALVE_ROWS, find_stiction
from statefit.data.data import Data
from statefit.data.info import Lazy, LoggedController, Note
from statefit.data.liveliness import liveliest

Stretches = tuple[tuple[int, int], ...]
Laws = dict[tuple[int, int], PidLaw]  # by (output, input)

_FEWEST_ROWS, _MOST_PAIRS = 150, 36
_PERSISTS = 0.3  # an input's correlation with its last value, below which it is a test signal and no routine log
_SHORTEST = 30  # rows between two stretches that were left out, which are too few to be an experiment
_BRIDGED = 12  # rows: the longest gap that a straight line may stand in for
_RESTLESS = 0.05  # the share of rows in which an input moves
_TEST = 0.25  # the share of the rows that are near a move, above which a log with no controller is a test
_ALWAYS = 0.9  # the share of a log in which a controller's law holds, if nothing else ever moves the input


@dataclass(frozen=True)
class Sifted:
    """data: the record to fit. rows: the number of each of its rows in the log; None if it is the log itself.

    left_out, used, controller: as in `Info`.
    troubled: whether a sticky valve or compression was found.
    in_loop: whether the inputs answer to the outputs, though `data` may no longer show it.
    blur: the share by which compression leaves every gain in doubt, as a standard deviation.
    lessons: the stretches that teach, if they were asked for.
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
    lessons: tuple[teaching.Lesson, ...] = ()


def sift(log: Data, may_cut: bool = True, may_answer: bool = True, lists: bool = False) -> Sifted:
    """Of a log on an even grid.

    may_cut: whether new experiments may start within it. If not, what is left out becomes missing readings.
    may_answer: whether an input may be a controller's answer to the reading of the same row.
    lists: whether to list the stretches that teach, however short the log.
    """
    pairs = len(log.inputs) * len(log.outputs)
    if len(log) < _FEWEST_ROWS or not 0 < pairs <= _MOST_PAIRS or not any(map(_persists, log.u.T)):
        return Sifted(log)
    with np.errstate(all="ignore"):
        return _Sieve(log).sifted(may_cut, may_answer, lists)


def controlled_pair(columns: Data) -> Data | None:
    """Among a few channels of unknown roles, an output and the input that a controller moves to hold it."""
    count = len(columns.outputs)
    if count * (count - 1) > _MOST_PAIRS or len(columns) < _FEWEST_ROWS or np.iscomplexobj(columns.y):
        return None
    signals, names, breaks = bridged(columns.y), columns.outputs, np.array(columns.breaks, int)
    for i, j in permutations([k for k in range(count) if _persists(columns.y[:, k])], 2):
        with np.errstate(all="ignore"):
            law = find_law(signals[:, j], signals[:, i], breaks)
        if law and law.ti < np.inf:  # a copy of a signal is a gain too
            return columns.replace(y=columns.y[:, [i]], u=columns.y[:, [j]], outputs=names[i], inputs=names[j])
    return None


def _persists(signal: Array) -> bool:
    step = 1 + len(signal) // 2000
    now, before = signal[1::step], signal[:-1:step]
    known = ~np.isnan(now + before)
    return bool(known.any() and np.var((now - before)[known]) < 2 * (1 - _PERSISTS) * np.var(now[known]))


def _reset(law: PidLaw) -> float:
    """Its integral time; 0 if it has none."""
    return law.ti if law.ti < np.inf else 0.0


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

    def sifted(self, may_cut: bool, may_answer: bool, lists: bool) -> Sifted:
        log = self.log
        self._decompress()
        self._find_gaps()
        laws = self._laws() if may_answer and not self.widths else {}
        if not laws:
            self._advance_late_inputs()
        # Compression hides a controller's law, but not that its output is always on the move.
        in_loop = bool(laws or (self.widths and self._restless))
        foreign, stopped = self._foreign(in_loop, max(map(_reset, laws.values()), default=0.0))
        sound = ~foreign
        for start, stop in runs(sound) if foreign.any() else ():
            sound[start:stop] = stop - start >= _SHORTEST
        moves = Lazy(lambda: self._moves(laws, sound))
        lessons = self._lessons(*moves.get(), in_loop, sound) if lists else ()
        # Where no controller answers them, quiet rows do no harm but to take time.
        too_long = sound.sum() > (teaching.ENOUGH if laws or self._restless else teaching.TOO_MANY)
        kept = self._teaching(*moves.get(), laws, sound) if may_cut and too_long else sound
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
            troubled=bool(self.widths) or any(sticky),
            in_loop=in_loop,
            blur=self._blur(kept),
            lessons=lessons,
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

    def _find_gaps(self) -> None:
        """Add the frozen readings. In a compressed log a gap or a repeat is no fault."""
        if self.widths:
            self.gaps[:] = False
            return
        for signal in self.y.T:
            self.gaps[faults.frozen(signal, self.u, signal.min(), signal.max())] = True

    def _decompress(self) -> None:
        """Redraw the channels that a historian compressed, and blank most readings that it made up."""
        log, known_u, outputs = self.log, ~np.isnan(self.log.u), len(self.log.outputs)
        found = compressed_channels(self.y, self.u, ~np.isnan(log.y), known_u)
        for place, one in found.items():
            if (j := place - outputs) < 0:
                self.y[:, place], self.blank[:, place] = one.redrawn(self.y[:, place]), ~one.fitted()
            else:
                self.u[:, j] = one.redrawn(self.u[:, j])
                self.mended[j] = known_u[:, j] | (known_u[:, j].mean() < 0.5)
        if named := {(*log.outputs, *log.inputs)[place]: one for place, one in found.items()}:
            self.widths = {name: one.width for name, one in named.items()}
            self.notes.append(say.compressed(log, named))

    def _laws(self) -> Laws:
        """Each input's controller. An input that is logged long after its answer is put back."""
        laws: Laws = {}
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
            foreign_stretches(
                self.y[:, sound], self.u, np.append(self.breaks, np.flatnonzero(self.gaps)), in_loop, reset
            )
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

    def _moves(self, laws: Laws, sound: Array) -> tuple[dict[int, list[teaching.OutsideMove]], float]:
        """Those of each input that has any, and the rows that the plant takes to answer them."""
        moves, response = {}, 0.0
        for j, signal in enumerate(self.u.T):
            i, law = next(((i, law) for (i, other), law in laws.items() if other == j), (0, None))
            external = law.external(signal, self.y[:, i]) if law else None
            if own := teaching.moves_of(signal, external, sound, self.widths.get(self.log.inputs[j], 0.0)):
                rises = [teaching.rise_time(y, own, sound) for y in ([self.y[:, i]] if law else self.y.T)]
                moves[j], response = own, max(response, _reset(law) / 2 if law else 0.0, *rises)
        return moves, response

    def _lessons(
        self, moves: dict[int, list[teaching.OutsideMove]], response: float, in_loop: bool, sound: Array
    ) -> tuple[teaching.Lesson, ...]:
        lessons = []
        for j, own in moves.items():
            own = sorted(own)
            rows = [move.row for move in own]
            for start, stop in _stretches(teaching.around([own], response, len(sound), everything=True) & sound):
                if within := own[bisect_left(rows, start) : bisect_left(rows, stop)]:
                    kinds = tuple(dict.fromkeys(teaching.kind_of(move, self.u[:, j], in_loop) for move in within))
                    largest = max((move.size for move in within), key=abs)
                    lessons.append(teaching.Lesson(start, stop, self.log.inputs[j], largest, len(within), kinds))
        return tuple(sorted(lessons))

    def _teaching(
        self, moves: dict[int, list[teaching.OutsideMove]], response: float, laws: Laws, sound: Array
    ) -> Array:
        """A mask of the rows to fit: all that are `sound`, unless few of them teach."""
        if not moves:
            return self._without_moves(laws, sound)
        around = partial(teaching.around, list(moves.values()), response, len(sound))
        taken = around() & sound
        # Where the moves are all over the log, it is one long test, and every row teaches.
        is_test = not laws and around(everything=True).mean() > _TEST
        return sound if is_test or taken.sum() > 0.8 * sound.sum() else taken

    def _without_moves(self, laws: Laws, sound: Array) -> Array:
        """Where nothing but a controller ever moves an input, the rows in which it moves most."""
        if not any(law.share > _ALWAYS for law in laws.values()) or len(laws) < self.u.shape[1]:
            return sound
        self.notes += [say.never_moved(self.log.inputs[j]) for _, j in laws]
        rows = np.flatnonzero(sound)
        first = liveliest(self.u[rows], teaching.ENOUGH)
        return np.isin(np.arange(len(sound)), rows[first : first + teaching.ENOUGH])

    def _unstick(self, output: int, number: int, kept: Array, sound: Array) -> bool:
        """Put the stem's position in the place of a valve's signal, if it sticks."""
        # Its small moves show in the quiet rows too, so those after the kept ones fill up the count.
        more = max(VALVE_ROWS - int(kept.sum()), 0) // len(runs(kept))
        rows = np.flatnonzero(widened(kept, more) & sound)[:VALVE_ROWS]
        breaks = breaks_among(rows, self.breaks)
        gaps = np.flatnonzero(self.gaps[rows])
        if not (valve := find_stiction(self.y[rows, output], self.u[rows], number, breaks, gaps)):
            return False
        self.u[:, number] = valve.stem(self.u[:, number], self.breaks)
        self.mended.setdefault(number, ~np.isnan(self.log.u[:, number]))
        self.notes.append(say.sticky_valve(self.log, self.log.inputs[number], valve))
        return True

    def _controller(self, output: int, number: int, law: PidLaw) -> LoggedController:
        log, step = self.log, self.log.dt or 1.0
        found = LoggedController(law.kc, law.ti * step, law.td * step, log.outputs[output], log.inputs[number])
        self.notes.append(say.controller(found, log.dt))
        return found
