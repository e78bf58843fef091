"""Telling a machine's harmonics from a structure's modes, though the machine's speed wavers.

A wavering tone has a peak as wide as a mode's, but its amplitude is steady. A mode that is pushed at random swells
and fades: its squared envelope is exponential, with a variance equal to the square of its mean. Weaker harmonics
are known by turning in step with a tone, which a mode whose frequency is a whole multiple of it does not.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array

_WIDTHS = (0.0, 0.004, 0.01, 0.02, 0.04, 0.07, 0.11)  # half the bands that are tried, over their frequency
_FEWEST = 6  # lines of the transform on each side of a band's middle
_STEADY = 0.6  # the squared envelope's variance over its squared mean, below which most of a band's power is a tone's
_SURE = 3.5  # standard errors by which it must be steadier than a mode
_LIGHTEST = 0.005  # the damping of a mode that a steady tone is tested against
_LOCKED = 0.08  # the share of a peak's power that must turn in step with a tone, to be its harmonic
_RESONANT = 0.25  # the further share, over that one, which shows a mode that the harmonic is driving
_CHANCE = 6.0  # lines' worth of power that a regression on two or three columns seldom explains by chance
_TAIL = 1.5  # times a tone's reach, out to which its wavering can raise a peak
_HIGHEST = 24  # multiples of a tone that are tried


class Peak(NamedTuple):
    """A pole that stays put: its cycles per sample, its damping, and its shape in the channels of `Bands`."""

    cycles: float
    damping: float
    shape: Array


class SpectralLine(NamedTuple):
    """cycles: per sample, at the middle of its peak, which reaches `reach` to each side.

    phase: at each row of each experiment.
    """

    cycles: float
    reach: float
    phase: list[Array]


class Bands:
    """A record's experiments, transformed once, from which narrow bands are cut."""

    def __init__(self, signals: list[Array]) -> None:
        # An experiment that is far shorter than another has too few lines across a peak.
        signals = [signal for signal in signals if 8 * len(signal) >= max(map(len, signals))]
        self._lengths = [len(signal) for signal in signals]
        self._transforms = [np.fft.rfft(_tapered(signal), axis=0) for signal in signals]

    def cut(self, cycles: float, width: float, weights: Array) -> list[tuple[Array, Array]]:
        """For each experiment, the band's frequencies and the transform there of this mix of the channels."""
        pieces = []
        for length, transform in zip(self._lengths, self._transforms, strict=True):
            middle, half = round(cycles * length), max(round(width * cycles * length), _FEWEST)
            lines = np.arange(max(middle - half, 1), min(middle + half + 1, len(transform)))
            pieces.append((lines / length, transform[lines] @ weights))
        return pieces

    def analytic(self, pieces: list[tuple[Array, Array]]) -> list[Array]:
        """The complex signal of a band at each row."""
        return [
            np.fft.ifft(values, length) * np.exp(2j * np.pi * cycles[0] * np.arange(length))
            for length, (cycles, values) in zip(self._lengths, pieces, strict=True)
        ]

    def tone(self, cycles: float, shape: Array) -> SpectralLine | None:
        """The tone that a peak of this frequency and shape is part of, if it is steadier than a mode can be."""
        best, found = _SURE, None
        for width in _WIDTHS:
            pieces = self.cut(cycles, width, shape.conj())
            variance, count = _unsteadiness(pieces, _LIGHTEST * cycles * sum(self._lengths))
            sureness = -np.log(variance + 1e-12) * np.sqrt(count) / 2
            if variance < _STEADY and sureness > best:
                middle, reach = _peak(pieces, 1 / max(self._lengths))
                if abs(cycles - middle) <= reach:  # else the band has caught a tone that is only near this peak
                    best, found = sureness, (middle, reach, pieces)
        return found and SpectralLine(found[0], found[1], [np.unwrap(np.angle(z)) for z in self.analytic(found[2])])

    def locked(self, peak: Peak, tone: SpectralLine, factor: float) -> tuple[float, float]:
        """The share of a peak's power that follows this multiple of a tone through a gain that is smooth across the
        peak; and the further share that follows it through a resonance at the peak's pole. Each is less what chance
        may give."""
        left = np.zeros(3)
        pieces = self.cut(peak.cycles, 3 * peak.damping, peak.shape.conj())
        for (cycles, values), phase in zip(pieces, tone.phase, strict=True):
            turning = np.fft.rfft(_tapered(np.cos(factor * phase)[:, None])[:, 0])
            turning, offsets = turning[np.rint(cycles * len(phase)).astype(int)], cycles / peak.cycles - 1
            gains = np.column_stack([np.ones(len(cycles)), offsets, 1 / (1j * offsets + max(peak.damping, 1e-6))])
            explained = np.square(abs(values.conj() @ np.linalg.qr(turning[:, None] * gains)[0]))
            left += np.vdot(values, values).real - np.array([0, explained[:2].sum(), explained.sum()])
        chance = _CHANCE * len(pieces) / sum(len(cycles) for cycles, _ in pieces)
        smooth, resonant = -np.diff(left) / (left[0] + 1e-300)
        return smooth - chance * (1 - smooth), resonant - chance * (1 - smooth - resonant)


def _tapered(signal: Array) -> Array:
    """Without its mean and its gaps, and brought to 0 over a twentieth at each end."""
    known = ~np.isnan(signal)
    centred = np.where(known, signal - np.nansum(signal, axis=0) / np.maximum(known.sum(axis=0), 1), 0)
    inside = np.minimum(np.arange(len(signal)) + 0.5, np.arange(len(signal), 0, -1) - 0.5) / len(signal)
    return centred * np.sin(np.pi / 2 * np.minimum(20 * inside, 1))[:, None] ** 2


def _unsteadiness(pieces: list[tuple[Array, Array]], widest: float) -> tuple[float, float]:
    """The squared envelope's variance over its squared mean, and how many independent values a mode would give it.

    A steady tone's own peak has no width, so the mode's half width is taken as at least `widest` lines.
    """
    variances, counts = [], []
    for _, values in pieces:
        power = np.square(abs(np.fft.ifft(values, 4 * len(values))))
        power, spectrum = power[len(power) // 16 : -len(power) // 16], np.square(abs(values)) + 1e-150
        variances.append(power.var() / power.mean() ** 2 if power.any() else np.inf)
        counts.append(2 * spectrum.sum() ** 2 / (spectrum @ spectrum))
    lines = sum(len(values) for _, values in pieces)
    return float(np.average(variances, weights=counts)), min(max(sum(counts), 2 * np.pi * widest), lines)


def _peak(pieces: list[tuple[Array, Array]], spacing: float) -> tuple[float, float]:
    """The median frequency of a band's power, and twice the usual distance from it."""
    cycles, values = (np.concatenate(side) for side in zip(*pieces, strict=True))
    low, middle, high = np.quantile(cycles, [0.2, 0.5, 0.8], weights=np.square(abs(values)), method="inverted_cdf")
    near = abs(cycles - middle) <= max(high - low, spacing)
    return float(np.average(cycles[near], weights=np.square(abs(values[near])))), float(
        1.3 * (high - low) + 2 * spacing
    )


def sorted_out(peaks: list[Peak], outputs: Bands, inputs: list[Bands]) -> tuple[list[bool], dict[float, int]]:
    """Whether each peak is a mode; and each harmonic's cycles per sample, with the place of a peak that it made.

    A tone that a measured input has too is the structure's answer to that input, and no machine's.
    """
    own = [outputs.tone(peak.cycles, peak.shape) for peak in peaks]
    own = [None if tone and any(each.tone(tone.cycles, np.ones(1)) for each in inputs) else tone for tone in own]
    sure, modes, harmonics = [tone for tone in own if tone], [], dict[float, int]()
    for place, (peak, steady) in enumerate(zip(peaks, own, strict=True)):
        found, resonates = steady and (steady.cycles, steady.reach), False
        for tone in sure:
            factor = round(2 * peak.cycles / tone.cycles) / 2  # the tone may be the machine's second harmonic
            cycles, reach = factor * tone.cycles, factor * tone.reach
            if not 0 < factor <= _HIGHEST or abs(peak.cycles - cycles) > _TAIL * reach:
                continue
            smooth, resonant = outputs.locked(peak, tone, factor)
            # A tone's own phase has in it whatever resonance it passes through.
            resonates |= factor != 1 and resonant > _RESONANT * max(smooth, _LOCKED)
            found = found or ((cycles, reach) if smooth > _LOCKED else None)
        if found and all(abs(found[0] - other) > found[1] for other in harmonics):
            harmonics[found[0]] = place
        modes.append(not found or resonates or peak.damping * peak.cycles > found[1])
    return modes, harmonics
