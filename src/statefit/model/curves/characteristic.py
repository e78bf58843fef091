"""One pair of a plant with curves, across its input's range: where the output settles, and the gain and lag there."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.curves.describing import Variation, variation

if TYPE_CHECKING:
    from statefit.model.curves.curves import Curves

_POINTS = 97
_BANDED = slice(None, None, 6)  # the points at which error bars are worked out


class Characteristic(NamedTuple):
    """In the user's units, at each of `u`. The other inputs are as in `point`, the middle of their range.

    steady: where the output settles; its slope, if it integrates. gain_std: the standard error of `varying.gains`.
    """

    u: Array
    point: Array
    steady: Array
    varying: Variation
    gain_std: Array


def characteristic(curves: Curves, output: int, input: int) -> Characteristic:
    """The input must act on the output."""
    plant, step = curves._plant, curves.dt or 1.0
    own = plant.outputs[output]
    u = np.linspace(curves.points[:, input].min(), curves.points[:, input].max(), _POINTS)
    middle = np.median(curves.points, axis=0)
    points = plant.scaled(np.where(np.arange(len(middle)) == input, u[:, None], middle))
    locals_ = [own.at(point) for point in points]
    varying = variation(output, input, [plant.unscaled(local, step)[input] for local in locals_])
    integrates = any(path.integrates for path in own.paths)
    steady = np.array([local.ramp / step if integrates else local.level for local in locals_])
    banded = [plant.unscaled(own.with_errors_at(point, plant.spreads[output]), step) for point in points[_BANDED]]
    std = [np.linalg.norm(np.asarray(transfers[input].spread)[:, 0]) for transfers in banded]
    return Characteristic(u, middle, steady, varying, np.interp(u, u[_BANDED], std))
