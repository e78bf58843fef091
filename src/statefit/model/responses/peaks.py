"""How far each mode's peak stands above the noise."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.responses.modes import Mode, modes
from statefit.model.system import System
from statefit.numerics.kalman import root_of

_SEGMENT = 2**14  # rows: enough to show a peak at a thousandth of the sample rate


def spectra(signal: Array) -> tuple[Array, Array]:
    """Cycles per sample, and each channel's power there by Welch's method: white noise gives its variance."""
    length = int(np.clip(2 ** int(np.log2(len(signal)) - 3), 4, _SEGMENT))
    window, total = np.hanning(length + 2)[1:-1, None], np.zeros((length // 2 + 1, signal.shape[1]))
    starts = range(0, len(signal) - length + 1, length // 2)
    for start in starts:
        piece = signal[start : start + length]
        known = ~np.isnan(piece)
        piece = np.where(known, piece - np.nansum(piece, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
        total += np.square(abs(np.fft.rfft(window * piece, axis=0)))
    return np.fft.rfftfreq(length)[1:], total[1:] / (len(starts) * np.square(window).sum())


def weighed(system: System, samples: int, cycles: Array, input_power: Array) -> list[tuple[Mode, float]]:
    """Each mode, and its likelihood ratio per parameter: about 1 if it is noise.

    Each is taken as a lone, lightly damped peak on the noise that the rest of the model has at its frequency.
    That needs no Jacobian, so it is cheap enough for dozens of large models.
    """
    parts, (m, p) = system.parts, system.D.shape
    poles, right = np.linalg.eig(parts.A)
    root = root_of(system.innovation_covariance).T
    seen, driven = (parts.C @ right, np.linalg.solve(right, np.hstack([parts.B, system.K[: system.order] @ root])))
    size = np.linalg.norm(root, axis=1) + 1e-300
    turns, results = np.exp(2j * np.pi * cycles), []
    for mode in modes(system.replace(uncertainty=None)):
        i, width = abs(poles - mode.pole).argmin(), max(abs(1 - abs(mode.pole) ** 2), 1 / samples)
        others = np.arange(len(poles)) != i
        rest = root + seen[:, others] / (mode.pole / abs(mode.pole) - poles[others]) @ driven[others, p:]
        visible = np.square(abs(np.linalg.lstsq(rest / size[:, None], seen[:, i] / size)[0])).sum()
        near = 1 / (np.square(abs(turns - mode.pole / abs(mode.pole))) + width**2 / 4)
        pushes = np.square(abs(driven[i])) * np.append(near @ input_power / near.sum(), np.ones(m))
        results.append((mode, float(samples * visible * pushes.sum() / width / (2 * m + p))))
    return results
