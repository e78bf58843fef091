"""Plots against frequency: a model's, with the record's own estimate behind it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from statefit.basics.arrays import Array, runs
from statefit.basics.tables import labelled
from statefit.data.data import Data
from statefit.frequency.front import as_response
from statefit.frequency.response import FrequencyResponse
from statefit.model.continuous.continuous import Continuous
from statefit.model.continuous.responses import bode as continuous_bode
from statefit.model.model import Model
from statefit.model.responses.length import rates_of
from statefit.model.responses.modes import frequency_unit
from statefit.model.responses.steady import integrators
from statefit.model.responses.uncertainty import Z95, channels
from statefit.model.scores.spectra import Spectra, spectra
from statefit.numerics.kalman import root_of
from statefit.plot import canvas
from statefit.plot.canvas import BAND, COLOURS, GREY, INK, ORANGE, Channels, heading, panels, text
from statefit.plot.measured import dots, draw_lines, matched
from statefit.plot.responses import pairs
from statefit.plot.ticks import logarithmic

_DOTS = 70  # across a panel; more would merge into a line
_DEPTH = 1e-5  # of the gain axis below the peak, for a roll-off beyond the record's evidence: no sensor sees deeper
_LIGHT_DAMPING = 0.1  # the damping below which a peak needs frequencies of its own


def spectra_for(model: Model, data: Data) -> Spectra:
    """The record's spectra, helped only by the model's dead time and by knowing that it integrates."""
    data = model._matched(data).even(model.dt).replace(dt=model.dt)  # only one of the two may have a sample time
    if not (model.inputs and integrators(model).any()):
        return spectra(data, model.delay)
    # A ramp never comes to rest, and would leak over all frequencies.
    rates = np.concatenate([np.diff(data.y[span], axis=0, prepend=data.y[span][:1]) for span in data.spans])
    found = spectra(data.replace(y=rates), model.delay)
    sums = 1 / (1 - np.exp(-2j * np.pi * found.hertz * (data.dt or 1.0)))[:, None, None]
    power = found.output_power * abs(sums[:, 0]) ** 2
    return replace(
        found, response=found.response * sums, response_std=found.response_std * abs(sums), output_power=power
    )


def _found(model: Model, data: Data | Spectra | None) -> Spectra | None:
    return data if data is None or isinstance(data, Spectra) else spectra_for(model, data)


def _frequencies(model: Model, hertz: Array | None, found: Spectra | None) -> Array:
    """Up to the Nyquist frequency from a decade below the slowest pole, with more points on each peak."""
    if hertz is not None:
        return np.asarray(hertz, float)
    rates, dt = rates_of(model) / (2 * np.pi), model.dt or 1.0
    slowest = abs(rates[abs(rates) > 1e-5]).min(initial=0.05)
    lowest = min(max(slowest / 10, 1 / (model.info.samples or np.inf)), 0.005)
    if found:
        lowest = min(lowest, 0.8 * max(found.hertz[0] * dt, lowest / 3))
    grid = np.union1d(np.geomspace(lowest, 0.5, 250), np.append(_on_peaks(rates), np.linspace(0.05, 0.5, 50)))
    return grid[(lowest <= grid) & (grid < 0.499)] / dt


def _continuous_frequencies(plant: Continuous, hertz: Array | None, response: FrequencyResponse | None) -> Array:
    """Over the measured lines, or else a decade beyond the poles, with more points on each peak."""
    if hertz is not None:
        return np.asarray(hertz, float)
    rates = plant.poles / (2 * np.pi)
    corners = abs(rates[rates != 0]) if rates.any() else np.ones(1)
    low, high = response.frequency[[0, -1]] if response else plant.band or (corners.min() / 10, corners.max() * 10)
    grid = np.union1d(np.geomspace(low, high, 300), np.append(_on_peaks(rates), np.linspace(low, high, 200)))
    return grid[(low <= grid) & (grid <= high)]


def _on_peaks(rates: Array) -> Array:
    """Frequencies across each of these poles or zeros that is lightly damped."""
    sharp = rates[(rates.imag > 0) & (abs(rates.real) < _LIGHT_DAMPING * rates.imag)]
    return (sharp.imag + np.outer([-3, -1, 0.01, 1, 3], np.maximum(abs(sharp.real), 1e-6 * sharp.imag))).ravel()


def _with_notches(hertz: Array, gains: Callable[[Array], Array]) -> Array:
    """The frequencies, and more that close in on the bottom of each dip in `gains`."""
    for _ in range(3):
        size = abs(gains(hertz)).reshape(len(hertz), -1)
        below = (size[1:-1] < np.minimum(size[:-2], size[2:])) & (size[1:-1] < 0.9 * np.maximum(size[:-2], size[2:]))
        dips = np.flatnonzero(below.any(axis=1))
        hertz = np.union1d(hertz, np.linspace(hertz[dips], hertz[dips + 2], 10))
    return hertz


def _thinned(found: Spectra, hertz: Array) -> Array:
    """The bands to draw: those in view, and no more than can be told apart."""
    wanted = np.geomspace(max(hertz.min(), found.hertz[0]), max(hertz.max(), found.hertz[0]), _DOTS)
    return np.unique(np.searchsorted(found.hertz, wanted).clip(max=len(found.hertz) - 1))


def bode(
    model: Model | Continuous,
    hertz: Array | None = None,
    *,
    data: Any = None,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """Gain and phase against frequency: a column for each input, and a colour for each output.

    With `data`, or its `spectra`, the record's own response is drawn as dots where it stands clear of the noise,
    its coherence gets a third row, and the frequencies that the input did not excite are shaded. For a model in
    continuous time, `data` is a measured response in any form that `fit_response` takes.
    """
    rows, columns = pairs(cast(Model, model), outputs, inputs)
    found, response, chosen = None, None, hertz is None
    if isinstance(model, Continuous):
        response, unit = None if data is None else matched(model, as_response(data)), "Hz"
        hertz, cells = _continuous_frequencies(model, hertz, response), (slice(None), np.array(rows)[:, None], columns)
        hertz = _with_notches(hertz, lambda at: model.frequency_response(at)[cells]) if chosen else hertz
        curves = continuous_bode(model, hertz, [(i, j) for i in rows for j in columns])
        gain, phase, gain_std, phase_std = (curve[cells] for curve in curves)
    else:
        found, part, unit = _found(model, data), channels(model, rows, columns), frequency_unit(model)
        hertz = _frequencies(model, hertz, found)
        hertz = _with_notches(hertz, part.frequency_response) if chosen else hertz
        gain, phase, gain_std, phase_std = part.bode(hertz)
    shares = [1, 1, 0.5] if found or (response and response.coherence is not None) else [1, 1]
    height = 1.4 + 0.15 * min(len(rows), 4)
    figure, grid = panels(figure, len(shares), len(columns), 4.4, height, sharex=True, height_ratios=shares)
    for j, column in enumerate(grid.T):
        top, bottom, size = column[0], column[1], np.where(gain[:, :, j] > 0, gain[:, :, j], np.nan)
        logarithmic(top, "x")
        if (size > 0).any():
            logarithmic(top, "y")
        top.set(ylabel="gain", xlim=(hertz.min(), hertz.max()) if np.ptp(hertz) else None)
        bottom.set_ylabel("phase [°]")
        column[-1].set_xlabel(f"frequency [{unit}]")
        lines = []
        for i in range(len(rows)):
            lines += top.plot(hertz, size[:, i], color=COLOURS[i % len(COLOURS)], linewidth=1.3)
            bottom.plot(hertz, phase[:, i, j], color=lines[i].get_color(), linewidth=1.3)
        if found:
            _evidence(column, found, rows, columns[j], hertz, phase[:, :, j])
        if response:
            draw_lines(column, response, rows, columns[j], hertz, phase[:, :, j])
        top.set_ylim(top.get_ylim())  # a band that reaches zero must not stretch the scale
        for i, line in enumerate(lines):
            reach, turn = Z95 * gain_std[:, i, j], np.minimum(Z95 * phase_std[:, i, j], 180)
            low = np.maximum(size[:, i] - reach, top.get_ylim()[0])
            top.fill_between(hertz, low, size[:, i] + reach, color=line.get_color(), **BAND)
            bottom.fill_between(hertz, phase[:, i, j] - turn, phase[:, i, j] + turn, color=line.get_color(), **BAND)
        if found:
            _focus(top, bottom, found, columns[j], hertz, size, phase[:, :, j])
        bottom.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 1.8, 3.6, 4.5, 9, 10]))
        target = text(model.outputs[rows[0]]) if len(rows) == 1 else "each output"
        heading(top, f"{text(model.inputs[columns[j]])} → {target}")
    names = [text(labelled(model.outputs[i], model.units)) for i in rows] if len(rows) > 1 else ["model"]
    entries: list[tuple[object, str]] = list(zip(lines, names, strict=True))
    if found or response:
        dot = Line2D([], [], color=INK if len(rows) > 1 else ORANGE, marker=".", linestyle="")
        entries.append((dot, "record" if found else "measured"))
    if found:
        entries += [(Patch(color=GREY, **BAND), "not excited")] * (not found.excited[:, columns].all())
    if len(entries) > 1:
        canvas.legend(figure, entries, 2 if max(map(len, names)) > 11 else 3)
    canvas.say_if_partial(figure, outputs=(len(rows), len(model.outputs)))
    return figure


def _evidence(column: Array, found: Spectra, rows: list[int], j: int, hertz: Array, phase: Array) -> None:
    top, bottom, third = column
    shown, alone = _thinned(found, hertz), len(rows) == 1
    for k, i in enumerate(rows):
        colour, clear = ORANGE if alone else COLOURS[k % len(COLOURS)], shown[found.measured[shown, i, j]]
        at, response = found.hertz[clear], found.response[clear, i, j]
        dots(top, bottom, at, response, hertz, phase[:, k], color=colour, markersize=7 if alone else 5.5)
        third.plot(found.hertz[shown], found.coherence[shown, i, j], color=colour, linewidth=0.9)
    third.set(ylim=(0, 1.05), yticks=[0, 1], ylabel="coherence")
    edges = np.r_[hertz.min(), np.sqrt(found.hertz[shown][1:] * found.hertz[shown][:-1]), hertz.max()]
    spans = [(edges[start], edges[stop] - edges[start]) for start, stop in runs(~found.excited[shown, j])]
    for axes in column if spans else ():
        axes.set_ylim(axes.get_ylim())
        axes.broken_barh(spans, (0, 1), transform=axes.get_xaxis_transform(), color=GREY, zorder=0, **BAND)


def _focus(top: Axes, bottom: Axes, found: Spectra, j: int, hertz: Array, size: Array, phase: Array) -> None:
    """Scale the axes to the evidence and to every resonance and notch: further up, dead time turns the phase without
    end, and the gain may fall without end."""
    if not ((clear := found.measured[:, :, j].any(axis=1)).any() and (size > 0).any()):
        return
    ranked = size[np.argsort(hertz)]
    turns = (np.diff(ranked[:-1], axis=0) * np.diff(ranked[1:], axis=0) < 0).any(axis=1)
    reach = max(2 * np.quantile(found.hertz[clear], 0.9), 1.3 * np.sort(hertz)[1:-1][turns].max(initial=0))
    near = hertz <= max(reach, hertz.min())
    bottom.set_ylim(phase[near].min() - 20, phase[near].max() + 20)
    floor = np.fmin(_DEPTH * np.nanmin(np.fmax.reduce(size)), np.fmin.reduce(size[near], axis=None) / 2)
    top.set_ylim(bottom=max(top.get_ylim()[0], floor))


def spectrum(
    model: Model,
    hertz: Array | None = None,
    *,
    data: Data | Spectra | None = None,
    outputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """The one-sided power spectral density of the noise in each output: all there is, with no inputs.

    With `data`, or its `spectra`, the outputs' own density is drawn behind it.
    """
    if not model.innovation_covariance.any():
        raise ValueError("The model has no noise, so no spectrum. Give it K and innovation_covariance.")
    found = _found(model, data)
    rows, hertz = canvas.chosen(model.outputs, outputs, 6), _frequencies(model, hertz, found)
    L, parts = root_of(model.innovation_covariance).conj().T, model._joined
    colouring = Model(parts.A, model.innovations[0] @ L, parts.C[rows], L[rows], dt=model.dt)
    power = 2 * (model.dt or 1.0) * np.square(abs(colouring.frequency_response(hertz))).sum(axis=2)
    figure, grid = panels(figure, 1, 1, 7, 3)
    axes = grid[0, 0]
    for name in "xy":
        logarithmic(axes, name)
    axes.set_prop_cycle(color=COLOURS)
    lines = axes.plot(hertz, np.where(power > 0, power, np.nan), linewidth=1.3)
    axes.set(xlabel=f"frequency [{frequency_unit(model)}]", ylabel="power density")
    entries = [(line, text(labelled(model.outputs[i], model.units))) for line, i in zip(lines, rows, strict=True)]
    if found:
        seen = (hertz.min() <= found.hertz) & (found.hertz <= hertz.max())
        for line, own in zip(lines, found.output_power[seen][:, rows].T, strict=True):
            own = np.where(own > 0, own, np.nan)
            axes.plot(found.hertz[seen], own, color=line.get_color(), linewidth=2.5, alpha=0.3, zorder=1.8)
        entries.append((Line2D([], [], color=INK, linewidth=2.5, alpha=0.3), "record"))
    canvas.legend(figure, entries)
    canvas.say_if_partial(figure, outputs=(len(rows), len(model.outputs)))
    return figure
