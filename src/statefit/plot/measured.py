"""A measured frequency response behind the Bode plot of a model in continuous time."""

from __future__ import annotations

import numpy as np
from matplotlib.axes import Axes

from statefit.basics.arrays import Array
from statefit.data.data import places
from statefit.frequency.response import FrequencyResponse
from statefit.model.continuous.continuous import Continuous
from statefit.plot.canvas import COLOURS, ORANGE

_DOTS = 500  # of one response across a panel


def matched(plant: Continuous, response: FrequencyResponse) -> FrequencyResponse:
    """The response with the model's channels, in the model's order."""
    if set(plant.outputs) <= set(response.outputs) and set(plant.inputs) <= set(response.inputs):
        return response.select(plant.outputs, plant.inputs)
    if response.values.shape[1:] != (len(plant.outputs), len(plant.inputs)):
        raise ValueError(
            f"The model runs from {list(plant.inputs)} to {list(plant.outputs)}, but the response from "
            f"{list(response.inputs)} to {list(response.outputs)}. Use response.select(outputs, inputs)."
        )
    return response.select(places(response.outputs, plant.outputs), places(response.inputs, plant.inputs))


def shown_lines(hertz: Array, gains: Array) -> Array:
    """The lines to draw. Where more fall together than can be told apart, the highest and the lowest stand for them."""
    known = np.flatnonzero(abs(gains) > 0)
    if len(known) <= _DOTS:
        return known
    logs = np.log(hertz[known])
    buckets = ((logs - logs[0]) / np.ptp(logs) * _DOTS / 2).astype(int)
    ranks = np.lexsort((abs(gains[known]), buckets))
    firsts = np.flatnonzero(np.diff(buckets, prepend=-1))
    return known[np.union1d(ranks[firsts], ranks[firsts - 1])]


def dots(top: Axes, bottom: Axes, at: Array, gains: Array, hertz: Array, phase: Array, **style: object) -> None:
    """Measured gains at these frequencies, beside a model that has this `phase` at `hertz`."""
    # A measurement gives the phase only up to whole turns, so each dot takes the turn nearest to the model.
    own = np.interp(at, np.sort(hertz), phase[np.argsort(hertz)])
    turned = own + (np.angle(gains, deg=True) - own + 180) % 360 - 180
    for axes, values in ((top, abs(gains)), (bottom, turned)):
        axes.plot(at, values, ".", markeredgewidth=0, zorder=1.8, **style)  # type: ignore[arg-type]


def draw_lines(column: Array, response: FrequencyResponse, rows: list[int], j: int, hertz: Array, phase: Array) -> None:
    """The measured lines of one input, and their coherence if the column has a third panel."""
    for k, i in enumerate(rows):
        colour, gains = ORANGE if len(rows) == 1 else COLOURS[k % len(COLOURS)], response.values[:, i, j]
        shown = shown_lines(response.frequency, gains)
        at, style = response.frequency[shown], {"markersize": 7 if len(shown) < 100 else 4.5, "alpha": 0.7}
        dots(column[0], column[1], at, gains[shown], hertz, phase[:, k], color=colour, **style)
        if response.coherence is not None:
            column[2].plot(at, response.coherence[shown, i, j], color=colour, linewidth=0.9)
            column[2].set(ylim=(0, 1.05), yticks=[0, 1], ylabel="coherence")
