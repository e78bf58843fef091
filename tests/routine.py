"""A loop in automatic, in plain Python, for the tests of routine logs. Time is in samples."""

import numpy as np
from scipy.signal import lfilter

GAIN, LAG, DEAD, KC, TI = 1.5, 20.0, 4, 0.6, 25.0
STOP = slice(7000, 8500)


def step(count):
    """The plant's true response."""
    return GAIN * -np.expm1(-np.maximum(np.arange(count) - DEAD, 0) / LAG)


def error(model):
    return np.sqrt(np.mean((model.step(100).ravel() - step(100)) ** 2) / np.mean(step(100) ** 2))


def loop(trouble=None, seed=0, rows=12_000, band=0.0, slip=1.0, td=0.0, setpoints=(60, 63, 59, 62, 60), bump=55):
    """(y, u), with a wandering load, a few setpoint steps and a bump in manual from row 3450 to 3580.

    trouble: during STOP, a "shutdown" with the valve shut, a "trip" with the loop left closed, or a "bypass".
    """
    rng, decay = np.random.default_rng(seed), np.exp(-1 / LAG)
    setpoint = np.array(setpoints, float)[np.searchsorted([1900, 5200, 9500, 11_000], np.arange(rows), "right")]
    manual, odd = np.full(rows, np.nan), np.zeros(rows, bool)
    odd[STOP] = bool(trouble)
    if bump:
        manual[3400:3700], manual[3450:3580] = 50, bump
    if trouble == "shutdown":
        manual[STOP] = 0
    load = lfilter([0.03], [1, -0.996], rng.standard_normal(rows))
    y, u, stems = rng.normal(0, 0.05, rows).tolist(), [], [50.0] * (DEAD + 1)
    x, integral, smooth = 60.0, 50.0, 60.0
    for t, (wanted, by_hand, pushed, is_odd) in enumerate(np.c_[setpoint, manual, load, odd].tolist()):
        y[t] += x
        smooth += (y[t] - smooth) / (1 + td / 10)
        push = KC * (wanted - y[t] - 10 * (y[t] - smooth))
        u.append(min(max(integral + push, 0), 100) if by_hand != by_hand else by_hand)
        integral = u[t] - push + KC * (wanted - y[t]) / TI
        behind = u[t] - stems[-1]
        stems.append(u[t] - np.sign(behind) * band * (1 - slip) if abs(behind) > band else stems[-1])
        rest = 60 + pushed + GAIN * (stems[-1 - DEAD] - 50)
        x += (1 - decay) * ((rest if not is_odd else 60 + pushed if trouble == "bypass" else 20) - x)
    return np.array(y), np.array(u)


def door(values, width):
    """The rows that a swinging door keeps."""
    values, kept, low, high = values.tolist(), [0], -np.inf, np.inf
    for t in range(1, len(values)):
        if not low <= (values[t] - values[kept[-1]]) / (t - kept[-1]) <= high:
            kept.append(t - 1)
            low, high = -np.inf, np.inf
        rise, run = values[t] - values[kept[-1]], t - kept[-1]
        low, high = max(low, (rise - width) / run), min(high, (rise + width) / run)
    return np.array([*kept, len(values) - 1])


def dead_band(values, width):
    """The rows that a dead band keeps."""
    values, kept = values.tolist(), [0]
    for t, value in enumerate(values):
        kept += [t] * (abs(value - values[kept[-1]]) > width)
    return np.array(kept)
