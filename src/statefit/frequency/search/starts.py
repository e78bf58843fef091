"""First guesses that take no descent: where to add poles, where they would rather be, and the dead time."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.fft import fft, ifft, next_fast_len

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.freedom import PoleLimits
from statefit.frequency.noise import neighbours
from statefit.frequency.objective import Lines, compressed, constrained
from statefit.numerics.linalg import solve_upper, triangle

_SCANNED = 48  # dead times that are tried at once


def added_poles(s: Array, misfit: Array, count: int) -> Array:
    """`count` poles, as pairs and perhaps a real one, that share the `misfit` of the lines equally between them."""
    places = -(-count // 2)
    running = np.cumsum(misfit + 1e-3 * misfit.mean() + 1e-300)
    edges = np.interp(np.linspace(0, running[-1], 4 * places + 1), running, s.imag)
    low, middle, high = edges[1::4], edges[2::4], edges[3::4]
    poles = -np.maximum(np.minimum(high - low, middle) / 4, 1e-4 * middle) + 1j * middle
    if count % 2:
        poles[0] = -middle[0]
    return poles


def strongest_peak(s: Array, errors: Array) -> tuple[float, complex]:
    """What one more pair of poles would take off the squares of these whitened errors, at most, and that pole.

    It is a matched filter, for peaks from one line to a quarter of the lines wide. It takes the lines as evenly
    spaced across a peak, and the other poles as held.
    """
    count = len(s)
    size = next_fast_len(2 * count)
    transform, offsets = fft(errors, size), np.fft.fftfreq(size, 1 / size)
    best, pole = 0.0, -1 + 1j
    for width in 3.0 ** np.arange(1 + int(np.log(max(count / 4, 1)) / np.log(3))):
        peak = 1 / (width + 1j * offsets)
        overlap = ifft(transform * fft(peak / np.linalg.norm(peak)).conj())[:, :count]
        gains = (np.square(overlap.real) + np.square(overlap.imag)).sum(axis=0)
        if gains[line := int(gains.argmax())] > best:
            best, pole = float(gains[line]), s[line] - width * np.gradient(s.imag)[line]
    return best, pole


def relocated(lines: Lines, weights: Array, form: Form, freedom: PoleLimits, precise: bool) -> Form:
    """The form after one step of relaxed vector fitting (Gustavsen, 2006), with a QR for each channel (Deschrijver
    and others, 2008).

    It fits sigma(s) H(s) with the present poles, where sigma has them too. The zeros of sigma are the new poles.
    """
    if not (size := form.size):
        return form
    terms = form.terms(lines.s)
    sigma, first = np.vstack([terms[:size], np.ones(len(lines.s))]), len(terms)
    pairs = zip(weights, lines.undelayed(form.delays), strict=True)
    R = np.vstack([compressed(precise, w, terms, y * sigma)[first:, first:] for w, y in pairs])
    # The mean of sigma's real part is held at 1, which rules out sigma = 0.
    heavy = np.linalg.norm(weights * lines.values)
    R = triangle(np.vstack([heavy * np.append(sigma.real.mean(axis=1), 1), np.column_stack([R, np.zeros(len(R))])]))
    found = solve_upper(R[:-1, :-1], R[:-1, -1])
    A, b = companion(form)
    closed = A - np.outer(b, found[:-1] / found[-1])
    if not np.isfinite(closed).all():
        return form
    zeros = np.linalg.eigvals(closed)
    return form.with_poles(freedom.confined(zeros[zeros.imag >= 0]))


def companion(form: Form) -> tuple[Array, Array]:
    """A and b, with (sI - A)^-1 b = form.fractions(s)."""
    b = form.packed(np.where(form.poles.imag != 0, 2.0, 1.0))
    return form.times(np.eye(form.size), form.poles).T, b


def longest_delay(lines: Lines, weights: Array) -> float:
    """A dead time that the true one does not pass: somewhat more than the phase's typical slope."""
    turns = lines.values[:, 1:] * lines.values[:, :-1].conj()
    trust = np.minimum(weights * abs(lines.values), 10)
    turn = (turns / (abs(turns) + 1e-300) * np.minimum(*neighbours(trust))[:, 1:] ** 2).sum(axis=0)
    steps = np.diff(lines.s.imag)
    return float(1.3 * max(-np.angle(turn) @ abs(turn) / (steps @ abs(turn) + 1e-300), 0) + 3)


def scanned(lines: Lines, weights: Array, form: Form, longest: float) -> Form:
    """The form with the dead times at which its poles fit best."""
    terms, delays = form.terms(lines.s), form.delays.copy()
    for lane in np.flatnonzero(form.delayed):
        own = slice(lane, None, len(delays))
        roots = [constrained(compressed(True, w, terms), form.constraints[0], len(terms)) for w in weights[own]]
        tried, spacing = np.linspace(0, longest, _SCANNED), longest / (_SCANNED - 1)
        while True:
            tried = np.append(delays[lane], tried)
            turns, gains = np.exp(tried[:, None] * lines.s), np.zeros(len(tried))
            for w, y, R in zip(weights[own], lines.values[own], roots, strict=True):
                overlap = terms.view(float) @ (turns * (w * w * y)).view(float).T
                gains += np.square(solve_upper(R, overlap, transposed=True)).sum(axis=0)
            delays[lane] = tried[np.nan_to_num(gains).argmax()]
            if spacing < 0.5:
                break
            tried, spacing = (delays[lane] + np.linspace(-spacing, spacing, 17)).clip(0), spacing / 8
    return replace(form, delays=delays)
