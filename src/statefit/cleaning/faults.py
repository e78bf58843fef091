"""Faults of the logger that show without a model: error codes, frozen readings and glitches of the inputs."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.cleaning import screening
from statefit.data.record import Record

if TYPE_CHECKING:
    from statefit.summary.arx import Arx

_FROZEN = 12  # repeats in a row that noise does not give
_CLEAR = 10.0  # in chi-squared: evidence that an input's wild readings did act, or did not


def set_aside(record: Record, look: tuple[Array, Array, Array] | None = None) -> Array:
    """Turn such readings into NaN, in place, and return their (row, channel). `look` is low, high and spots."""
    z, p, cells = record.z, record.inputs, [np.empty((0, 2), int)]
    low, high, sample = look or (*screening.extremes(z), screening.spots(z))

    def blank(rows: Array, channel: int) -> None:
        z[rows, channel] = np.nan
        cells.append(np.column_stack([rows, np.full(len(rows), channel)]))

    doubtful: dict[int, Array] = {}
    for _ in range(3):  # one code can hide another
        found = codes(z, sample, low, high)
        for channel, value in found:
            if channel >= p:
                blank(np.flatnonzero(z[:, channel] == value), channel)
        if all(channel < p for channel, _ in found):
            break
        (low, high), sample = screening.extremes(z), screening.spots(z)
    for channel, value in found:
        if channel < p and len(rows := np.flatnonzero(_idle(z[:, channel] == value, z[:, channel], record.y))):
            doubtful[channel] = np.union1d(doubtful.get(channel, rows), rows)

    for channel in range(p, z.shape[1]):
        rows = frozen(z[:, channel], record.u, low[channel], high[channel])
        # A simulation with no noise may well stand still.
        if len(rows) and (arx := _short_regression(record, {}, rows[0])) and not arx.exact:
            blank(rows, channel)

    # A code or a gross reading goes unless it plainly acted. A lesser glitch must plainly not have.
    needed = dict.fromkeys(doubtful, -_CLEAR)
    for channel, rows, gross in _glitches(record.u, sample[:, 0, :p], low[:p], high[:p]):
        if channel not in doubtful:
            doubtful[channel], needed[channel] = rows, -_CLEAR if gross else _CLEAR
    for channel, rows in doubtful.items():
        if _harm(record, doubtful, channel) > needed[channel]:
            blank(rows, channel)
    return np.concatenate(cells)


def codes(z: Array, sample: Array, low: Array, high: Array) -> list[tuple[int, float]]:
    """(channel, value) of each extreme that repeats exactly and lies far from all other readings, as -9999 does."""
    values = sample.T.reshape(z.shape[1], -1)
    inner = np.where((values > low[:, None]) & (values < high[:, None]), values, np.nan)
    least, most = np.fmin.reduce(inner, axis=1), np.fmax.reduce(inner, axis=1)
    found = []
    for extreme, gap in (low, least - low), (high, high - most):
        for channel in np.flatnonzero((gap > 3 * (most - least)) & (most > least)):
            column = z[:, channel]
            rest = column[(column > low[channel]) & (column < high[channel])]
            clear = abs(rest - extreme[channel]).min() > 3 * np.ptp(rest)
            if clear and np.count_nonzero(column == extreme[channel]) > 1 and len(np.unique(rest[:5000])) > 4:
                found.append((int(channel), float(extreme[channel])))
    return found


def without_codes(signals: Array, outputs: Array | None = None) -> Array:
    """(time, channel) signals, with NaN for their error codes. Give the `outputs` if these are inputs."""
    if not (found := codes(signals, screening.spots(signals), *screening.extremes(signals))):
        return signals
    signals = signals.copy()
    for channel, value in found:
        coded = signals[:, channel] == value
        signals[coded if outputs is None else _idle(coded, signals[:, channel], outputs), channel] = np.nan
    return signals


def _idle(coded: Array, u: Array, y: Array) -> Array:
    """A mask of an input's readings, without the runs that last and take an output out of its range.

    Those are a move by hand or a valve that is shut, however far they lie from the input's other readings. But one
    that is ten times the size of them all, as -9999 is, stays in the mask.
    """
    spans, idle = runs(coded), coded.copy()
    spans = spans[np.diff(spans)[:, 0] >= _FROZEN]
    if not len(spans) or abs(u[coded]).min() > 10 * np.nanmax(abs(u[~coded]), initial=0):
        return idle
    for output in y.T:
        if len(others := output[~coded & ~np.isnan(output)]):
            low, high = np.quantile(others, [0.25, 0.75])
            for start, stop in spans:
                # The output may answer late, and a spike is no answer.
                away = abs(output[start : stop + min(stop - start, 50)] - (low + high) / 2) > 3 * (high - low)
                idle[start:stop] &= away.mean() < 0.25
    return idle


def frozen(y: Array, u: Array, low: float, high: float) -> Array:
    """The rows of the stretches in which a lively sensor repeats one value, as a lost link does.

    At an end of its range the plant may just be at rest. So there the reading must arrive or leave by a jump, or
    be the same for different inputs, as that of a saturated sensor is.
    """
    none, sparse = np.empty(0, int), y[:: _FROZEN // 2]
    if not (sparse[1:] == sparse[:-1]).any():
        return none
    steps, inside = abs(np.diff(y)), (low < y) & (y < high)
    spans = runs(steps == 0)
    lengths = np.diff(spans)[:, 0]
    long = lengths >= _FROZEN
    if not long.any() or lengths[~long & inside[spans[:, 0]]].sum() >= 0.05 * np.count_nonzero(steps > 0):
        return none  # a coarse sensor repeats itself all the time
    stuck, usual = np.zeros(len(y), bool), np.median(steps[steps > 0])
    intermittent = screening.event_sizes(y[:, None]).any()
    for start, stop in spans[long & ~(intermittent & (y[spans[:, 0]] == low))]:
        sides = [side for side in (steps[max(start - 6, 0) : start][::-1], steps[stop : stop + 6]) if len(side) > 2]
        jumps = any(side[0] > 3 * max(usual, side[1:].mean()) for side in sides)
        sudden = start > 0 and all(side.mean() > 0.3 * usual for side in sides)
        deaf = stop - start > 1000 and np.ptp(u[start:stop], axis=0).any()
        stuck[start : stop + 1] = jumps or (inside[start] and (sudden or deaf))
    for end in np.intersect1d(y[spans[long, 0]], [low, high]) if u.size else ():
        lower, upper = np.quantile(np.nan_to_num(u[y == end]), [0.3, 0.7], axis=0)
        stuck |= (y == end) & (upper - lower > 0.1 * np.nanstd(u, axis=0)).any()
    return np.flatnonzero(stuck)


def at_limits(x: Array) -> Array:
    """The samples at an extreme that is far more common than the levels next to it."""
    levels, counts = np.unique(x, return_counts=True)
    if len(levels) < 12:
        return np.zeros(len(x), bool)
    ends = ((levels[0], counts[0], counts[1:6]), (levels[-1], counts[-1], counts[-6:-1]))
    limited = np.isin(x, [end for end, count, near in ends if count >= max(5 * near.max(), len(x) / 200)])
    # A signal that starts from rest, or that is held between steps, is not at a limit.
    limited[: np.argmax(x != x[0])] = False
    return limited & (np.mean(np.diff(x[~limited]) != 0) > 0.3)


def _glitches(u: Array, sample: Array, low: Array, high: Array) -> Iterator[tuple[int, Array, bool]]:
    """Each input with readings far outside its bulk: its number, their rows, and whether they are gross."""
    bottom, top = np.sort(sample, axis=0)[[len(sample) // 20, -len(sample) // 20]]
    reach = 2.5 * (top - bottom)
    for channel in np.flatnonzero((reach > 0) & ((low < bottom - reach) | (high > top + reach))).tolist():
        distance = abs(u[:, channel] - (bottom + top)[channel] / 2) / reach[channel]
        rows = np.flatnonzero(distance > 0.8)
        gross = bool(distance[rows].max() > 10)
        # A controller's kick dies away, and with dead time it acts too late to be seen. A glitch is over at once.
        if gross or np.count_nonzero(np.diff(rows) == 1) < len(rows) / 2:
            yield channel, rows, gross


def _harm(record: Record, doubtful: dict[int, Array], channel: int) -> float:
    """How much better the outputs are explained without an input's doubtful readings: a real kick shows in them."""
    from statefit.numerics.linalg import log_det  # here and below, so that a survey does not load SciPy

    others = {other: rows for other, rows in doubtful.items() if other != channel}
    without, within = (_short_regression(record, blanks, doubtful[channel][0]) for blanks in (doubtful, others))
    return within.windows.count * (log_det(within.root) - log_det(without.root)) if without and within else 0.0


def _short_regression(record: Record, blanks: dict[int, Array], around: int) -> Arx | None:
    """A regression on the rows near `around`, without the given rows of some inputs. None if they are too few."""
    from statefit.cleaning.imputation import interpolated
    from statefit.summary.arx import Arx
    from statefit.summary.windows import summarise

    outputs, first = min(record.outputs, 6), max(around - 25_000, 0)
    z = record.z[first : around + 25_000, : record.inputs + outputs].copy()
    if (lags := min(8, len(z) // (5 * z.shape[1]))) < 1:
        return None
    for channel, rows in blanks.items():
        z[rows[(rows >= first) & (rows < first + len(z))] - first, channel] = np.nan
    near = interpolated(Record(z, record.inputs, np.array([0, len(z)])))
    scaled = (near.z - np.median(near.z, axis=0)) / (near.z.std(axis=0) + 1e-300)
    return Arx(summarise(near.with_samples(scaled), lags), True)
