"""The report's last section: the model's equations and matrices, and the lines that open it elsewhere."""

from __future__ import annotations

from pathlib import Path

from markupsafe import Markup

from statefit.basics.tables import number
from statefit.model.model import Model
from statefit.report.pages import section

_CELLS = 10_000  # of the largest matrix that is printed


def loading(model: Model, saved: str | None) -> Markup:
    parts = model._joined
    matrices = {name: getattr(parts, name) for name in "ABCD"} | {"K": model.innovations[0]}
    matrices |= {"covariance of e": model.innovation_covariance, "u0": model.u0[None], "y0": model.y0[None]}
    matrices |= {"drift": parts.drift[None]} if parts.drift.any() else {}
    cells = {
        name: [[number(cell, 6) for cell in row] for row in matrix.tolist()]
        for name, matrix in matrices.items()
        if 0 < matrix.size <= _CELLS
    }
    return section("model", model=model, matrices=cells, equations=_equations(model), **_lines(model, saved))


def _equations(model: Model) -> str:
    B, D = (f" + {name} v[t]" * bool(model.inputs) for name in "BD")
    lines = [f"x[t+1] = A x[t]{B} + K e[t]" + " + drift" * bool(model.parts.drift.any())]
    lines.append(f"y[t]   = C x[t]{D} + e[t] + y0")
    if model.delay.any():
        taps = [
            f"{model.inputs[j]}[t - {lag}]" if lag else f"{model.inputs[j]}[t]"
            for j, lag in zip(*model.taps[:2], strict=True)
        ]
        lines.append(f"v[t]   = ({', '.join(taps)}), each less its u0")
    elif model.inputs:
        lines.append("v[t]   = u[t] - u0")
    if model.parts.disturbance:
        lines.append(f"Of the {len(model._joined.A)} states, those after the first {model.order} are disturbances.")
    return "\n".join(lines)


def _lines(model: Model, saved: str | None) -> dict[str, str | None]:
    """The lines that open the model in Python and in MATLAB."""
    path = saved or "model.json"
    python = f"import statefit as sf\n\nmodel = sf.load({path!r})\nplant = model.to_control()"
    quoted = "'" + path.replace("'", "''") + "'"
    quoted = quoted if path.isprintable() else f"char({[ord(letter) for letter in path]})"
    if Path(path).suffix.lower() == ".mat":
        matlab = f"load({quoted});\nplant = ss(A, B, C, D, Ts);"
    elif model.is_complex or model.parts.taps is not None:  # the JSON's matrices would need work in MATLAB
        python = python.replace("\nplant = model.to_control()", "") if model.is_complex else python
        python += "\nmodel.save('model.mat')"
        matlab = "load('model.mat');\nplant = ss(A, B, C, D, Ts);"
    else:
        B, D = ("m.B", "m.D") if model.inputs else ("m.K", f"eye({len(model.outputs)})")
        step = "m.dt" if model.dt else "-1"
        matlab = f"m = jsondecode(fileread({quoted}));\nplant = ss(m.A, {B}, m.C, {D}, {step});"
        if model.parts.taps is not None:
            routes = f"double(m.taps(:, 1) == 0:{len(model.inputs) - 1})"
            matlab += f"\nplant.InputDelay = m.taps(:, 2);\nplant = plant * {routes};"
        elif model.delay.any():
            matlab += "\nplant.InputDelay = m.delay;"
    return {"python": python, "matlab": matlab, "saved": saved}
