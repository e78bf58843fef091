"""What every plot shares: the figure, its look, safe labels, and the choice of channels."""

from __future__ import annotations

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from statefit.basics.arrays import Array
from statefit.basics.errors import choices
from statefit.data.data import Data
from statefit.plot.sheet import KEY, Sheet
from statefit.plot.ticks import Plain, Round

Channels = Sequence[str | int] | str | int | None
# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = BLUE, ORANGE, GREEN, PINK, YELLOW, _ = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
GREY, INK = "#9aa3ad", "#333b45"
BAND: dict[str, Any] = {"alpha": 0.2, "linewidth": 0}
_BUCKETS = 700  # about the pixels across a panel


class Picture(Figure):
    """A figure that shows itself in a notebook, even one in which pyplot was never used."""

    def _repr_png_(self) -> bytes:
        self.savefig(file := io.BytesIO(), format="png")
        return file.getvalue()


def panels(
    figure: Figure | None, rows: int, columns: int, width: float, height: float, **sharing: Any
) -> tuple[Figure, Array]:
    """A (rows, columns) grid of axes, each about `width` by `height` inches unless `figure` is given."""
    figure = figure or Picture(figsize=(width * columns, height * rows + 0.7))
    if not isinstance(figure, Sheet):
        figure.set_layout_engine("constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        for axis, most in ((axes.xaxis, 8 if width > 6 else 5), (axes.yaxis, 5 if height > 2 else 3)):
            axis.set_major_locator(Round(most))
            axis.set_major_formatter(Plain())
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(left=False, bottom=False, pad=1, labelcolor=INK, labelsize=9)
        axes.grid(color="#e6e9ed", linewidth=0.7)
        axes.set_axisbelow(True)
        axes.margins(x=0)
    return figure, grid


def given(data: Data | None, name: str) -> Data:
    if data is None:
        raise TypeError(f"Give a model and its data, or else the result of statefit.{name}.")
    return data


def text(name: str) -> str:
    """A user's name as a label of bounded length, which Matplotlib will not take for mathematics."""
    name = "".join(letter if letter.isprintable() else " " for letter in name)
    return (name if len(name) <= 32 else f"{name[:20]}…{name[-11:]}").replace("$", r"\$")


def heading(axes: Axes, words: str) -> None:
    axes.set_title(words, loc="left", y=1, pad=4, fontsize=10, color=INK)


def legend(figure: Figure, entries: Sequence[tuple[Any, str]], columns: int = 3) -> None:
    """A key below the panels. The leading blank keeps a name that starts with "_" from being dropped."""
    key = [(handle, f" {label}") for handle, label in entries]
    if isinstance(figure, Sheet):
        figure.key = key
    else:
        figure.legend(*zip(*key, strict=True), loc="outside lower center", ncols=columns, **KEY)


def chosen(names: Sequence[str], wanted: Channels, most: int, merit: Any = None) -> list[int]:
    """The places of the wanted channels; by default `most` of them, from least `merit` to greatest."""
    if wanted is None:
        ranked = np.arange(len(names)) if merit is None else np.argsort(np.nan_to_num(merit), kind="stable")
        return sorted(ranked[np.linspace(0, len(names) - 1, min(most, len(names))).round().astype(int)].tolist())
    listed = [wanted] if isinstance(wanted, str | int | np.integer) else list(wanted)
    for name in listed or [""]:
        if name not in names and name not in range(len(names)):
            raise ValueError(f"There is no channel {name!r}. {choices(name, names)}")
    return [names.index(name) if isinstance(name, str) else int(name) for name in listed]


def say_if_partial(figure: Figure, **counts: tuple[int, int]) -> None:
    """A title such as "6 of 28 outputs", where some channels are left out."""
    if parts := [f"{shown} of {total} {kind}" for kind, (shown, total) in counts.items() if shown < total]:
        figure.suptitle(", ".join(parts), fontsize=9, color=INK)


def time_axis(samples: Array, dt: float | None) -> tuple[Array, str]:
    """Times in a unit that suits their span, and the label for them."""
    if dt is None:
        return samples, "sample"
    units = {"days": 86400, "h": 3600, "min": 60, "s": 1, "ms": 1e-3, "µs": 1e-6}
    last = samples.max(initial=0) * dt
    unit = next((name for name, size in units.items() if last >= size * (10 if size > 1 else 0.5)), "µs")
    return samples * dt / units[unit], f"time [{unit}]"


def places(data: Data) -> Array:
    """Each row's time in steps of `dt`: by its stamp where it has one, with the experiments end to end."""
    if data.times is None or not data.dt:
        return np.arange(len(data))
    steps = np.diff(data.times, prepend=data.times[0]) / data.dt
    steps[list(data.breaks)] = 1
    return steps.cumsum()


def trace(axes: Axes, time: Array, values: Array, **style: Any) -> Any:
    """Draw a signal of any length. A long one keeps each stretch's extremes, so no spike is lost."""
    values = np.where(abs(values) < 1e150, values.real, np.nan)
    if len(values) > 3 * _BUCKETS:
        starts = np.linspace(0, len(values), _BUCKETS, endpoint=False).astype(int)
        values = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()
        time = time[starts].repeat(2)
    # A reading between two gaps has no line to lie on.
    known = np.pad(~np.isnan(values), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots = {"marker": ".", "markersize": 3, "markevery": alone} if alone.any() else {}
    return axes.plot(time, values, **dots, **style)[0]
