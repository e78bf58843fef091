"""The PI or PID settings with the most integral action within a limit on the sensitivity peak.

The summed error after a step in the load is ti / kc, so these settings reject loads best for their robustness.
That aim is known as MIGO.

For a given ti and td the highest gain is found exactly. The best settings lie on a sharp ridge, or at the edge of
a cliff. So for each ratio td / ti a grid closes in on the best ti, and a second grid closes in on the best ratio.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.control.loop import FILTER, LoopPlant, Sweep, highest_gains

FINE = 200  # frequencies a decade, for the final gain and the margins
_COARSE = 30  # for the search
_SPARE = 0.99  # the share of the peak's allowed rise that the search uses, since it sees few frequencies
_SHORTEST = 0.05  # samples: a ti below this is pure integral action
_RATIOS = 0.002, 30.0  # td / ti, from no derivative to a notch
_SPACING = 0.4  # of the first grids, in the logarithms
_NEARBY = np.linspace(-1, 1, 7)  # the next grid, in steps of the last
# The largest td / ti at which the zeros are real: the lesser root of (1 + r / N)^2 = 4 r (1 + 1 / N).
_SERIES = 0.999 * FILTER * (2 * FILTER + 1 - 2 * np.sqrt(FILTER * (FILTER + 1)))


def tuned(
    plants: list[LoopPlant], fine: list[Sweep], derivative: bool, limit: float, series: bool
) -> tuple[float, float, float] | None:
    """kc, and ti and td in samples; None if no settings hold all the plants. `series` keeps the zeros real."""
    coarse, unstable = [plant.sweep(_COARSE) for plant in plants], sum(plant.unstable for plant in plants)
    # Integral action is stable with one sign only, which each unstable pole turns round.
    sign = float(np.sign(coarse[0].gains[0].real) * (-1) ** plants[0].unstable)
    aim, shortest = 1 + _SPARE * (limit - 1), np.log(_SHORTEST)

    def best(logs: Array, ratios: Array, sweeps: list[Sweep] = coarse, peak: float = aim) -> tuple[Array, Array]:
        """For each ratio the best in its row of log ti, and |kc| / ti there."""
        ti = np.exp(np.maximum(logs, shortest))
        shapes = np.column_stack([ti.ravel(), (ti * ratios[:, None]).ravel()])
        action = highest_gains(sweeps, unstable, sign, shapes, peak).reshape(ti.shape) / ti
        return np.log(ti[np.arange(len(ti)), action.argmax(axis=1)]), action.max(axis=1)

    def ridge(ratios: Array, logs: Array, spacing: float, rounds: int) -> tuple[Array, Array]:
        found, action = best(np.tile(logs, (len(ratios), 1)), ratios)
        for shrunk in range(rounds):
            found, action = best(found[:, None] + _NEARBY * spacing / 3**shrunk, ratios)
        return found, action

    low, high = np.log([_RATIOS[0], _SERIES if series else _RATIOS[1]])
    # A plant that is hard to hold leaves only a small island of settings, which takes a finer grid to find.
    for spacing in _SPACING, _SPACING / 3:
        ratios = np.exp(np.arange(high, low, -1.5 * spacing)) if derivative else np.zeros(1)
        logs, action = ridge(
            ratios, np.arange(shortest, np.log(300 / min(plant.slowest for plant in plants)), spacing), spacing, 2
        )
        if action.any():
            break
    else:
        return None
    kept = [(logs[action.argmax()], ratios[action.argmax()])]
    for reach in 1.5 * spacing / 3.0 ** np.arange(3 if derivative else 1):
        log, ratio = kept[-1]
        ratios = np.minimum(ratio * np.exp(reach * _NEARBY), np.exp(high)) if derivative else ratios
        logs, action = ridge(ratios, log + np.linspace(-2, 2, 9) * reach, reach / 2, 3)
        kept.append((logs[action.argmax()], ratios[action.argmax()]))
    # On the fine sweep the cliff's edge may have moved, so a slightly longer ti is tried too.
    logs, ratios = np.array(kept).T
    logs, action = best(logs[:, None] + [0, 0.01, 0.05], ratios, fine, limit * (1 - 1e-4))
    ti, ratio = float(np.exp(logs[action.argmax()])), float(ratios[action.argmax()])
    return (sign * float(action.max()) * ti, ti, ti * ratio) if action.any() else None
