"""Plots of a model's steps and poles. Bands and circles are 95% intervals, drawn where the model has error bars."""

from __future__ import annotations

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.basics.tables import lasting, number
from statefit.model.model import Model
from statefit.model.responses.length import step_length
from statefit.model.responses.uncertainty import Z95, channels
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, GREY, INK, ORANGE, Channels, heading, panels, text

SHEET = 20  # outputs, and inputs, on one sheet of step responses
_POINTS = 150  # of each response there
_LABELLED = 8  # inputs, up to which a panel is wide enough for a number


def pairs(
    model: Model, outputs: Channels, inputs: Channels, rows: int = 5, columns: int = 3
) -> tuple[list[int], list[int]]:
    if not model.inputs:
        raise ValueError("The model has no inputs to respond to. Use statefit.plot.spectrum for its noise.")
    return canvas.chosen(model.outputs, outputs, rows), canvas.chosen(model.inputs, inputs, columns)


def _shortened(name: str, longest: int) -> str:
    """Tags often differ only at their end, so both ends are kept."""
    return name if len(name) <= longest else f"{name[: longest // 2]}…{name[1 - longest // 2 :]}"


def step(
    model: Model,
    count: int | None = None,
    *,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """The change in each output over `count` samples after a unit step in each input."""
    rows, columns = pairs(model, outputs, inputs)
    count = step_length(model) if count is None else whole_number("count", count)
    part = channels(model, rows, columns)
    response = part.step(count).real
    reach = Z95 * part.step_std(count) if model.parts.uncertainty else None
    time, label = canvas.time_axis(np.arange(count), model.dt)
    figure, grid = panels(figure, len(rows), len(columns), 4.4, max(3.2 / len(rows), 1.15), sharex=True)
    for (i, j), axes in np.ndenumerate(grid):
        line, output, source = response[:, i, j], model.outputs[rows[i]], model.inputs[columns[j]]
        axes.axhline(0, color=GREY, linewidth=0.8)
        axes.plot(time, line, color=BLUE, linewidth=1.5 if count < 500 else 1)
        if reach is not None:
            axes.fill_between(time, line - reach[:, i, j], line + reach[:, i, j], color=BLUE, **BAND)
        heading(axes, f"{text(source)} → {text(output)}")
        if model.units.get(output) or model.units.get(source):
            axes.set_ylabel(text(f"{model.units.get(output, '1')} / {model.units.get(source, 'unit')}"))
        axes.set_xlabel(label if i == len(rows) - 1 else "")
    canvas.say_if_partial(figure, outputs=(len(rows), len(model.outputs)))
    return figure


def step_matrix(
    model: Model,
    count: int | None = None,
    *,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """All the step responses on one sheet, a row for each output and a column for each input, with their last values.

    Each has a scale of its own, which takes in its 95% band. So a pair whose effect is in doubt shows mostly band.
    """
    rows, columns = pairs(model, outputs, inputs, SHEET, SHEET)
    count = step_length(model) if count is None else whole_number("count", count, 2)
    part, m, p = channels(model, rows, columns), len(rows), len(columns)
    kept = np.unique(np.linspace(0, count - 1, min(count, _POINTS)).astype(int))
    response = part.step(count).real[kept]
    reach = Z95 * part.step_std(count)[kept] if model.parts.uncertainty else np.zeros_like(response)
    spread = np.where(np.isfinite(reach), reach, 0)
    bottom, top = (response - spread).min(axis=0, initial=0), (response + spread).max(axis=0, initial=0)

    def height(values: Array) -> Array:
        """All panels share one pair of axes, which draws many times faster. Each is a unit square in them."""
        share = (values - bottom) / np.where(top > bottom, top - bottom, 1)
        return np.arange(m)[::-1, None] + (0.1 + 0.8 * share).clip(0.02, 0.98)

    def lines(y: Array, x: Array) -> Array:
        return np.stack(np.broadcast_arrays(x, y), axis=-1).reshape(len(y), m * p, 2).swapaxes(0, 1)

    figure, grid = panels(figure, 1, 1, max(min(1.8 * p, 14), 4.4), max(min(1.2 * m, 12), 2))
    axes, x = grid[0, 0], np.arange(p) + (0.04 + 0.92 * kept / (count - 1))[:, None, None]
    band = lines(
        np.concatenate([height(response - reach), height(response + reach)[::-1]]), np.concatenate([x, x[::-1]])
    )
    axes.add_collection(LineCollection(list(lines(height(0 * response[:2]), x[[0, -1]])), colors=GREY, linewidths=0.6))
    axes.add_collection(PolyCollection(list(band), facecolors=BLUE, **BAND))
    axes.add_collection(LineCollection(list(lines(height(response), x)), colors=BLUE, linewidths=1.4))
    for (i, j), last in np.ndenumerate(response[-1] if p <= _LABELLED else []):
        above = height(response)[-1, i, j] % 1 < 0.55
        place = j + 0.95, height(response)[-1, i, j] + (0.05 if above else -0.07)
        axes.text(*place, number(last), ha="right", va="bottom" if above else "top", fontsize=8, color=INK)
    axes.set(xlim=(0, p), ylim=(0, m))
    axes.grid(False)
    axes.vlines(range(1, p), 0, m, color=GREY, linewidth=0.5)
    axes.hlines(range(1, m), 0, p, color=GREY, linewidth=0.5)
    longest = max(60 // p, 4)
    axes.set_xticks(np.arange(p) + 0.5, [text(_shortened(model.inputs[j], longest)) for j in columns])
    axes.set_yticks(np.arange(m)[::-1] + 0.5, [text(model.outputs[i]) for i in rows])
    axes.set_xlabel(f"{lasting((count - 1) * (model.dt or 1), model.dt)} after a unit step in each input")
    canvas.say_if_partial(figure, outputs=(m, len(model.outputs)), inputs=(p, len(model.inputs)))
    return figure


def poles(model: Model, *, figure: Figure | None = None) -> Figure:
    """Poles and zeros beside the unit circle. Zeros far outside it are counted, not drawn."""
    figure, grid = panels(figure, 1, 1, 4.4, 3.8)
    axes, zeros = grid[0, 0], model.zeros
    near = zeros[abs(zeros) < 2]
    axes.add_patch(Circle((0, 0), 1, fill=False, color=GREY))
    if model.parts.uncertainty:
        for pole, std in zip(model.poles, model.poles_std, strict=True):
            axes.add_patch(Circle((pole.real, pole.imag), min(Z95 * std, 2), color=BLUE, alpha=0.12, linewidth=0))
    entries = [(axes.plot(model.poles.real, model.poles.imag, "x", color=BLUE, mew=1.5)[0], "poles")]
    if zeros.size:
        far = f" ({len(zeros) - len(near)} out of view)" * (len(near) < len(zeros))
        entries.append((axes.plot(near.real, near.imag, "o", color=ORANGE, fillstyle="none")[0], f"zeros{far}"))
    points = np.concatenate([model.poles, near, [1 + 1j, -1 - 1j]])
    axes.set_xlim(points.real.min() - 0.1, points.real.max() + 0.1)
    axes.set_ylim(points.imag.min() - 0.1, points.imag.max() + 0.1)
    axes.set(aspect="equal", xlabel="real part", ylabel="imaginary part")
    axes.locator_params(nbins=5)
    canvas.legend(figure, entries)
    return figure
