"""Plots of the evidence for a model: its fit, its residuals, and the choice of order."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from statefit.basics.arrays import Array
from statefit.basics.tables import labelled, number
from statefit.data.data import Data
from statefit.model.model import Model
from statefit.model.scores.compare import Comparison, fair_horizon
from statefit.model.scores.compare import compare as score
from statefit.model.scores.residuals import Validation, validate
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, GREEN, GREY, INK, ORANGE, Channels, heading, panels, text

if TYPE_CHECKING:
    from statefit.fitting.stabilisation import Stabilisation


def _given(data: Data | None, name: str) -> Data:
    if data is None:
        raise TypeError(f"Give a model and its data, or else the result of statefit.{name}.")
    return data


def compare(
    model: Model | Comparison,
    data: Data | None = None,
    horizon: int | None = None,
    *,
    outputs: Channels = None,
    rows: slice = slice(None),
    figure: Figure | None = None,
) -> Figure:
    """The measured outputs and the model's, over `rows`. Takes a model and data, or a `Comparison`.

    With no `horizon` the model runs free, if that is a fair test of it. Of many outputs, six are shown, from
    the worst fit to the best. A complex signal shows its real part.
    """
    if not isinstance(model, Comparison):
        data = model.matched(_given(data, "compare"))
        model = score(model, data, fair_horizon(model, len(data)) if horizon is None else horizon)
    result, data = model, model.data
    shown, samples = canvas.chosen(data.outputs, outputs, 6, result.fit), np.arange(len(data))[rows]
    time, label = canvas.time_axis(samples, data.dt)
    figure, grid = panels(figure, len(shown), 1, 9, 2.6 if len(shown) == 1 else 1.3, sharex=True)
    for i, axes in zip(shown, grid[:, 0], strict=True):
        measured = canvas.trace(axes, time, data.y[rows, i], color=GREY, linewidth=1.8)
        low, high = axes.get_ylim()
        modelled = canvas.trace(axes, time, result.output[rows, i], color=BLUE, linewidth=0.9)
        # A model that runs away must not flatten the record.
        axes.set_ylim(np.clip(axes.get_ylim(), 2 * low - high, 2 * high - low))
        if 0 < len(starts := time[np.isin(samples, data.breaks)]) <= 50:
            axes.vlines(starts, 0, 1, INK, ":", linewidth=0.8, transform=axes.get_xaxis_transform())
        fit = "no readings" if np.isnan(result.fit[i]) else f"fit {result.fit[i]:.1f}%"
        name = text(labelled(data.outputs[i], data.units))
        heading(axes, f"{name}: {fit}" if len(samples) == len(data) else name)
    grid[-1, 0].set_xlabel(label)
    canvas.legend(figure, [(measured, "measured"), (modelled, result.label)])
    canvas.say_if_partial(figure, outputs=(len(shown), len(data.outputs)))
    return figure


def _folded(figure: Figure | None, rows: int, columns: int) -> tuple[int, int]:
    """The shape of a grid, or one column of the same panels for a narrow figure."""
    return (rows * columns, 1) if figure and figure.get_figwidth() < 6 else (rows, columns)


def _correlations(axes: Axes, lags: Array, values: Array, band: Array) -> None:
    axes.fill_between(lags, -band, band, color=GREY, alpha=0.3, linewidth=0)
    colours = np.where(lags > 0, np.where(abs(values) > band, ORANGE, BLUE), GREY)
    axes.vlines(lags, 0, values.real, colors=colours.tolist(), linewidth=1.2)
    axes.scatter(lags, values.real, s=8, c=colours, zorder=3)
    axes.margins(x=0.02)


def residuals(
    model: Model | Validation, data: Data | None = None, *, outputs: Channels = None, figure: Figure | None = None
) -> Figure:
    """The one-step errors' correlation with their own past, and with the input that explains them best.

    Takes a model and data, or a `Validation`. A right model keeps 99% of the positive lags inside the band.
    """
    tests = model if isinstance(model, Validation) else validate(model, _given(data, "validate"))
    data = tests.prediction.data
    shown = canvas.chosen(data.outputs, outputs, 4, tests.input_p.min(axis=1, initial=1) * tests.whiteness_p)
    kinds = 2 if data.inputs else 1
    figure, grid = panels(figure, *_folded(figure, len(shown), kinds), 9 / kinds, 1.7)
    for i, row in zip(shown, grid.reshape(-1, kinds), strict=True):
        name = text(data.outputs[i])
        _correlations(row[0], tests.lags, tests.autocorrelation[:, i], tests.autocorrelation_band[:, i])
        heading(row[0], f"error in {name} with its own past")
        if data.inputs:
            j = tests.input_p[i].argmin()
            _correlations(row[1], tests.cross_lags, tests.cross_correlation[:, i, j], tests.cross_band[:, i, j])
            heading(row[1], f"error in {name} with {text(data.inputs[j])}")
        row[0].set_ylabel("correlation")
    for axes in grid[-1]:
        axes.set_xlabel("lag [samples]")
    canvas.say_if_partial(figure, outputs=(len(shown), len(data.outputs)))
    return figure


def order(model: Model, *, figure: Figure | None = None) -> Figure:
    """The singular values and the criterion from which `fit` chose the order."""
    if not model.info.orders:
        raise ValueError("This model's order was given, not chosen. Fit with no order to see the candidates.")
    table = sorted(model.info.orders, key=lambda row: row.order)
    orders = np.array([row.order for row in table])
    colours = np.where(orders == model.order, ORANGE, BLUE)
    figure, grid = panels(figure, *_folded(figure, 1, 2), 4.5, 1.9, sharex=True)
    top, bottom = grid.flat
    top.bar(orders, [row.singular_value for row in table], color=colours, log=True)
    heading(top, "strength of each state (singular value)")
    scores = np.array([row.score for row in table])
    if scores[np.isfinite(scores)].max(initial=0) > 100:
        bottom.set_yscale("symlog", linthresh=10)
    bottom.plot(orders, scores, color=GREY, linewidth=1)
    bottom.scatter(orders, scores, s=18, c=colours, zorder=3, clip_on=False)
    heading(bottom, "criterion: lower is better")
    bottom.set_ylim(bottom=0)
    for axes in grid[-1]:
        axes.set_xlabel(f"order (chosen: {model.order})")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def stabilisation(result: Stabilisation, *, figure: Figure | None = None) -> Figure:
    """Each order's modes by frequency, over the outputs' spectrum. Physical modes stand in columns."""
    figure, grid = panels(figure, 1, 1, 9, 4.3)
    axes, entries = grid[0, 0], []
    frequencies = [mode.frequency for mode in result.modes]
    highest = min(1.3 * max(frequencies, default=np.inf), result.hertz[-1])
    level = np.log(result.power[result.hertz <= highest] + 1e-300)
    height = 0.95 * (level - level.min()) / (np.ptp(level) or 1)
    axes.fill_between(result.hertz[: len(level)], height, color=GREY, transform=axes.get_xaxis_transform(), **BAND)
    kinds = {
        "new": (~result.stable & ~result.physical, ".", GREY),
        "as at the order before": (result.stable & ~result.physical, "+", ORANGE),
        "physical": (result.physical, "o", GREEN),
    }
    for name, (mask, marker, colour) in kinds.items():
        points = axes.plot(result.frequency[mask], result.order[mask], marker, color=colour, markersize=4)
        entries.append((points[0], name))
    top, roomy = axes.secondary_xaxis("top"), np.diff(frequencies, prepend=-np.inf) > highest / 70
    labels = [number(frequency) if room else "" for frequency, room in zip(frequencies, roomy, strict=True)]
    top.set_xticks(frequencies, labels, rotation=90, fontsize=8)
    top.spines["top"].set_visible(False)
    axes.set(xlim=(0, highest), ylim=(0, 1.03 * max(result.models)), ylabel="order")
    axes.set_xlabel(f"frequency [{result.modes.unit}]")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(figure, entries)
    return figure
