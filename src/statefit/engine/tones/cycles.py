"""The cycles in a record: each one's period, and which harmonics it has."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.tones.periodogram import peaks
from statefit.engine.tones.regression import Cycle, ToneFit, ToneRows, least_squares
from statefit.likelihood.criteria import penalty
from statefit.numerics.linalg import solve_upper

REPEATS = 1.8  # that a record must hold: two, less the error of a period that is seen only twice
MOST_TONES = 64  # of one output: a filter's work grows as the cube of this
_MOST_CYCLES = 12
_FALSE_HARMONICS = 0.02  # the share of a cycle's harmonics that may be chance
_APART = 0.9  # turns over the record by which two tones must differ; closer, they are one that changes
_BLUR = 0.01  # turns over the record: no frequency is trusted more finely, since real cycles change
_RELATED = 3  # the odds that two tones in one record come from one cycle
_COHERENT = 0.6  # a tone that keeps its phase less well is a damped mode, which the free form has
_DOMINANT = 0.1  # of what is left of the output's variance
_PROPOSED = 3  # peaks that are tried exactly, of each kind
_STEPS = 10
_EXACT_WORK = 2e6  # multiply-adds


def find_cycles(outputs: list[ToneRows], named: list[Cycle], search: bool = True) -> list[list[Cycle]]:
    """For each output, its cycles. Those that several outputs have share one frequency."""
    shared, own = list(named), []
    for rows in outputs:
        fit = _grown(ToneFit(rows, shared))
        for _ in range(_MOST_CYCLES if search else 0):
            if (wider := _with_another(fit, len(outputs))) is None:
                break
            fit = _grown(wider)
        shared = fit.cycles
        own.append(fit)
    if len(outputs) > 1 and shared:
        own = _tuned([_grown(ToneFit(rows, shared), tune=False) for rows in outputs])
    return [fit.cycles for fit in own]


def _tuned(fits: list[ToneFit]) -> list[ToneFit]:
    """With the most likely frequencies, by Gauss-Newton steps that stay on the peak."""
    free = np.array([not cycle.named for cycle in fits[0].cycles], bool)
    if not (free.any() and any(len(fit.frequencies) for fit in fits)):
        return fits
    highest = np.max([[max(cycle.harmonics, default=1) for cycle in fit.cycles] for fit in fits], axis=0)
    reach, std = 0.3 / (fits[0].rows.span * highest), np.zeros(len(free))
    for _ in range(_STEPS):
        live = [fit for fit in fits if len(fit.frequencies)]
        J = np.vstack([fit.slopes() * free * reach / np.sqrt(fit.variance) for fit in live])
        step, R = least_squares(J, np.concatenate([fit.errors / np.sqrt(fit.variance) for fit in live]))
        std = free * reach * np.minimum(np.linalg.norm(solve_upper(R, np.eye(len(R))), axis=1), 1)
        if np.square(R @ step).sum() < 0.1:
            break
        for share in 1, 0.3:
            trial = [ToneFit(fit.rows, _moved(fit.cycles, share * reach * step.clip(-1, 1))) for fit in fits]
            if better := sum(np.log(a.variance / b.variance) for a, b in zip(trial, fits, strict=True)) < 0:
                break
        if not better:
            break
        fits = trial
    for fit in fits:
        fit.cycles = [cycle._replace(std=float(own)) for cycle, own in zip(fit.cycles, std, strict=True)]
    return fits


def _moved(cycles: list[Cycle], steps: Array) -> list[Cycle]:
    return [cycle._replace(frequency=cycle.frequency + step) for cycle, step in zip(cycles, steps, strict=True)]


def _grown(fit: ToneFit, tune: bool = True) -> ToneFit:
    """With the harmonics that show. Each that goes in quietens the errors, and fixes the period better."""
    for _ in range(_STEPS):
        fit = _tuned([fit])[0] if tune else fit
        if (cycles := _harmonics(fit)) == fit.cycles:
            break
        fit = ToneFit(fit.rows, cycles)
    return fit


def _harmonics(fit: ToneFit) -> list[Cycle]:
    """Of each cycle, those that beat chance by the rule of Benjamini and Hochberg (1995); the strongest, if many."""
    span, done, ranked = fit.rows.span, 0, []
    for number, cycle in enumerate(fit.cycles):
        orders = np.arange(1, int((0.5 + 0.25 / span) / (cycle.frequency - 3 * cycle.std)) + 1)
        # Far up, the harmonics of a slow cycle lie so close that one would pass for any other tone, as a week.
        orders = orders[: 2 * max(cycle.harmonics, default=1) + 6]
        tones, own = np.minimum(orders * cycle.frequency, 0.5), np.isin(orders, cycle.harmonics)
        gains, new = fit.power[fit.place(tones)].astype(float), _clear(tones, fit)
        if 0 < new.sum() * fit.X.size < _EXACT_WORK:  # the periodogram understates a tone that the lags half cancel
            gains[new] = fit.gains(tones[new])
        gains *= new
        gains[own] = fit.strengths[done : done + own.sum()]
        gains /= fit.surplus(tones)
        done += len(cycle.harmonics)
        # Low harmonics are likelier than high ones: half of the chances go as 1 / k.
        shares = (1 / orders / (1 / orders).sum() + 1 / len(orders)) / 2
        chances = np.exp(-gains / 2) / shares
        rising = np.argsort(chances, kind="stable")
        passed = np.flatnonzero(chances[rising] <= _FALSE_HARMONICS * orders)
        count = max(passed.max(initial=-1) + 1, cycle.named and not len(passed))
        ranked += [(-gains[i], number, int(orders[i]), tones[i]) for i in rising[:count]]
    kept: list[tuple[int, int, float]] = []
    for _, number, order, tone in sorted(ranked):
        if len(kept) < min(MOST_TONES, len(fit.errors) // 4) and all(abs(tone - k[2]) * span >= _APART for k in kept):
            kept.append((number, order, tone))
    return [
        cycle._replace(harmonics=tuple(sorted(order for owner, order, _ in kept if owner == number)))
        for number, cycle in enumerate(fit.cycles)
    ]


def _clear(tones: Array, fit: ToneFit) -> Array:
    """Which of these the record can tell from the tones that it has already."""
    return abs(tones[:, None] - fit.frequencies).min(axis=1, initial=1) * fit.rows.span >= _APART


def _peaks(fit: ToneFit, power: Array, count: int) -> list[float]:
    return peaks(power, fit.rows.span, REPEATS, fit.frequencies, count)


def _proposals(fit: ToneFit, needed: float) -> Iterator[list[Cycle]]:
    """Its cycles and one more tone, which may be worth its price."""
    plain = ToneFit(fit.rows.plain, fit.cycles)
    # The lags cancel a strong tone, but the noise beside it too.
    powers = fit.power / fit.level, fit.power, plain.power
    if not len(tones := np.array([tone for power in powers for tone in _peaks(fit, power, _PROPOSED)])):
        return
    gains = fit.gains(tones, _COHERENT) / fit.surplus(tones)
    if gains.max() > 0.8 * needed:  # the peak's top may lie between two points
        yield [*fit.cycles, Cycle(float(tones[gains.argmax()]))]
    # Where the noise is slight, they cancel a tone better than one that is a little off does.
    for tone in _peaks(fit, plain.power, 1):
        if plain.gains(np.array([tone]), _COHERENT)[0] > _DOMINANT * len(fit.errors):
            yield _tuned([ToneFit(plain.rows, [*fit.cycles, Cycle(tone)])])[0].cycles


def _with_another(fit: ToneFit, outputs: int) -> ToneFit | None:
    """With the strongest tone that it lacks, if that is worth its amplitudes and the search for its frequency."""
    rows = fit.rows
    needed = 2 * penalty(len(rows.y)) + 2 * np.log(rows.span * outputs)
    if len(fit.frequencies) >= min(MOST_TONES, len(rows.y) // 4):
        return None
    tried = [_tuned([ToneFit(rows, cycles)])[0] for cycles in _proposals(fit, needed)]
    for wider in sorted(tried, key=lambda wider: wider.variance):
        tone, gain = wider.frequencies[-1:], wider.freedom * np.log(fit.variance / wider.variance) + 2
        if (
            tone[0] * rows.span < REPEATS
            or not _clear(tone, fit)
            or (gain := gain / wider.surplus(tone)[0]) < needed / 3
        ):
            continue
        if gain < needed:  # while its harmonics are left in the noise, the lags follow those, and it with them
            grown = _grown(wider)
            gain += grown.freedom * np.log(wider.variance / grown.variance)
            gain -= (len(grown.frequencies) - len(wider.frequencies)) * needed / 3
        if gain > needed:
            joined = _joined(wider.cycles[:-1], wider.cycles[-1], rows.span)
            return ToneFit(rows, joined) if joined else wider
    return None


def _joined(cycles: list[Cycle], new: Cycle, span: int) -> list[Cycle] | None:
    """The cycles with a new tone as a harmonic of one of them made k times longer, as a week is of a day.

    The tone must be nearer to that harmonic than a free frequency would be by chance. None if it is near none.
    """
    best, found = 0.0, None
    for number, cycle in enumerate(cycles):
        k = np.arange(1, int(cycle.frequency * span / REPEATS) + 1 if cycle.harmonics else 0)
        order = np.maximum(np.round(new.frequency / cycle.frequency * k), 1)
        std = np.hypot(np.hypot(new.std, cycle.std * order / k), _BLUR / span)
        # Twice the log of the odds against. Of real cycles' ratios, a share 1 / k (k + 1) is taken to have this k.
        penalties = np.square((new.frequency - cycle.frequency * order / k) / std)
        penalties += 2 * np.log(np.sqrt(2 * np.pi) * std * k / cycle.frequency * k * (k + 1) / _RELATED)
        if penalties.min(initial=np.inf) < best:
            times = int(k[i := penalties.argmin()])
            harmonics = tuple(sorted({int(order[i]), *(times * h for h in cycle.harmonics)}))
            best, found = penalties[i], list(cycles)
            found[number] = Cycle(cycle.frequency / times, harmonics, cycle.named, cycle.std / times)
    return found
