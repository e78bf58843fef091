"""Plots of the evidence for a model: its residuals, and the choice of order."""

from __future__ import annotations

from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from statefit.basics.arrays import Array
from statefit.basics.tables import number
from statefit.data.data import Data
from statefit.model.model import Model
from statefit.model.scores.residuals import Validation, validate
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, GREEN, GREY, INK, ORANGE, Channels, heading, panels, text
from statefit.plot.ticks import Plain, logarithmic

if TYPE_CHECKING:
    from statefit.fitting.stabilisation import Stabilisation


def _folded(figure: Figure | None, rows: int, columns: int) -> tuple[int, int]:
    """The shape of a grid, or one column of the same panels for a narrow figure."""
    return (rows * columns, 1) if figure and figure.get_figwidth() < 6 else (rows, columns)


def _correlations(axes: Axes, lags: Array, values: Array, band: Array) -> None:
    axes.fill_between(lags, -band, band, color=GREY, alpha=0.3, linewidth=0)
    colours = np.where(lags > 0, np.where(abs(values) > band, ORANGE, BLUE), GREY)
    for colour in np.unique(colours):
        # One broken line draws all the stems of a colour, far faster than a collection does.
        own = colours == colour
        stems = np.outer(values.real[own], [0, 1, np.nan]).ravel()
        axes.plot(lags[own].repeat(3), stems, ".-", color=colour, markersize=4, markevery=(1, 3), linewidth=1.2)
    axes.margins(x=0.02)


def residuals(
    model: Model | Validation, data: Data | None = None, *, outputs: Channels = None, figure: Figure | None = None
) -> Figure:
    """The one-step errors' correlation with their own past, and with the input that explains them best.

    Takes a model and data, or a `Validation`. A right model keeps 99% of the positive lags inside the band.
    """
    tests = model if isinstance(model, Validation) else validate(model, canvas.given(data, "validate"))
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
    """The singular values and the criterion from which `fit` chose the order.

    Where it chose among forms rather than orders, this shows each candidate's score.
    """
    if not model.info.orders:
        return _candidates(model, figure)
    table = sorted(model.info.orders, key=lambda row: row.order)
    orders = np.array([row.order for row in table])
    colours, strengths = np.where(orders == model.order, ORANGE, BLUE), [row.singular_value for row in table]
    figure, grid = panels(figure, *_folded(figure, 1, 1 + any(strengths)), 4.5, 1.9, sharex=True)
    top, bottom = grid.flat[0], grid.flat[-1]
    if any(strengths):  # a process model has none
        top.bar(orders, strengths, color=colours)
        logarithmic(top, "y")
        heading(top, "strength of each state (singular value)")
    scores = np.array([row.score for row in table])
    if scores[np.isfinite(scores)].max(initial=0) > 100:
        bottom.set_yscale("symlog", linthresh=10)
        bottom.yaxis.set_major_formatter(Plain())
    bottom.plot(orders, scores, color=GREY, linewidth=1)
    bottom.scatter(orders, scores, s=18, c=colours, zorder=3, clip_on=False)
    heading(bottom, "criterion: lower is better")
    bottom.set_ylim(bottom=0)
    for axes in grid[-1]:
        axes.set_xlabel(f"order (chosen: {model.order})")
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    return figure


def _candidates(model: Model, figure: Figure | None) -> Figure:
    if not (rows := [row for row in model.info.candidates if np.isfinite(row.score)]):
        raise ValueError(
            "This model has no rivals to show: its order was given, or follows from the equations, cycles or paths "
            "that print(model) lists. To rank the free form's orders, fit with structure=StateSpace() and no order."
        )
    figure, grid = panels(figure, 1, 1, 9, 0.6 + 0.45 * len(rows))
    axes, places, scores = grid[0, 0], np.arange(len(rows)), [row.score for row in rows]
    axes.scatter(scores, places, s=18, c=np.where(places == 0, ORANGE, BLUE), zorder=3, clip_on=False)
    axes.set_yticks(places, [text(fill(row.label, 60, max_lines=2)) for row in rows], fontsize=8)
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel="score above the chosen one")
    heading(axes, "criterion: lower is better")
    return figure


def stabilisation(result: Stabilisation, *, figure: Figure | None = None) -> Figure:
    """Each order's modes by frequency, over the outputs' spectrum. Physical modes stand in columns."""
    figure, grid = panels(figure, 1, 1, 9, 4.3)
    axes, entries = grid[0, 0], []
    frequencies = [mode.frequency for mode in result.modes]
    highest = min(
        1.3 * max((each.frequency for each in [*result.modes, *result.harmonics]), default=np.inf), result.hertz[-1]
    )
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
    for tone in result.harmonics:
        line = axes.axvline(tone.frequency, color=INK, linestyle=":", linewidth=1)
        entries += [(line, "harmonic")] * (tone is result.harmonics[0])
    top, roomy = axes.secondary_xaxis("top"), np.diff(frequencies, prepend=-np.inf) > highest / 70
    labels = [number(frequency) if room else "" for frequency, room in zip(frequencies, roomy, strict=True)]
    top.set_xticks(frequencies, labels, rotation=90, fontsize=8)
    top.spines["top"].set_visible(False)
    axes.set(xlim=(0, highest), ylim=(0, 1.03 * max(result.models)), ylabel="order")
    axes.set_xlabel(f"frequency [{result.modes.unit}]")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    canvas.legend(figure, entries, 4)
    return figure
