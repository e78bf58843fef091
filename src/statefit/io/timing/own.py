"""A file's rows at their own stamps, kept beside the even grid for the models that can use them."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.grid import Grid, is_coarse

_EXACT = 1e-3  # the share of a step by which a stamp may be off the grid and change nothing


def own_rows(times: Array, values: Array, even: Grid) -> Grid | None:
    """The rows that `even` was made from, with their slots in it; None where the grid says all that they do.

    Of rows that share a stamp the last is kept. Stamps too coarse to tell the rows apart are no better than the grid.
    """
    slots = np.arange(len(times)) if even.slots is None else even.slots
    steps, cut = np.diff(times), np.isin(slots[1:], even.breaks) & (np.diff(slots) > 0)
    if len(times) < 2 or is_coarse(steps):
        return None
    if not even.interpolated and len(times) == len(even.values) and _rounded(steps[~cut], even.step):
        return None
    # A first row that shares its stamp shows the input before a step. The grid gives it a step's time too.
    times = times - even.step * np.append(np.append(True, cut[:-1]) & (steps == 0), False)
    kept: Array | slice = slice(None) if (apart := (np.diff(times) > 0) | cut).all() else np.append(apart, True)
    breaks = np.searchsorted(slots[kept], even.breaks)
    return Grid(values[kept], even.step, breaks, times[kept], slots[kept])


def _rounded(steps: Array, step: float) -> bool:
    """Whether an even clock, written with few digits, gives such steps: they take two values, and never drift."""
    if not len(steps) or (tick := np.ptp(steps)) <= _EXACT * step:
        return True
    at_ends = np.minimum(steps - steps.min(), steps.max() - steps) <= 0.01 * tick
    return bool(at_ends.all() and np.ptp(np.cumsum(steps - steps.mean())) < 2 * tick)
