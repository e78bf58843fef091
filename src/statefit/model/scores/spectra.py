"""A record's own frequency response and coherence, with no model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.given import as_data
from statefit.model.checks import delays

_GROWTH = 0.15  # a band's width over its frequency, which gives 16 bands a decade
_TAPER = 0.2  # the share of an experiment that is tapered: little is lost, yet leakage falls by 18 dB an octave
_STILL = 0.05  # the share of its variance under which an input is at rest; not zero, since it may be measured
_FAINT = 1e-3  # an input's power, over that in its strongest band, below which it counts as absent: 30 dB
_MEASURED = 0.3  # a relative standard error below which a response stands clear of the noise
_SHORTEST = 8  # rows of an experiment


@dataclass(frozen=True, repr=False, eq=False)
class Spectra:
    """A record by bands of frequency. The first axis of every array is the band.

    hertz: each band's centre, weighted by the inputs' power; cycles per sample where `dt` is unknown.
    response, response_std: (band, outputs, inputs), and the root mean square of its complex error.
    coherence: (band, outputs, inputs): the share that this input explains of the output's power, of what the
        other inputs leave. It is corrected for the number of averages, so unrelated signals give about 0.
    input_power, output_power: (band, channel), one-sided power densities.
    excited: (band, inputs): whether the input, apart from the others, has power there or a measurable effect.
    """

    hertz: Array
    response: Array
    response_std: Array
    coherence: Array
    input_power: Array
    output_power: Array
    excited: Array

    @property
    def measured(self) -> Array:
        """Which entries of `response` stand clear of the noise."""
        return self.response_std < _MEASURED * abs(self.response)

    def __repr__(self) -> str:
        bands, outputs, inputs = self.response.shape
        span = f"{self.hertz[0]:.3g} to {self.hertz[-1]:.3g}"
        return f"<Spectra: {outputs} x {inputs} responses in {bands} bands from {span}>"


class _Band(NamedTuple):
    cycles: float
    response: Array
    std: Array
    coherence: Array
    power: Array
    own_power: Array  # of each input, without what the others explain


def spectra(data: Any, delay: Any = 0, *, outputs: Any = None, inputs: Any = None) -> Spectra:
    """The frequency response S_yu S_uu^-1 and the coherence, from cross-spectra averaged over narrow bands.

    Each experiment is transformed whole, so a single step or a slow sweep serves as well as noise does. Gaps are
    bridged by straight lines. Give a long dead time as `delay`, in samples for all inputs or for each: it turns
    the phase within a band, which would pass for noise. Under feedback the estimate leans towards the
    controller's inverse wherever disturbances outweigh the setpoint's moves.
    `data`, `outputs` and `inputs` are as for `fit`.
    """
    data = as_data(data, None, None, outputs, inputs).even()
    p, lags = len(data.inputs), delays(delay, len(data.inputs))
    parts = [_bridged(np.hstack([data.u[s], data.y[s]])) for s in data.spans if s.stop - s.start >= _SHORTEST]
    if (count := sum(len(part) // 2 for part in parts)) < (least := 2 * p + 3):
        raise DataError(
            f"Spectra of {p} inputs need {2 * least} rows, in experiments of {_SHORTEST} or more. Give a longer record."
        )
    cycles, lines = map(np.concatenate, zip(*(_transformed(part, p) for part in parts), strict=True))
    order = np.argsort(cycles, kind="stable")
    cycles, lines = cycles[order], lines[order]
    lines[:, :p] *= np.exp(-2j * np.pi * cycles[:, None] * lags)
    bands = [_estimate(cycles, lines, p, *band) for band in _bands(count, p, least)]
    centres, response, std, coherence, power, own_power = map(np.array, zip(*bands, strict=True))
    response *= np.exp(-2j * np.pi * centres[:, None, None] * lags)
    dt, excited = data.dt or 1.0, own_power > _FAINT * power[:, :p].max(axis=0)
    excited |= (std < _MEASURED * abs(response)).any(axis=1)
    return Spectra(centres / dt, response, std, coherence, 2 * dt * power[:, :p], 2 * dt * power[:, p:], excited)


def _bridged(z: Array) -> Array:
    """The signals with their gaps bridged. A constant becomes exactly zero."""
    for column in z.T:
        if (gaps := np.isnan(column)).any():
            known = np.flatnonzero(~gaps)
            column[gaps] = np.interp(np.flatnonzero(gaps), known, column[known]) if len(known) else 0
    z -= z[0].copy()
    return z - z.mean(axis=0)


def _transformed(z: Array, p: int) -> tuple[Array, Array]:
    """One experiment's frequencies and its lines, (line, channel), scaled to a two-sided density.

    Its ends must not leak. Where the inputs come to rest, as after a step or a blow, the differences end at zero
    by themselves, and a taper would only cut into the test. Other records are tapered.
    """
    u, kept, tail = z[:, :p], slice(1, len(z) // 2 + 1), max(int(_TAPER / 2 * len(z)), 3)
    rests = p and (u[-tail:].var(axis=0) <= _STILL * u.var(axis=0)).all()
    phase = np.arange(len(z)) / len(z)
    inside = np.minimum(2 * np.minimum(phase, 1 - phase) / _TAPER, 1)
    window = np.ones(len(z)) if rests else np.sin(np.pi / 2 * inside) ** 2  # Tukey's
    signal = (_differences(z, p, tail) if rests else z).T * (window / np.linalg.norm(window))
    cycles, lines = phase[kept], (np.fft.rfft if np.isrealobj(z) else np.fft.fft)(signal)[:, kept].T
    return cycles, lines / (1 - np.exp(-2j * np.pi * cycles))[:, None] if rests else lines


def _differences(z: Array, p: int, tail: int) -> Array:
    """Those of the signals held for ever at both ends: at their levels there, not at one noisy reading."""
    moved = (np.square(abs(z[:, :p] - z[0, :p])) > _STILL * z[:, :p].var(axis=0)).any(axis=1)
    first = z[: max(int(moved.argmax()), 1)].mean(axis=0)
    last = np.polynomial.polynomial.polyfit(np.linspace(-1, 0, tail), z[-tail:], 1)[0]
    return np.diff(z, axis=0, prepend=[first + z[-1] - last])


def _bands(count: int, inputs: int, least: int) -> list[tuple[slice, slice]]:
    """The lines that give each response, and at least `least` around them, which give its noise.

    The widest band grows more slowly than the record, so a longer one has both finer and surer bands.
    """
    narrowest, widest, bands, start = max(2 * inputs - 1, 1), count ** (2 / 3) / 10, [], 0
    while start + (width := max(int(min(_GROWTH * start, widest)), narrowest)) <= count:
        span = max(width, least)
        first = min(max(start - (span - width) // 2, 0), count - span)
        bands.append((slice(start, start + width), slice(first, first + span)))
        start += width
    return bands


def _estimate(cycles: Array, lines: Array, p: int, narrow: slice, wide: slice) -> _Band:
    """Least squares of the outputs' lines on the inputs'. For the noise, the response may slope across the band."""
    u, y = lines[wide, :p], lines[wide, p:]
    sloped = np.hstack([u, u * np.linspace(-1, 1, len(u))[:, None]])
    noise = np.square(abs(y - sloped @ (_inverse(sloped)[0] @ y))).sum(axis=0) / (len(u) - 2 * p)
    inverse, variance = _inverse(u)
    own_power = 1 / variance / (len(u) - p + 1)
    explained = np.square(abs(inverse @ y)).T / variance
    signal = np.maximum(explained - noise[:, None], 0) / len(u)
    coherence = signal / np.where(signal > 0, signal + noise[:, None], 1)
    if narrow != wide:
        u, y = lines[narrow, :p], lines[narrow, p:]
        inverse, variance = _inverse(u)
    power = np.square(abs(lines[narrow]))
    weights = (power[:, :p] / np.where(np.isfinite(variance), power[:, :p].sum(axis=0), np.inf)).sum(axis=1)
    weights = weights if weights.any() else np.ones(len(u))
    std = np.where(np.isfinite(variance), np.sqrt(noise[:, None] * np.nan_to_num(variance, posinf=0)), np.inf)
    return _Band(
        weights @ cycles[narrow] / weights.sum(), (inverse @ y).T, std, coherence, power.mean(axis=0), own_power
    )


def _inverse(u: Array) -> tuple[Array, Array]:
    """The pseudo-inverse in any units, and each coefficient's variance: infinite where the others can mimic it."""
    size = np.linalg.norm(u, axis=0)
    size[size == 0] = 1
    inverse = np.linalg.pinv(u / size, rtol=1e-9) / size[:, None]
    told = np.einsum("jl,lj->j", inverse, u).real > 1 - 1e-6
    return inverse, np.where(told, np.square(abs(inverse)).sum(axis=1), np.inf)
