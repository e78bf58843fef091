"""Plants with curves, made by hand: a lag of 20 samples with a gain of 2, behind 3 samples of dead time."""

import numpy as np
from processes import lagged

import statefit as sf
from statefit.model.curves.curves import CurvedPlant
from statefit.model.curves.drive import Drive
from statefit.model.curves.output import CurvedOutput, CurvedPath
from statefit.model.curves.shape import Shape

BEND = np.log(10)
SHAPE = Shape(0.0, 1.0, (BEND,))


def shape(x):
    """SHAPE in closed form: its slope rises tenfold from 0 to 1, and it goes on straight."""
    inside = np.clip(x, 0, 1)
    return np.expm1(BEND * inside) / 9 + slope(x) * (x - inside)


def slope(x):
    return BEND * np.exp(BEND * np.clip(x, 0, 1)) / 9


def curved(*, sensor=None, denominator=(1.0, 20.0), integrates=False, ramp=0.0, inputs=1, own_paths=True, **drive):
    """The curves act on the first input, and the error bar is that of the gain of 2."""
    paths = [CurvedPath(Drive(0, **drive), (2.0,), denominator, integrates, 3.0)]
    paths += [CurvedPath(Drive(j), (0.5,), denominator, False, 3.0) for j in range(1, inputs) if own_paths]
    output = CurvedOutput(tuple(paths), sensor, 1.0, 5.0, ramp)
    spread = 0.02 * (output.numbers == 2.0)[None]
    points = np.linspace(0, 1, 7)[:, None].repeat(inputs, axis=1)
    plant = CurvedPlant((output,), (spread,), np.arange(inputs), np.zeros(inputs), np.ones(inputs), points)
    linear = [[sf.Transfer([2], denominator, integrates, 3).stretched(0.5), *[lagged(0.5, [10], 1.5)] * (inputs - 1)]]
    return sf.process_model(linear, dt=0.5, u0=[0.5] * inputs, y0=6, curves=plant)
