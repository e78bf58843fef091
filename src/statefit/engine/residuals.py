"""The tests of residuals: is anything left in one-step errors that their own past, or the inputs, could foretell?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.coordinates import TermCoordinates
from statefit.engine.fit import Fit
from statefit.engine.noise import WHITE
from statefit.engine.projection import ALL
from statefit.engine.record import OutputRecord
from statefit.engine.term import Carrier
from statefit.engine.terms.path import PathTerm
from statefit.likelihood.criteria import CLOSE_ENOUGH
from statefit.numerics.linalg import cholesky
from statefit.summary.arx import significant

_RECENT = 6  # lags of the errors and of each input that are tried one by one
_FALSE_ALARM = 1e-4  # the chance that the right model is found to leave a pattern
_SLIGHT = 0.015  # of the errors' variance: a pattern that explains less, however sure, is too small to matter
_ACTIVE = 6, 40  # rows over which the response's activity is summed
_SLIGHT_SIZE = 0.04  # the same, of the variance of their sizes
_ROUNDED = 4.0  # the square of a sensor's step over the errors' variance, from which rounding is much of them
_ROWS = 30_000  # enough to show any pattern that matters


class Pattern(NamedTuple):
    """A score statistic, which is chi-squared with this freedom where the model is right."""

    statistic: float
    freedom: int
    readings: int
    slight: float = _SLIGHT

    @property
    def significant(self) -> bool:
        return significant(self.statistic, self.freedom, _FALSE_ALARM)

    @property
    def share(self) -> float:
        """The share of the errors' variance that it explains, beyond what chance would."""
        return (self.statistic - self.freedom) / self.readings

    @property
    def matters(self) -> bool:
        return self.significant and self.share > self.slight


def pattern(fit: Fit, at_once: bool = False) -> Pattern:
    """The test of a fit's errors. See `pattern_in`."""
    if (key := (Pattern, at_once)) not in fit.notebook:
        coordinates = TermCoordinates(fit.hypothesis.with_noise(WHITE), fit.record.span, ALL)
        fitted = np.vstack([fit.basis[:-1], fit.projection.jacobian(fit, coordinates)[0][:-1]])
        fit.notebook[key] = pattern_in(fit.errors, fit.counted, fit.record, at_once, fitted, fit.whiten)
    return fit.notebook[key]


def pattern_in(
    errors: Array,
    counted: Array,
    record: OutputRecord,
    at_once: bool,
    fitted: Array | None = None,
    whiten: Callable[[Array], Array] | None = None,
) -> Pattern:
    """Regress the errors on their own past and on the record's inputs, through short delays and lags of every length.

    counted: a mask of the rows that have an error. The others must be zero.
    at_once: whether the inputs of the same sample are tried too, which they may not be under feedback.
    fitted: as rows, the directions in which the model was free to follow the errors.
    whiten: the filter of the model's noise, which works in place.
    """
    every = 1 + len(errors) // _ROWS
    scales = 3.0 ** np.arange(1, max(np.log(record.span / 4) / np.log(3), 1.5))
    lags = [PathTerm(0, 0.0, (scale, scale / 2), 1) for scale in scales.tolist()]
    # Over long times, fitting has itself made the errors cancel.
    short = [lag for lag in lags if lag.times[0] < record.span / 100]
    from_rest = np.where(record.positions > 0, errors, 0.0)
    tried = [rows[:, ::every] * counted[::every] for rows in _remembered(record, from_rest, 1, short)]
    own = sum(map(len, tried))
    for u in record.u:
        for rows in _remembered(record, u, int(not at_once), lags):
            tried.append((whiten(rows) if whiten else rows)[:, ::every] * counted[::every])
    M = np.vstack([*([] if fitted is None else [fitted[:, ::every]]), *tried, errors[::every]])
    gram, first = M @ M.T, 0 if fitted is None else len(fitted)
    # The two are tried apart. Taking many smooth regressors out of white noise leaves it correlated with its own past.
    explained, freedom = 0.0, 0
    for group in slice(first, first + own), slice(first + own, len(M) - 1):
        rows = np.r_[:first, group, -1]
        R = cholesky(gram[np.ix_(rows, rows)], 1e-9)
        freedom += int(np.count_nonzero(R.diagonal()[first:-1] ** 2 > 1e-7 * gram.diagonal()[group]))
        explained += float(np.square(R[first:-1, -1]).sum())
    readings = int(counted[::every].sum())
    return Pattern(explained * readings / float(gram[-1, -1] + 1e-300), max(freedom, 1), readings)


def _remembered(record: OutputRecord, signal: Array, first: int, lags: list[PathTerm]) -> Iterator[Array]:
    """A signal's recent values from `first` rows back, then its answers through each of the lags.

    They come a few rows at a time, so that a long record's are never all held.
    """
    recent = np.empty((_RECENT, len(signal)))
    for delay, row in enumerate(recent, first):
        row[:delay], row[delay:] = signal[0], signal[: len(signal) - delay]
    yield recent
    yield from (lag.respond(record, signal) for lag in lags)


def restlessness(fit: Fit) -> Pattern:
    """The test of the size of a fit's errors. See `restlessness_in`."""
    if fit.record.resolution**2 > _ROUNDED * fit.variance:  # a coarse sensor errs only while the output moves
        return Pattern(0.0, 1, fit.count)
    if restlessness not in fit.notebook:
        fit.notebook[restlessness] = restlessness_in(
            fit.errors, fit.counted & (fit.record.positions > 1), _response(fit)
        )
    return fit.notebook[restlessness]


def is_plants_own(fit: Fit) -> bool:
    """Whether the errors come from the plant itself, so that no other linear form and no disturbance could mend them.

    A wrong linear form also leaves restless errors, but a high-order ARX model's are then quiet.
    """
    if not restlessness(fit).matters:
        return False
    if is_plants_own not in fit.notebook:
        errors = fit.record.arx_errors
        fit.notebook[is_plants_own] = errors is None or restlessness_in(errors, errors != 0, _response(fit)).matters
    return fit.notebook[is_plants_own]


def _response(fit: Fit) -> Array:
    return fit.effect([*fit.hypothesis.all(Carrier), *fit.hypothesis.curves])


def restlessness_in(errors: Array, counted: Array, response: Array) -> Pattern:
    """Whether the errors are larger while the simulated `response` moves than while it rests.

    A disturbance owes nothing to the inputs, so such errors are the plant's own, however white they look. Only the
    inputs' past is used, as it must be in a loop.
    """
    rows = np.flatnonzero(counted)[:: 1 + len(errors) // _ROWS]
    speed = np.diff(response, prepend=response[0]) * counted
    activity = [abs(speed), abs(np.diff(speed, prepend=0))]
    for total in [np.cumsum(own) for own in activity]:
        activity += [abs(total - np.append(np.zeros(span), total)[: len(total)]) for span in _ACTIVE]
    sizes = abs(_clipped(errors[rows]))
    found = _explained(sizes, np.sqrt(np.array(activity)[:, rows]))
    # Large errors that come in spells, as those after a load do, fall on busy rows more often by chance.
    spells = sizes - sizes.mean()
    spells = np.add.reduceat(spells, np.arange(0, len(spells), _ACTIVE[1])) if len(spells) else spells
    alike = (
        max(float(spells @ spells / (sizes.var() * len(sizes) + 1e-300)) * (1 - found.statistic / found.readings), 1)
        ** 0.5
    )
    return Pattern(found.statistic / alike, found.freedom, round(found.readings / alike), _SLIGHT_SIZE)


def bends_in(errors: Array, counted: Array, signals: Array) -> Pattern:
    """Whether the errors follow the squares and cubes of the recent values of these signals, given as rows.

    Under a white input a curved plant leaves white errors, and only this shows it.
    """
    rows = np.flatnonzero(counted[_RECENT:]) + _RECENT
    centred = signals - signals.mean(axis=1, keepdims=True)
    scaled = np.clip(centred / (centred.std(axis=1, keepdims=True) + 1e-300), -3, 3)
    powers = np.vstack([scaled * scaled, scaled * scaled * scaled - 3 * scaled])
    return _explained(_clipped(errors[rows]), np.vstack([powers[:, rows - lag] for lag in range(1, 4)]))


def _clipped(errors: Array) -> Array:
    limit = 3 * np.sqrt(errors @ errors / max(len(errors), 1))
    return errors.clip(-limit, limit)


def _explained(target: Array, regressors: Array) -> Pattern:
    """How much of a target's variance some regressors, as rows, explain."""
    M = np.vstack([np.ones(len(target)), regressors, target])
    last = cholesky(M @ M.T, 1e-9)[1:, -1]
    return Pattern(
        float(last[:-1] @ last[:-1] / (last @ last + 1e-300) * len(target)), len(regressors), max(len(target), 1)
    )


def is_clean(fit: Fit, at_once: bool = False) -> bool:
    """Whether a fit's errors hold no pattern that matters, and owe nothing to the inputs."""
    return not (restlessness(fit).matters or pattern(fit, at_once).matters)


def may_be_clean(fit: Fit) -> bool:
    """Whether a fit's errors are clean, or too white for a noise model to pay, or too small to matter.

    Events that were invented to follow a plant's misfit leave errors that are coloured, and large.
    """
    read = fit.counted
    slight = not fit.hypothesis.noise.order or fit.residual[read].std() < CLOSE_ENOUGH * fit.record.y[read].std()
    return is_clean(fit) or (slight and not is_plants_own(fit))
