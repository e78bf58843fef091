"""A valve that sticks: its stem rests until the signal is a band away from it, and then slips.

The band and the slip are those with which the stem's position best predicts the output.
"""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.cleaning.logs.signals import Predictor, block_size

VALVE_ROWS = 16_000  # that are looked at
_BLOCKS = 6000  # whose means are predicted, at most
# Each slip depends on all before it, so only a band within a few percent of the true one fits at all.
_BANDS = np.geomspace(0.004, 0.4, 200)  # of the input's range
_SLIPS = (1.0, 0.75, 0.5, 0.25)
_HINT, _PLAIN = 10.0, 45.0  # in chi-squared: the evidence for which a band is refined, and for which it is named
_MATTERS = 0.01  # the least share of the errors' variance that it must save


class Stiction(NamedTuple):
    """band: in the input's units. slip: the share of it by which the stem jumps; 0 is backlash alone."""

    band: float
    slip: float

    def stem(self, u: Array, breaks: Array) -> Array:
        from statefit.numerics.kernels.valve import stick

        stem = np.array(u)
        stick(stem, np.append(breaks, len(u)), self.band, self.band * (1 - self.slip))
        return stem


def find_stiction(y: Array, u: Array, number: int, breaks: Array, gaps: Array) -> Stiction | None:
    """That of input `number` of `u`, as (time, input), if it explains the output plainly better.

    gaps: the rows that have no true reading.
    """
    # Blocks that are long beside a quick plant's lag would blur its slips.
    size = min(1 + len(y) // _BLOCKS, block_size(y))
    y, u, breaks = y[: size * _BLOCKS], u[: size * _BLOCKS], breaks[breaks < size * _BLOCKS]
    signal, predictor = np.array(u[:, number]), Predictor(y, u, np.append(breaks, gaps), size)
    if not predictor.usable:
        return None
    wanted, free = predictor.gradient(number), predictor.variance_with(number, signal)

    def promise(valve: Stiction) -> float:
        """How far the stem's lag behind the signal points the way that would lessen the errors. This is quick."""
        lag = valve.stem(signal, breaks) - signal
        return float(wanted @ lag / np.sqrt(lag @ lag + 1e-300))

    @cache
    def evidence(valve: Stiction) -> float:
        return predictor.rows.sum() * float(np.log(free / predictor.variance_with(number, valve.stem(signal, breaks))))

    def near(valve: Stiction, width: float, count: int) -> list[Stiction]:
        return [valve._replace(band=valve.band * share) for share in np.linspace(1 - width, 1 + width, count).tolist()]

    # Backlash alone changes smoothly with its band, so a few true trials find it.
    trailing = max((Stiction(band, 0.0) for band in (np.ptp(signal) * _BANDS[60::20]).tolist()), key=evidence)
    starts = [max(near(trailing, 0.3, 5), key=evidence)]
    for slip in _SLIPS:
        bands = np.ptp(signal) * _BANDS[:: 1 if slip > 0.5 else 2]
        rough = max((Stiction(band, slip) for band in bands.tolist()), key=promise)
        starts.append(max(near(rough, 0.04, 17), key=promise))
    if evidence(best := max(starts, key=evidence)) < _HINT:
        return None
    for width in 0.08, 0.02, 0.005:
        best = max(near(best, width, 9), key=evidence)
        slips = np.clip(best.slip + width * np.array([0, -1.5, 1.5]), 0, 1).tolist()
        best = max((best._replace(slip=slip) for slip in slips), key=evidence)
    if evidence(best) < max(_PLAIN, _MATTERS * predictor.rows.sum()):
        return None
    # A curved plant also answers otherwise on the way up than on the way down, so let curves explain what they can.
    powers = [(each - each.mean()) ** power for each in (signal, y) for power in (2, 3)]
    curved = Predictor(y, np.column_stack([u, *powers]), np.append(breaks, gaps), predictor.size)
    if not curved.usable:
        return None
    before, after = (curved.errors_with(number, each)[curved.rows] ** 2 for each in (signal, best.stem(signal, breaks)))
    # A valve sticks all the time, so most of the rows must bear it out, and not a few odd moments.
    saved = [part.sum() / after.mean() for part in np.array_split(before - after, 3)]
    return best if sum(saved) > max(_PLAIN, evidence(best) / 4) and np.median(saved) > sum(saved) / 6 else None
