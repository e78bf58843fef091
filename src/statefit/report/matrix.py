"""The report's section on the plant as a whole: every step response on one sheet, and how the loops interact."""

from __future__ import annotations

import base64
from functools import partial

import numpy as np
from markupsafe import Markup

from statefit import plot
from statefit.basics.tables import number
from statefit.control.interaction import pairing, scaled_condition, steps_csv
from statefit.model.model import Model
from statefit.model.responses.length import step_length
from statefit.model.scores.review import Review
from statefit.plot.responses import SHEET
from statefit.report.pages import FULL, picture, section

_MOST_COEFFICIENTS = 20_000  # that the page carries: 300 kB
_ILL_CONDITIONED = 10  # the usual rule of thumb for a scaled condition number


def matrix(seen: Review) -> Markup | None:
    model = seen.model
    if model.D.size < 2 or model.is_complex:
        return None
    count, download = step_length(model), None
    if count * model.D.size <= _MOST_COEFFICIENTS:
        download = "data:text/csv;base64," + base64.b64encode(steps_csv(model, count)).decode()
    height = 0.8 + min(len(model.outputs), SHEET) * max(1.3 - 0.1 * len(model.outputs), 0.5)
    sheet = picture("Every output's response to a step in every input", partial(plot.step_matrix, model), FULL, height)
    rows, words = _interaction(model) if min(model.D.shape) > 1 and max(model.D.shape) <= SHEET else ([], [])
    return section("matrix", sheet=sheet, download=download, rows=rows, words=words)


def _interaction(model: Model) -> tuple[list[list[str]], list[str]]:
    """The relative gain array as a table, and what it and the condition number say."""
    if (condition := scaled_condition(model)) == np.inf:
        return [], ["The gains have no inverse: the outputs cannot all be set apart, or some inputs do the same."]
    words = [
        f"The scaled condition number is {number(condition)}: "
        + (
            "some mix of the inputs moves the outputs far less than others do. Small errors in the gains then matter, "
            "so plan a test for that direction (statefit plan)."
            if condition > _ILL_CONDITIONED
            else "no mix of the inputs is much weaker than the others."
        )
    ]
    if len(model.outputs) != len(model.inputs):  # the array then depends on the units
        return [], words
    relative = model.rga()
    loops = ", ".join(f"{model.outputs[i]} by {model.inputs[j]}" for i, j in pairing(relative))
    words.append(f"With single loops, hold {loops}." if loops else "No set of single loops has only positive entries.")
    rows = [
        [name, *(f"{round(value, 2) + 0:.2f}" for value in row)]
        for name, row in zip(model.outputs, relative, strict=True)
    ]
    return [["", *model.inputs], *rows], words
