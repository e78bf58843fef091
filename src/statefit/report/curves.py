"""The section on a plant's curves, for the report and the tuning page."""

from __future__ import annotations

from functools import partial

from markupsafe import Markup

from statefit import plot
from statefit.model.curves.describing import described, variations
from statefit.model.model import Model
from statefit.plot.canvas import Channels
from statefit.plot.curves import drawn_pairs
from statefit.report.pages import FULL, picture, section


def curves(model: Model, output: Channels = None) -> Markup | None:
    """Of all outputs, or of one."""
    if not (found := model.curves) or not (pairs := drawn_pairs(found, output)):
        return None
    draw = partial(plot.curves, found, outputs=output)
    ranges = [
        [f"{model.inputs[one.input]} → {model.outputs[one.output]}", one.words(model.dt)] for one in variations(found)
    ]
    return section(
        "curves",
        model=model,
        parts=[f"{words[0].upper()}{words[1:]}." for words in described(found)],
        drawn=picture("Level, gain and lag against the input", draw, FULL, 2.3 * len(pairs) + 0.4),
        ranges=[["pair", "over the range visited"], *ranges],
    )
