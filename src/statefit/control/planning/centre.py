"""The constant inputs that a test moves about, and the outputs' course under them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy.optimize import linprog

from statefit.basics.arrays import Array
from statefit.model.model import Model
from statefit.model.responses.steady import steady

_CLEAR = 0.25  # the share of their range that the outputs should have free on each side
_CHECKED = 200  # times at which a new centre is held to the limits


class Centre(NamedTuple):
    """The inputs, the outputs' course under them as (time, outputs), and the rows until that is clear of the limits."""

    inputs: Array
    course: Array
    lead_in: int


def _resting_course(model: Model, rest: Array, length: int) -> Array:
    """The outputs, (time, outputs), while the inputs stay at `rest`. An integrator that they do not balance ramps."""
    found, change = steady(model), rest - model.u0
    level, slope = (np.where(found.integrations == count, found.rate, 0) @ change for count in (0, 1))
    return model.simulate(np.tile(model.u0, (length, 1))) + level + np.outer(np.arange(length), slope)


def centred(
    model: Model,
    moved: Array,
    rest: Array,
    limits: tuple[Array, Array],
    output_limits: tuple[Array, Array],
    length: int,
) -> Centre:
    """The centre of the inputs that are `moved`, for a plant that starts with all its inputs at `rest`.

    It is the inputs at rest, unless those are outside their limits or leave the outputs little room on one side. Then
    it is the nearest inputs that give them the most.
    """
    course, steps, rest = _resting_course(model, rest, length), model.step(length)[:, :, moved], rest[moved]
    (low, high), (lowest, highest), half = limits, output_limits, (limits[1] - limits[0]) / 2
    ranges = np.where(np.isfinite(highest - lowest), highest - lowest, abs(steps).max(axis=0) @ half) + 1e-300

    def room(outputs: Array) -> Array:
        return np.stack([outputs - lowest, highest - outputs], axis=1) / ranges

    centre = rest.clip(low, high)
    if room(course + steps @ (centre - rest)).min() < _CLEAR:
        # The variables are the move from the rest in half ranges, its size, and the room left late in the test.
        times, p = np.unique(np.linspace(0, len(course) - 1, _CHECKED).astype(int)), len(rest)
        effect = steps[times] * half / ranges[:, None]
        late = np.broadcast_to((2 * times >= len(course))[:, None, None], room(course[times]).shape).ravel()
        rows = np.column_stack([np.stack([-effect, effect], axis=1).reshape(-1, p), np.zeros((len(late), p)), late])
        free = room(course[times]).ravel()
        sizes = np.block([[np.eye(p), -np.eye(p), np.zeros((p, 1))], [-np.eye(p), -np.eye(p), np.zeros((p, 1))]])
        # Early on, outputs that start beyond a limit may only not go further.
        found = linprog(
            np.concatenate([np.zeros(p), np.full(p, 1e-4), [-1]]),
            np.vstack([rows[np.isfinite(free)], sizes]),
            np.append(np.where(late, free, np.maximum(free, 0))[np.isfinite(free)], np.zeros(2 * p)),
            bounds=[*zip((low - rest) / half, (high - rest) / half, strict=True), *[(0, None)] * p, (0, 2 * _CLEAR)],
        )
        centre = (rest + half * found.x[:p]).clip(low, high) if found.success else centre
    course = course + steps @ (centre - rest)
    least = room(course).min(axis=(1, 2))
    # Waiting until the outputs have all but reached the centre also forgives a plant that rested elsewhere.
    clear, settled = (
        int((least >= min(level, 0.9 * least.max(), least.max())).argmax()) for level in (_CLEAR / 2, np.inf)
    )
    lead_in = max(clear, min(settled, length // 10))
    if least[lead_in:].min() < -1e-6 or 3 * lead_in > length:
        row = lead_in + least[lead_in:].argmin() if 3 * lead_in <= length else 0
        output = room(course)[row].min(axis=0).argmin()
        raise ValueError(
            f"No test keeps within output_limits: with the inputs held still, {model.outputs[output]!r} is at "
            f"{course[row, output]:.4g} in row {row}. Widen the limits, or say at which inputs the plant rests (start)."
        )
    return Centre(centre, course, lead_in)
