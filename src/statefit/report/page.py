"""The report: pictures and tables, poured into one template."""

from __future__ import annotations

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from statefit import __version__, plot
from statefit.basics.document import PathLike
from statefit.basics.files import atomic_write
from statefit.basics.tables import labelled, number
from statefit.data.data import Data
from statefit.model import overview
from statefit.model.filters.setup import spread
from statefit.model.model import Model
from statefit.model.scores.compare import Comparison
from statefit.model.scores.residuals import Validation, validate
from statefit.numerics.threads import one_thread
from statefit.plot.canvas import chosen
from statefit.report.verdict import judge

_CLOSE_UP = 300  # samples
_PHONE = 4.4  # inches
# The browser sets the text, so names in any script show; and the same model gives the same page.
_STYLE: Any = ["default", {"svg.fonttype": "none", "svg.hashsalt": "statefit", "font.size": 9.5}]


class Image(NamedTuple):
    """Data addresses of a plot, and of its redrawing for a phone where it is too wide for one."""

    description: str
    wide: str
    narrow: str | None


@one_thread()
def write_report(
    path: PathLike,
    model: Model,
    data: Data | Sequence[Data],
    *,
    held_out: bool | Comparison,
    source: str | None = None,
    model_path: str | None = None,
) -> None:
    """Write one HTML file that needs no network: a verdict in plain words, then the evidence.

    data: the record to score the model on.
    held_out: whether the model was fitted to other data. For one fitted to all of `data`, it may instead be
        the Comparison of a trial fit on a part that was held out of it, which then gives the score.
    source: what to call the record in the title, such as its file's name.
    model_path: where the model was saved, for the lines that load it.
    """
    tests = validate(model, data)
    if trial := isinstance(held_out, Comparison):
        free = held_out.horizon is None
        prediction = tests.prediction if free else held_out
        tests = replace(tests, prediction=prediction, simulation=held_out if free else None)
    with matplotlib.style.context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        pictures = _pictures(model, tests)
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("statefit.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = pages.get_template("page.html").render(
        model=model,
        tests=tests,
        verdict=judge(model, tests, bool(held_out)),
        title=overview.title(model),
        held_out=held_out,
        trial=trial,
        source=source,
        version=__version__,
        **pictures,
        **_tables(model, tests),
        **_loading(model, None if model_path is None else str(model_path)),
    )
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _picture(description: str, draw: Callable[..., Figure]) -> Image:
    def address(figure: Figure) -> str:
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()

    figure = draw()
    if figure.get_figwidth() <= _PHONE:
        return Image(description, address(figure), None)
    narrow = Figure(figsize=(_PHONE, max(1.4 * len(figure.axes) + 0.8, 3)))
    return Image(description, address(figure), address(draw(figure=narrow)))


def _liveliest(score: Comparison, output: int) -> slice | None:
    """The stretch in which the model's output moves most, if the whole record is too busy to read."""
    y = score.data.y[:, [output]]
    if len(y) < 4 * _CLOSE_UP or not (spread(np.diff(y, axis=0)) * len(y) > _CLOSE_UP * spread(y)).any():
        return None
    whole = len(score.data) // _CLOSE_UP * _CLOSE_UP
    moves = np.nan_to_num(score.output[:whole, output].real).clip(-1e150, 1e150).reshape(-1, _CLOSE_UP).std(axis=1)
    return slice(start := int(moves.argmax()) * _CLOSE_UP, start + _CLOSE_UP)


def _pictures(model: Model, tests: Validation) -> dict[str, Any]:
    score = tests.simulation or tests.prediction
    fit, shown = partial(plot.compare, score), chosen(model.outputs, None, 4, score.fit)
    pictures: dict[str, Any] = {"responses": [], "close_up": None, "spectrum": None, "orders": None}
    pictures["fit"] = _picture(f"Measured outputs and the model's {score.label}", fit)
    if rows := _liveliest(score, shown[0]):
        pictures["close_up"] = _picture("A close-up of the same", partial(fit, outputs=shown, rows=rows))
    for name in model.inputs[:6]:
        pictures["responses"] += [
            _picture(f"{kind} from {name}", partial(draw, model, outputs=shown, inputs=name))
            for kind, draw in (("Step response", plot.step), ("Frequency response", plot.bode))
        ]
    if not model.inputs and model.innovation_covariance.any():
        pictures["spectrum"] = _picture("The model's spectrum", partial(plot.spectrum, model, outputs=shown))
    if model.info.orders:
        pictures["orders"] = _picture("The choice of order", partial(plot.order, model))
    pictures["residuals"] = _picture("Correlations of the errors", partial(plot.residuals, tests))
    return pictures | {"pole_map": _picture("Poles and zeros", partial(plot.poles, model))}


def _tables(model: Model, tests: Validation) -> dict[str, Any]:
    """Each table is a list of rows of text, header first."""
    scores = {score.label: score.fit for score in (tests.simulation, tests.prediction) if score}
    scores["repeating the last reading"] = tests.prediction.baseline
    fits = [
        [labelled(name, model.units), *("no readings" if np.isnan(fit) else f"{fit:.1f}%" for fit in row)]
        for name, *row in zip(model.outputs, *scores.values(), strict=True)
    ]
    modes = model.modes()
    std = model.poles_std if model.parts.uncertainty else None
    header = ["pole", "meaning"] if std is None else ["pole", "std. error", "meaning"]
    matrices = {name: getattr(model.parts, name) for name in "ABCD"} | {"K": model.K[: model.order]}
    matrices |= {"covariance of e": model.innovation_covariance, "u0": model.u0[None], "y0": model.y0[None]}
    matrices |= {"drift": model.parts.drift[None]} if model.drift.any() else {}
    return {
        "scores": [["output", *scores], *fits],
        "poles": [header, *overview.pole_rows(model, std)],
        "modes": modes.rows() if any(mode.damping < 0.3 for mode in modes) else [],
        "gains": [["input to output", "gain at zero frequency"], *overview.gain_rows(model, "→")],
        "dead_time": overview.dead_time(model),
        "names": [overview.listed([labelled(n, model.units) for n in side]) for side in (model.outputs, model.inputs)],
        "matrices": {
            name: [[number(cell, 6) for cell in row] for row in matrix.tolist()]
            for name, matrix in matrices.items()
            if 0 < matrix.size <= 10_000
        },
    }


def _loading(model: Model, saved: str | None) -> dict[str, Any]:
    """The lines that open the model in Python and in MATLAB."""
    path = saved or "model.json"
    python = f"import statefit as sf\n\nmodel = sf.load({path!r})\nplant = model.to_control()"
    quoted = "'" + path.replace("'", "''") + "'"
    quoted = quoted if path.isprintable() else f"char({[ord(letter) for letter in path]})"
    if Path(path).suffix.lower() == ".mat":
        matlab = f"load({quoted});\nplant = ss(A, B, C, D, Ts);"
    elif np.iscomplexobj(model.A):
        python = python.replace("plant = model.to_control()", "model.save('model.mat')")
        matlab = "load('model.mat');\nplant = ss(A, B, C, D, Ts);"
    else:
        B, D = ("m.B", "m.D") if model.inputs else ("m.K", f"eye({len(model.outputs)})")
        step = "m.dt" if model.dt else "-1"
        matlab = f"m = jsondecode(fileread({quoted}));\nplant = ss(m.A, {B}, m.C, {D}, {step});"
        matlab += "\nplant.InputDelay = m.delay;" if model.delay.any() else ""
    return {"python": python, "matlab": matlab, "saved": saved}
