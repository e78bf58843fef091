"""A tuned loop: its answers to steps, and how far it is from instability."""

from __future__ import annotations

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from statefit.basics.tables import labelled
from statefit.control.pid import PID
from statefit.plot import canvas
from statefit.plot.canvas import BLUE, GREEN, GREY, INK, ORANGE, heading, panels, text
from statefit.plot.ticks import logarithmic

_PLANTS = 12  # drawn behind the model's own loop
_FAINT = {"color": GREY, "linewidth": 0.6, "alpha": 0.7, "zorder": 1.5}
_OTHERS = "plants that fit the data as well"


def _others(pid: PID) -> list[PID]:
    return pid.plausible(_PLANTS) if pid.doubt else []


def loop_step(pid: PID, kind: str = "setpoint", *, figure: Figure | None = None) -> Figure:
    """The output and the controller's move after a unit step in the "setpoint", or in a "load" on the input."""
    if kind not in ("setpoint", "load"):
        raise ValueError(f"kind is 'setpoint' or 'load', not {kind!r}.")
    respond = PID.setpoint_step if kind == "setpoint" else PID.load_step
    own = respond(pid)
    others = [respond(loop, len(own.time)) for loop in _others(pid) if loop.sensitivity < np.inf]
    time, label = canvas.time_axis(np.arange(len(own.time)), pid.dt)
    figure, grid = panels(figure, 2, 1, 4.4, 1.6, sharex=True, height_ratios=[3, 2])
    key = {}
    for axes, side, colour in zip(grid[:, 0], ("output", "input"), (BLUE, GREEN), strict=True):
        axes.axhline(kind == "setpoint" and side == "output", color=INK, linewidth=0.7, linestyle=":")
        for other in others:
            key[_OTHERS] = canvas.trace(axes, time, getattr(other, side), **_FAINT)
        canvas.trace(axes, time, getattr(own, side), color=colour, linewidth=1.5)
        heading(axes, f"change in {text(labelled(getattr(pid, side), pid.units))}")
    grid[-1, 0].set_xlabel(label)
    if key:
        canvas.legend(figure, [(handle, name) for name, handle in key.items()])
    return figure


def margins(pid: PID, *, figure: Figure | None = None) -> Figure:
    """The Nyquist curve beside the circle that it must keep out of, and the sensitivity against frequency."""
    highest = min(0.5 / (pid.dt or 1.0), 50 * pid.crossover)
    hertz = np.geomspace(pid.crossover / 30, highest, 500)
    figure, grid = panels(figure, 1, 2, 4.4, 3.0)
    (plane, peak), key = grid[0], {}
    for loop in [*_others(pid), pid]:
        gains, style = loop.loop(hertz), {"color": BLUE, "linewidth": 1.5} if loop is pid else _FAINT
        seen = np.where(abs(gains) < 10, gains, np.nan)
        key["the model" if loop is pid else _OTHERS] = plane.plot(seen.real, seen.imag, **style)[0]
        peak.plot(hertz, 1 / abs(1 + gains), **style)
    plane.add_patch(Circle((-1, 0), 1 / pid.limit, color=ORANGE, alpha=0.15, linewidth=0))
    plane.add_patch(Circle((0, 0), 1, fill=False, color=GREY, linestyle=":"))
    plane.plot(-1, 0, "+", color=ORANGE)
    plane.set(xlim=(-2.6, 1.2), ylim=(-1.3, 1.1), xlabel="real part", ylabel="imaginary part")
    plane.set_aspect("equal", "box")
    heading(plane, "Nyquist curve")
    key[f"the limit of {pid.limit:g}"] = peak.axhline(pid.limit, color=ORANGE, linewidth=1, linestyle="--")
    logarithmic(peak, "x")
    peak.set(ylim=(0, 1.5 * pid.limit), xlabel=f"frequency [{'Hz' if pid.dt else 'cycles/sample'}]")
    heading(peak, "sensitivity")
    canvas.legend(figure, [(handle, name) for name, handle in key.items()])
    return figure
