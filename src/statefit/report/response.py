"""The page of a fit to a frequency response: how well it fits, the Bode plots over the lines, and the modes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from statefit import plot
from statefit.basics.document import PathLike
from statefit.basics.tables import counted, labelled, measured, number
from statefit.frequency.front import as_response
from statefit.model import overview
from statefit.model.continuous.continuous import Continuous
from statefit.numerics.threads import one_thread
from statefit.plot.measured import matched
from statefit.report.pages import FULL, HALF, picture, section, write_page

_PICTURES = 8  # pairs of an output and an input that are drawn: the worst fitted


@one_thread()
def write_response_report(path: PathLike, plant: Continuous, response: Any, *, source: str | None = None) -> None:
    """Write one HTML file that needs no network, for the model that `fit_response` gave.

    response: the measured response to draw behind it, in any form that `fit_response` takes.
    source: what to call the response in the title, such as its file's name.
    """
    if not isinstance(plant, Continuous):
        raise TypeError("This report is for a model in continuous time. For a sampled one, use write_report.")
    response = matched(plant, as_response(response)).select(band=plant.band)
    with np.errstate(all="ignore"):
        errors = abs(plant.frequency_response(response.frequency) / response.values - 1)
    typical = np.ma.median(np.ma.masked_invalid(errors), axis=0).filled(0)
    worst = np.sort(np.argsort(-typical, axis=None, kind="stable")[:_PICTURES])
    pairs = list(zip(*np.unravel_index(worst, typical.shape), strict=True))
    width = FULL if len(pairs) == 1 else HALF
    notes = plant.info.notes
    level = "no" if any(note.code == "poor-fit" for note in notes) else "yes"
    level = (
        "care" if level == "yes" and any(n.misleading or n.code in ("misfit", "order-limit") for n in notes) else level
    )
    page = section(
        "response",
        level=level,
        typical=f"{np.median(typical):.2%}",
        worst=f"{typical.max():.2%}" if typical.size > 1 else None,
        notes=[note.message for note in notes],
        pictures=[
            picture(
                f"Bode plot from {plant.inputs[j]} to {plant.outputs[i]}",
                partial(plot.bode, plant, data=response, outputs=i, inputs=j),
                width,
                4.6 if len(pairs) == 1 else 3.8,
            )
            for i, j in pairs
        ],
        pairs=typical.size,
        modes=(modes := plant.modes()) and modes.rows(),
        shapes=modes.shape_rows() if modes and len(plant.outputs) > 1 else None,
        poles=_real_poles(plant),
        delays=_delays(plant),
    )
    outputs, inputs = (overview.listed([labelled(n, plant.units) for n in s]) for s in (plant.outputs, plant.inputs))
    span = f"{number(response.frequency[0], 4)} to {number(response.frequency[-1], 4)} Hz"
    lines = [
        f"Continuous-time model of order {plant.order}, from {inputs} to {outputs}.",
        f"{counted(len(response), 'line')} from {span}.",
    ]
    write_page(path, "Frequency response" + f": {source}" * bool(source), lines, [page])


def _real_poles(plant: Continuous) -> list[list[str]] | None:
    poles, places = np.unique(plant.poles, return_index=True)
    std = plant.poles_std[places] if plant.spread else np.zeros(len(poles))
    rows = [
        [measured(pole.real, error), measured(-1 / pole.real, error / pole.real**2) if pole else "integrator"]
        for pole, error in zip(poles[::-1], std[::-1], strict=True)
        if not pole.imag
    ]
    return [["pole [rad/s]", "time constant [s]"], *rows] if rows else None


def _delays(plant: Continuous) -> list[list[str]] | None:
    std = plant.delay_std if plant.spread else np.zeros(len(plant.inputs))
    rows = [[name, measured(*each)] for name, *each in zip(plant.inputs, plant.delay, std, strict=True)]
    return [["input", "dead time [s]"], *rows] if plant.delay.any() else None
