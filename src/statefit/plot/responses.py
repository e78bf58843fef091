"""Plots of a model by itself. Bands and circles are 95% intervals, drawn where the model has error bars."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.basics.tables import labelled
from statefit.model.model import Model
from statefit.model.responses.modes import frequency_unit
from statefit.model.responses.uncertainty import Z95, channels
from statefit.numerics.kalman import root_of
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, COLOURS, GREY, ORANGE, Channels, heading, panels, text


def _pairs(model: Model, outputs: Channels, inputs: Channels) -> tuple[list[int], list[int]]:
    if not model.inputs:
        raise ValueError("The model has no inputs to respond to. Use statefit.plot.spectrum for its noise.")
    return canvas.chosen(model.outputs, outputs, 4), canvas.chosen(model.inputs, inputs, 3)


def _rates(model: Model) -> Array:
    """Each pole's continuous-time counterpart, per sample."""
    return np.log(model.poles[abs(model.poles) > 1e-9])


def step_length(model: Model) -> int:
    """Samples enough to see the step response settle, or else take its course; within the record's length."""
    rates, longest = _rates(model), min(model.info.samples or 5000, 5000)
    settling = -rates.real * longest > 1
    length = 5 / min(-rates.real[settling], default=0.1)
    turns = abs(rates.imag[~settling])
    length = max(length, 20 / turns[turns * longest > 20].min(initial=np.inf))
    length = min(length, longest, 3 / rates.real.max(initial=1e-9))
    return int(max(length, 12) + model.delay.max(initial=0))


def step(
    model: Model,
    count: int | None = None,
    *,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """The change in each output over `count` samples after a unit step in each input."""
    rows, columns = _pairs(model, outputs, inputs)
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


def _frequencies(model: Model, hertz: Array | None) -> Array:
    """Up to the Nyquist frequency from a decade below the slowest pole, with more points on each peak."""
    if hertz is not None:
        return np.asarray(hertz, float)
    rates = _rates(model) / (2 * np.pi)
    slowest = abs(rates[abs(rates) > 1e-5]).min(initial=0.05)
    lowest = min(max(slowest / 10, 1 / (model.info.samples or np.inf)), 0.005)
    sharp = rates[(rates.imag > 0) & (abs(rates.real) < 0.05 * rates.imag)]
    peaks = sharp.imag + np.outer([-3, -1, 0.01, 1, 3], abs(sharp.real).clip(1e-6))
    grid = np.union1d(np.geomspace(lowest, 0.5, 250), np.append(peaks, np.linspace(0.05, 0.5, 50)))
    return grid[(lowest <= grid) & (grid < 0.499)] / (model.dt or 1.0)


def bode(
    model: Model,
    hertz: Array | None = None,
    *,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """Gain and phase against frequency: a column for each input, and a colour for each output."""
    rows, columns = _pairs(model, outputs, inputs)
    hertz = _frequencies(model, hertz)
    gain, phase, gain_std, phase_std = channels(model, rows, columns).bode(hertz)
    figure, grid = panels(figure, 2, len(columns), 4.4, 1.6 + 0.23 * (min(len(rows), 4) - 1), sharex=True)
    for j, (top, bottom) in enumerate(grid.T):
        lines, size = [], np.where(gain[:, :, j] > 0, gain[:, :, j], np.nan)
        top.set(xscale="log", yscale="log" if (size > 0).any() else "linear", ylabel="gain")
        bottom.set(xlabel=f"frequency [{frequency_unit(model)}]", ylabel="phase [°]")
        for i in range(len(rows)):
            lines += top.plot(hertz, size[:, i], color=COLOURS[i % len(COLOURS)], linewidth=1.3)
            bottom.plot(hertz, phase[:, i, j], color=lines[i].get_color(), linewidth=1.3)
        top.set_ylim(top.get_ylim())  # a band that reaches zero must not stretch the scale
        for i, line in enumerate(lines):
            reach, turn = Z95 * gain_std[:, i, j], np.minimum(Z95 * phase_std[:, i, j], 180)
            low = np.maximum(size[:, i] - reach, top.get_ylim()[0])
            top.fill_between(hertz, low, size[:, i] + reach, color=line.get_color(), **BAND)
            bottom.fill_between(hertz, phase[:, i, j] - turn, phase[:, i, j] + turn, color=line.get_color(), **BAND)
        bottom.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 1.8, 3.6, 4.5, 9, 10]))
        target = text(model.outputs[rows[0]]) if len(rows) == 1 else "each output"
        heading(top, f"{text(model.inputs[columns[j]])} → {target}")
    if len(rows) > 1:
        names = [text(labelled(model.outputs[i], model.units)) for i in rows]
        canvas.legend(figure, list(zip(lines, names, strict=True)), 2 if max(map(len, names)) > 6 else 4)
    canvas.say_if_partial(figure, outputs=(len(rows), len(model.outputs)))
    return figure


def spectrum(
    model: Model, hertz: Array | None = None, *, outputs: Channels = None, figure: Figure | None = None
) -> Figure:
    """The one-sided power spectral density of the noise in each output: all there is, with no inputs."""
    if not model.innovation_covariance.any():
        raise ValueError("The model has no noise, so no spectrum. Give it K and innovation_covariance.")
    rows, hertz = canvas.chosen(model.outputs, outputs, 6), _frequencies(model, hertz)
    L, parts = root_of(model.innovation_covariance).conj().T, model.joined
    colouring = Model(parts.A, model.innovations[0] @ L, parts.C[rows], L[rows], dt=model.dt)
    power = 2 * (model.dt or 1.0) * np.square(abs(colouring.frequency_response(hertz))).sum(axis=2)
    figure, grid = panels(figure, 1, 1, 7, 3)
    axes, unit = grid[0, 0], frequency_unit(model)
    axes.set_prop_cycle(color=COLOURS)
    lines = axes.semilogy(hertz, np.where(power > 0, power, np.nan), linewidth=1.2)
    axes.set(xscale="log", xlabel=f"frequency [{unit}]", ylabel="power density")
    names = [text(labelled(model.outputs[i], model.units)) for i in rows]
    canvas.legend(figure, list(zip(lines, names, strict=True)))
    canvas.say_if_partial(figure, outputs=(len(rows), len(model.outputs)))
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
