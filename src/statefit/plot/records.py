"""Plots against time: a record with a model's outputs beside it, and a forecast."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from statefit.basics.arrays import Array, as_signal
from statefit.basics.errors import DataError, whole_number
from statefit.basics.tables import labelled
from statefit.data.data import Data
from statefit.data.info import DisturbanceRow
from statefit.model.curves.curves import Curves
from statefit.model.filters.forecasting import Forecast
from statefit.model.model import Model
from statefit.model.overview import duration
from statefit.model.scores.compare import Comparison, fair_horizon
from statefit.model.scores.compare import compare as score
from statefit.model.scores.review import Review, review
from statefit.plot import canvas
from statefit.plot.canvas import BAND, BLUE, GREEN, GREY, INK, ORANGE, PINK, YELLOW, Channels, heading, panels, text
from statefit.plot.dates import label_time

_MARKS = 300  # places along a panel at which a mended reading can be told from its neighbour
_BREAKS = 50  # beyond this their lines would hide the record


def compare(
    model: Model | Curves | Comparison,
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
    if isinstance(model, Curves):
        model = score(model, canvas.given(data, "compare"), horizon)
    elif not isinstance(model, Comparison):
        data = model._matched(canvas.given(data, "compare"))
        model = score(model, data, fair_horizon(model, len(data)) if horizon is None else horizon)
    result, data = model, model.data
    shown, samples = canvas.chosen(data.outputs, outputs, 6, result.fit), np.arange(len(data))[rows]
    time, label = canvas.time_axis(canvas.places(data)[rows], data.dt)
    figure, grid = panels(figure, len(shown), 1, 9, 2.6 if len(shown) == 1 else 1.3, sharex=True)
    for i, axes in zip(shown, grid[:, 0], strict=True):
        measured, modelled = _beside(axes, time, data.y[rows, i], result.output[rows, i])
        curved = _with_curves(axes, time, result, i, rows)
        _breaks(axes, time[np.isin(samples, data.breaks)])
        name = text(labelled(data.outputs[i], data.units))
        heading(axes, f"{name}: {_fit(result.fit[i])}" if len(samples) == len(data) else name)
    label_time(grid[-1, 0], time, None if data.dates is None else data.dates[rows], label)
    canvas.legend(
        figure, [(measured, "measured"), (modelled, result.label), *((line, name) for name, line in curved.items())]
    )
    canvas.say_if_partial(figure, outputs=(len(shown), len(data.outputs)))
    return figure


def record(
    model: Model | Review,
    data: Data | None = None,
    *,
    outputs: Channels = None,
    inputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """A whole record with its inputs, and the model's outputs beside it.

    Marks the part that was held out, the stretches that were left out and those that teach, the readings that were
    missing or set aside, and the disturbances that the fit found. Of many channels, five outputs and five inputs
    are shown.
    """
    seen = model if isinstance(model, Review) else review(model, canvas.given(data, "compare"))
    model, data, result = seen.model, seen.data, seen.whole
    shown = canvas.chosen(data.outputs, outputs, 5, result.fit)
    driving = canvas.chosen(data.inputs, inputs, 5) if data.inputs else []
    time, label = canvas.time_axis(canvas.places(data), data.dt or model.dt)
    shares = [3.0 if len(shown) == 1 else 1.8] * len(shown) + [1.0] * len(driving)
    figure, grid = panels(figure, len(shares), 1, 9, 0.75 * np.mean(shares), sharex=True, height_ratios=shares)
    key: dict[str, Any] = {}
    for i, axes in zip(shown, grid[:, 0], strict=False):
        axes.locator_params("y", nbins=5 if len(shown) == 1 else 3)
        key["measured"], key[result.label] = _beside(axes, time, data.y[:, i], result.output[:, i] + seen.added[:, i])
        key |= _with_curves(axes, time, result, i, added=seen.added[:, i])
        found = [row for row in model.info.disturbances if row.output == model.outputs[i]]
        if (seen.added[:, i] != seen.added[0, i]).any() and not result.horizon:
            course = seen.added[:, i] + np.nanmean(result.output[:, i])
            key["of which disturbances"] = canvas.trace(axes, time, course, color=PINK, linewidth=0.9, zorder=1.9)
        key |= _steps(axes, time, found if seen.fitted else []) | _mended(axes, time, seen, model.outputs[i])
        words = _lasting(found, model.dt)
        heading(axes, text(labelled(model.outputs[i], model.units)) + f", with {words}" * bool(words))
    for j, axes in zip(driving, grid[len(shown) :, 0], strict=True):
        held = len(time) <= 3 * _MARKS  # few enough rows for the hold between them to show
        canvas.trace(axes, time, data.u[:, j], color=GREEN, linewidth=1, drawstyle="steps-post" if held else "default")
        axes.locator_params("y", nbins=2)
        key |= _mended(axes, time, seen, model.inputs[j])
        heading(axes, f"input {text(labelled(model.inputs[j], model.units))}")
    for axes in grid[:, 0]:
        key |= _breaks(axes, time[list(data.breaks)])
        if seen.fitted:
            key |= _shaded(axes, time, model.info.left_out, "left out", INK)
            key |= _shaded(axes, time, model.info.used, "teaches", GREEN)
        if (part := seen.held_out) and part.stop - part.start < len(data):
            axes.axvspan(time[part.start], time[part.stop - 1], color=YELLOW, zorder=0, **BAND)
            key |= {} if model.info.used else {"fitted": Patch(facecolor="white", edgecolor=GREY)}
            key["held out"] = Patch(color=YELLOW, **BAND)
    if seen.fitted and model.info.left_out:
        _scale_to_sound_rows(grid[:, 0], np.hstack([data.y[:, shown], data.u[:, driving]]).real, model.info.left_out)
    grid[-1, 0].set_xlim(time[0], time[-1])
    label_time(grid[-1, 0], time, data.dates, label)
    canvas.legend(figure, [(handle, name) for name, handle in key.items()], 4)
    canvas.say_if_partial(figure, outputs=(len(shown), len(data.outputs)), inputs=(len(driving), len(data.inputs)))
    return figure


def forecast(
    result: Forecast,
    actual: Any = None,
    *,
    level: float = 0.95,
    past: int | None = None,
    outputs: Channels = None,
    figure: Figure | None = None,
) -> Figure:
    """A forecast behind the last readings, with the band in which a share `level` of new readings should fall.

    actual: what was then measured, as a Data or as (time, outputs), to draw beside it.
    past: the rows of the record to show. By default, three times as many as are forecast.

    Time counts from the last reading. Of many outputs, six are shown.
    """
    record, ahead = result.past, len(result.output)
    low, high = (edge.real for edge in result.interval(level, readings=True))
    before = record[max(len(record) - (3 * ahead if past is None else whole_number("past", past, 0)), 0) :]
    places = canvas.places(before) - canvas.places(before)[-1] if len(before) else np.empty(0)
    (_, size), label = canvas.time_axis(np.array([ahead - places.min(initial=0), 1]), record.dt)
    earlier, later = size * places, size * np.arange(1, ahead + 1)
    if isinstance(actual, Data):
        actual = actual.ordered_as(record.outputs, record.inputs).y
    if actual is not None and (actual := as_signal(actual, "actual")[:ahead]).shape[1] != len(record.outputs):
        raise DataError(
            f"actual has {actual.shape[1]} channels, and the forecast {len(record.outputs)}. Give them all."
        )
    shown, key = canvas.chosen(record.outputs, outputs, 6), {}
    figure, grid = panels(figure, len(shown), 1, 9, 2.6 if len(shown) == 1 else 1.3, sharex=True)
    for i, axes in zip(shown, grid[:, 0], strict=True):
        key["measured"] = canvas.trace(axes, earlier, before.y[:, i], color=GREY, linewidth=1.4)
        key["forecast"] = canvas.trace(axes, later, result.output[:, i], color=BLUE, linewidth=1.4)
        band = axes.fill_between(later, low[:, i], high[:, i], color=BLUE, **BAND)
        key[f"{100 * level:g}% of readings"] = band
        if actual is not None:
            key["what followed"] = canvas.trace(axes, later[: len(actual)], actual[:, i], color=INK, linewidth=0.7)
        axes.axvline(0, color=INK, linestyle=":", linewidth=0.8)
        heading(axes, text(labelled(record.outputs[i], record.units)))
    grid[-1, 0].set_xlabel(f"{label}, from the last reading")
    canvas.legend(figure, [(handle, name) for name, handle in key.items()], 4)
    canvas.say_if_partial(figure, outputs=(len(shown), len(record.outputs)))
    return figure


def _fit(fit: float) -> str:
    return "no readings" if np.isnan(fit) else f"fit {fit:.1f}%"


def _beside(axes: Axes, time: Array, y: Array, output: Array) -> tuple[Any, Any]:
    measured = canvas.trace(axes, time, y, color=GREY, linewidth=1.8)
    low, high = axes.get_ylim()
    modelled = canvas.trace(axes, time, output, color=BLUE, linewidth=0.9)
    # A model that runs away must not flatten the record.
    axes.set_ylim(*np.clip(axes.get_ylim(), 2 * low - high, 2 * high - low))
    return measured, modelled


def _with_curves(
    axes: Axes, time: Array, result: Comparison, output: int, rows: slice = slice(None), added: Array | float = 0.0
) -> dict[str, Any]:
    """The run of the model's curves, as far from the drawn readings as it is from those that it was scored on."""
    if not result.curved or len(result.curved.data) != len(result.data):
        return {}
    shift = result.data.y[:, output] - result.curved.data.y[:, output]
    read = np.flatnonzero(np.isfinite(shift))
    bridged = np.interp(np.arange(len(shift)), read, shift[read]) if len(read) else 0.0
    run = result.curved.output[:, output] + bridged + added
    return {"with its curves": canvas.trace(axes, time, run[rows], color=ORANGE, linewidth=0.9)}


def _uprights(axes: Axes, places: Array, low: float, high: float, **style: Any) -> Any:
    """Upright lines between two heights of the panel, as one broken line."""
    heights, across = np.tile([low, high, np.nan], len(places)), axes.get_xaxis_transform()
    return axes.plot(np.repeat(places, 3), heights, transform=across, scaley=False, **style)[0]


def _breaks(axes: Axes, starts: Array) -> dict[str, Any]:
    if not 0 < len(starts) <= _BREAKS:
        return {}
    return {"new experiment": _uprights(axes, starts, 0, 1, color=INK, linestyle=":", linewidth=0.8)}


def _scale_to_sound_rows(panels: Array, signals: Array, left_out: Sequence[tuple[int, int]]) -> None:
    """A shutdown must not flatten the rows that the model describes."""
    for start, stop in left_out:
        signals[start:stop] = np.nan
    for axes, low, high in zip(panels, np.fmin.reduce(signals), np.fmax.reduce(signals), strict=True):
        if high > low:
            axes.set_ylim(low - 0.15 * (high - low), high + 0.15 * (high - low))


def _shaded(axes: Axes, time: Array, stretches: Sequence[tuple[int, int]], name: str, colour: str) -> dict[str, Any]:
    """Bands over these (start, stop) rows, each wide enough to be seen."""
    if not stretches:
        return {}
    starts, ends = time[(np.array(stretches) - [0, 1]).clip(0, len(time) - 1)].T
    least = (time[-1] - time[0]) / _MARKS
    # Those that would overlap are drawn as one.
    apart = starts[1:] > ends[:-1] + least
    starts, ends = starts[np.append(True, apart)], ends[np.append(apart, True)]
    ends = np.maximum(ends, starts + least)
    corners = [[(start, 0), (start, 1), (end, 1), (end, 0)] for start, end in zip(starts, ends, strict=True)]
    bands = PolyCollection(corners, transform=axes.get_xaxis_transform(), color=colour, zorder=0, **BAND)
    axes.add_collection(bands, autolim=False)
    return {name: Patch(color=colour, **BAND)}


def _steps(axes: Axes, time: Array, found: list[DisturbanceRow]) -> dict[str, Any]:
    key = {}
    for kind, name, dashes in (("jump", "sensor jump", "--"), ("load", "load step", "-.")):
        if rows := [row.row for row in found if row.kind == kind and row.row is not None and row.row < len(time)]:
            key[name] = _uprights(axes, time[rows], 0, 1, color=PINK, linestyle=dashes, linewidth=1.3)
    return key


def _mended(axes: Axes, time: Array, seen: Review, name: str) -> dict[str, Any]:
    """Ticks along the top for readings that were set aside, and along the bottom for those that were missing."""
    column, key = (*seen.model.outputs, *seen.model.inputs).index(name), {}
    kinds = {"set aside": (seen.aside, 0.92, ORANGE), "missing": (seen.missing, 0.0, INK)}
    for words, (mask, low, colour) in kinds.items():
        if len(rows := np.flatnonzero(mask[:, column])):
            rows = rows[np.unique(rows * _MARKS // len(time), return_index=True)[1]]
            _uprights(axes, time[rows], low, low + 0.08, color=colour, linewidth=1)
            key[words] = Line2D([], [], color=colour, marker="|", linestyle="")
    return key


def _lasting(found: list[DisturbanceRow], dt: float | None) -> str:
    """The disturbances that have no one place in time."""
    periods = [duration(row.period, dt) for row in found if row.period]
    tones = [f"a tone of {periods[0]}" if len(periods) == 1 else f"{len(periods)} tones"] if periods else []
    kinds = {row.kind for row in found}
    return " and ".join(["wander"] * ("wander" in kinds) + ["a trend"] * ("trend" in kinds) + tones)
