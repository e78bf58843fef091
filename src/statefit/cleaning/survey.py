"""A first look at one channel: is it frozen or saturated, and would it do as an input?"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array, runs
from statefit.basics.tables import counted, number
from statefit.cleaning import faults, screening

_WINDOW = 20
_HELD = 12  # repeats in a row that noise does not give


@dataclass(frozen=True)
class Survey:
    """frozen, saturated: (start, stop) of each such stretch of samples. findings: the same, in words."""

    missing: int
    least: float
    most: float
    frozen: Array
    saturated: Array
    excitation: str | None
    findings: tuple[str, ...]


def survey(
    values: Array, dt: float | None, as_input: bool, is_input: bool, in_words: Callable[[int, int], str]
) -> Survey:
    """Look over a 1-D signal that has some readings. Of a complex one, the real part is looked at.

    as_input: whether to judge how well it would excite a plant. is_input: whether it is known to drive one.
    in_words: names the rows from a start to a stop.
    """
    rows = np.flatnonzero(~np.isnan(values))
    x = values.real[rows]
    low, high = screening.extremes(x[:, None].copy())
    limited, stuck = faults.at_limits(x), np.zeros(len(x), bool)
    stuck[faults.frozen(x, np.empty((len(x), 0)), low[0], high[0])] = True
    # An input that rests is in manual. So is a lively signal that steps from one held value to another.
    manual = np.zeros(len(x), bool)
    for start, stop in runs(_held(x) if stuck.any() or is_input else stuck):
        manual[start:stop] = is_input or (as_input and np.ptp(x[start:stop]) > 0)
    manual &= np.count_nonzero(np.diff(x[~manual])) > 0.05 * len(x)  # else it is a test's input, held by design
    limited &= ~manual
    frozen, saturated, held = (
        rows[runs(mask) - [0, 1]] + [0, 1] for mask in (stuck & ~limited & ~manual & (not is_input), limited, manual)
    )
    findings = [
        f"reads {number(code, 6)} in {counted(int((x == code).sum()), 'sample')}, which looks like an error code."
        for _, code in faults.codes(x[:, None], screening.spots(x[:, None]), low, high)
        if not manual[x == code].all() or abs(code) > 10 * np.median(abs(x))
    ]
    if len(held):
        more = f", and {counted(len(held) - 1, 'more time')}" * (len(held) > 1)
        findings.append(f"held, as in manual or at a limit: {in_words(*held[np.diff(held).argmax()])}{more}.")
    if len(frozen):
        start, stop = frozen[np.diff(frozen).argmax()]
        findings.append(
            f"frozen at {number(values.real[start], 4)} in {in_words(start, stop)}"
            + (f", and {counted(len(frozen) - 1, 'more time')}" if len(frozen) > 1 else "")
            + ". If the sensor or the logger stuck, empty those cells."
        )
    if len(saturated):
        limits = " and ".join(number(limit, 4) for limit in np.unique(x[limited]))
        findings.append(
            f"saturated at {limits} in {limited.mean():.0%} of the samples, first in sample "
            f"{saturated[0, 0]}. A linear model cannot follow an output at its limit."
        )
    verdict = _excitation(x, dt) if as_input else None
    return Survey(len(values) - len(x), x.min(), x.max(), frozen, saturated, verdict, tuple(findings))


def _held(x: Array) -> Array:
    """A mask of the readings that stay the same for long."""
    spans, held = runs(np.diff(x) == 0), np.zeros(len(x), bool)
    for start, stop in spans[np.diff(spans)[:, 0] >= _HELD]:
        held[start : stop + 1] = True
    return held


def _excitation(x: Array, dt: float | None) -> str:
    """How much the signal could reveal of a plant that it drives."""
    changes = int(np.count_nonzero(np.diff(x)))
    if changes < 5:
        return f"weak: {counted(changes, 'change')}" if changes else "none: constant"
    x = x - x.mean()
    if len(x) > 3 * _WINDOW:
        # The rank of its windows is its order of persistent excitation: two for each sinusoid.
        windows = np.lib.stride_tricks.sliding_window_view(x, _WINDOW)
        sizes = np.linalg.svd(windows[:: 1 + len(x) // 50_000], compute_uv=False)
        if (rank := np.count_nonzero(sizes > 1e-4 * sizes[0])) < _WINDOW / 2:
            return f"weak: smooth or a few tones (order {rank})"
    power = np.cumsum(abs(np.fft.rfft(x)) ** 2)
    edge = np.searchsorted(power, 0.95 * power[-1]) / len(x) / (dt or 1)
    return f"{counted(changes, 'change')}; 95% of power below {number(edge, 2)} {'Hz' if dt else 'per sample'}"
