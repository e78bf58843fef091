"""A plant's curves, over the range that its record visited."""

from __future__ import annotations

from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statefit.basics.tables import labelled
from statefit.model.curves.characteristic import Characteristic, characteristic
from statefit.model.curves.curves import Curves
from statefit.model.curves.describing import Variation, variations
from statefit.model.responses.steady import steady
from statefit.model.responses.uncertainty import Z95
from statefit.model.system import System
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, GREY, Channels, heading, panels, text

_PAIRS = 4
_STRAIGHT: dict[str, Any] = {"color": GREY, "linewidth": 1.2, "linestyle": "--"}


def drawn_pairs(found: Curves, outputs: Channels = None, inputs: Channels = None) -> list[Variation]:
    """Of the pairs with these channels, those whose output has curves; of many, those that vary most."""
    rows = canvas.chosen(found.outputs, outputs, len(found.outputs))
    columns = canvas.chosen(found.inputs, inputs, len(found.inputs))
    pairs = [one for one in variations(found) if one.output in rows and one.input in columns]
    curved = [one for one in pairs if found._plant.outputs[one.output].kinds]
    return sorted(sorted(curved or pairs, key=lambda one: -one.ratio)[:_PAIRS], key=lambda one: one[:2])


def curves(
    model: System | Curves, *, outputs: Channels = None, inputs: Channels = None, figure: Figure | None = None
) -> Figure:
    """A row for each pair: where the output settles, the gain with its 95% band, and the lag, against the input.

    The other inputs stay in the middle of their range. Of many pairs, the four that vary most are shown.
    """
    found = model if isinstance(model, Curves) else model.curves
    if not found:
        raise ValueError("The model has no curves: the record showed none. Its gain is the same everywhere.")
    if not (pairs := drawn_pairs(found, outputs, inputs)):
        raise ValueError("None of these inputs acts on these outputs. Choose others.")
    figure, grid = panels(figure, len(pairs), 3, 3.0, 2.3)
    key: dict[str, Any] = {}
    for pair, row in zip(pairs, grid, strict=True):
        key |= _draw(row, found, characteristic(found, pair.output, pair.input))
    canvas.legend(figure, [(handle, name) for name, handle in key.items()])
    return figure


def _draw(row: tuple[Axes, Axes, Axes], found: Curves, own: Characteristic) -> dict[str, Any]:
    (level, gain, lag), varying, linear = row, own.varying, found._linear
    i, j, reach = varying.output, varying.input, Z95 * own.gain_std
    output, time = text(labelled(found.outputs[i], found.units)), "s" if found.dt else "sample"
    integrates = any(path.integrates for path in found._plant.outputs[i].paths)
    key = {"with its curves": level.plot(own.u, own.steady, color=BLUE, linewidth=1.6)[0]}
    heading(level, f"slope of {output}, per {time}" if integrates else f"{output} at rest")
    gain.plot(own.u, varying.gains, color=BLUE, linewidth=1.6)
    gain.fill_between(own.u, varying.gains - reach, varying.gains + reach, color=BLUE, **BAND)
    heading(gain, "gain of the slope" if varying.integrates else "gain")
    lag.plot(own.u, varying.lags, color=BLUE, linewidth=1.6)
    heading(lag, f"{'period' if varying.rings else 'sum of the lags'} [{time if found.dt else 'samples'}]")
    for axes in gain, lag:  # from zero, so that a small change looks small
        axes.update_datalim([(own.u[0], 0)])
    for axes in row:  # The curves set the scale, however far off the linear model is.
        axes.margins(y=0.1)
        axes.set(ylim=axes.get_ylim(), xlabel=text(labelled(found.inputs[j], found.units)))
    if not integrates and not (settled := steady(linear)).integrations[i].any():
        gains = settled.rate[i].real
        straight = linear.y0[i] + gains @ (own.point - linear.u0) + gains[j] * (own.u - own.point[j])
        key["the linear model"] = level.plot(own.u, straight, **_STRAIGHT)[0]
        gain.axhline(gains[j], **_STRAIGHT)
    return key
