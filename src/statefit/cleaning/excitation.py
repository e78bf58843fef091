"""What the data cannot tell, judged from the summary."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.study import Study
from statefit.data import notes as say
from statefit.data.info import Note
from statefit.model.responses.peaks import spectra
from statefit.numerics.linalg import triangle
from statefit.summary.arx import significant
from statefit.summary.windows import Windows

_FEWEST_ROWS = 256  # for a spectrum fine enough to show where a band ends
_FAINT = 1e-3  # of an input's greatest power: a plant's own harmonics are commonly stronger than the answer to less
_NEARLY_ALL = 0.4  # cycles per sample: an input that is held for two rows has a notch at the very end


def input_notes(study: Study, order: int, names: Sequence[str]) -> Iterator[Note]:
    """Inputs that are too poor, that move together, or that have no visible effect."""
    if poor := [*tone_notes(study, order, names), *tie_notes(study, names)] if names else []:
        yield from poor
    elif idle := [name for j, name in enumerate(names) if not _acts(study, j)]:
        yield say.no_input_effect(idle, len(idle) == len(names))


def _lagged_inputs(windows: Windows, lags: int) -> Array:
    """The summary's columns for the inputs, as (row, lag, input)."""
    return windows.shortened(lags).R[1:, 1:].reshape(-1, lags + 1, windows.width)[..., : windows.inputs]


def tone_notes(study: Study, order: int, names: Sequence[str]) -> Iterator[Note]:
    """Inputs with too few frequencies for so many states."""
    sizes = abs(study.windows.R.diagonal()[1:]).reshape(-1, study.windows.width)[:, : study.windows.inputs]
    if (sizes[-1] > 0.7 * sizes[0]).all():  # the past of a few tones would foretell far more than half their power
        return
    u = _lagged_inputs(study.windows, lags := min(study.windows.lags, 4 * order + 4))
    for j, powers in enumerate(np.linalg.eigvalsh(u.transpose(2, 1, 0) @ u.transpose(2, 0, 1))):
        if (rich := _directions(np.sqrt(abs(powers[::-1])))) < min(2 * order, lags + 1):
            yield say.weak_excitation(names[j], rich, order)


def tie_notes(study: Study, names: Sequence[str]) -> Iterator[Note]:
    """Inputs that only ever move with each other, or with an output."""
    if len(names) > 1:
        now = _lagged_inputs(study.windows, 0)[:, 0]
        now = now / np.linalg.norm(now, axis=0)
        powers, mixes = np.linalg.eigh(now.T @ now)
        if powers[0] < 1e-5:
            yield say.tied_inputs([name for name, share in zip(names, mixes[:, 0], strict=True) if abs(share) > 0.05])
    yield from (say.mirrored(names[j]) for j in sorted(set(_mirrors(study))))


def _directions(sizes: np.ndarray) -> int:
    """How many directions of an input's window move: all but those lost in rounding or in a low, flat floor."""
    floor = (sizes < 1e-6 * sizes[0]) | ((sizes < 2 * sizes[-1]) & (sizes < 0.02 * sizes[0]))
    rich = int((~floor).sum())
    # A smooth input also fades into its floor, but by degrees; steady sines drop into it.
    return rich if 2 <= rich < len(sizes) and sizes[rich] < 0.03 * sizes[rich - 1] else len(sizes)


def _mirrors(study: Study) -> Iterator[int]:
    """The smooth inputs that are nothing but a PID controller's answer to an output."""
    windows, p, d = study.windows, study.windows.inputs, study.windows.width
    if windows.lags < 2:
        return
    R = windows.R[1 : 1 + 3 * d, 1 : 1 + 3 * d]
    unit = R / np.linalg.norm(R, axis=0)
    alike = unit[:, :p].T @ unit
    for j, i in product(np.flatnonzero(alike[:, d:].diagonal() > 0.8).tolist(), range(windows.outputs)):
        change = R[:, 2 * d + j] - R[:, d + j]
        if abs(triangle(np.column_stack([R[:, p + i :: d], change]))[-1, -1]) < 0.15 * np.linalg.norm(change):
            yield j
        # A proportional loop that saturates at first shows only in the medians.
        elif study.filled is not None and abs(alike[j, p + i]) > 0.6:
            u, y = study.filled.z[:10_000, [j, p + i]].T
            if (moves := np.diff(u) != 0).mean() > 0.5:
                rest = y - u * np.median(np.diff(y)[moves] / np.diff(u)[moves])
                spreads = [np.median(abs(signal - np.median(signal))) for signal in (rest, y)]
                if spreads[0] < 0.05 * spreads[1]:
                    yield j


def _acts(study: Study, channel: int) -> bool:
    """A sharp effect shows in the first taps, a spread one in all of them, and a slow one in their sum."""
    arx = study.arx

    def shows(size: float, freedom: int) -> bool:
        return significant(size / study.inflation, freedom, 1e-3)

    taps = arx.entries(channel, np.arange(arx.lags + 1))
    return shows(*arx.prompt[channel]) or shows(*arx.evidence(taps)) or shows(*arx.evidence(taps, summed=True))


def bandwidths(u: Array) -> Array:
    """For each input of (time, inputs), the highest frequency at which it has power, in cycles per sample.

    A step has power at every frequency, though less and less. So an input's changes count as well as its values.
    """
    if len(u) < _FEWEST_ROWS:
        return np.full(u.shape[1], 0.5)
    cycles, power = spectra(u)
    changes = power * np.square(np.sin(np.pi * cycles))[:, None]
    strong = (power >= _FAINT * power.max(axis=0)) | (changes >= _FAINT * changes.max(axis=0))
    last = (cycles[:, None] * strong).max(axis=0)
    return np.where(last < _NEARLY_ALL, last, 0.5)
