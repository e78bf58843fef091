"""The report: its sections, in order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from statefit.basics.document import PathLike
from statefit.basics.tables import labelled
from statefit.data.data import Data
from statefit.fitting.validation import free_form
from statefit.model import overview
from statefit.model.model import Model
from statefit.model.scores.compare import Comparison
from statefit.model.scores.review import review
from statefit.numerics.threads import one_thread
from statefit.report import sections
from statefit.report.constants import constants
from statefit.report.curves import curves
from statefit.report.loading import loading
from statefit.report.matrix import matrix
from statefit.report.pages import write_page
from statefit.report.plant import plant

SECTIONS = (
    sections.verdict,
    constants,
    plant,
    lambda seen: curves(seen.model),
    sections.record,
    matrix,
    sections.responses,
    sections.spectrum,
    sections.poles,
    sections.residuals,
    sections.choice,
)
"""Each takes a Review and gives its part of the page, or None where it has nothing to say."""


@one_thread()
def write_report(
    path: PathLike,
    model: Model,
    data: Data | Sequence[Data],
    *,
    held_out: bool | Comparison | None = None,
    source: str | None = None,
    model_path: str | None = None,
) -> None:
    """Write one HTML file that needs no network: a verdict in plain words, then the evidence.

    data: the record to show, and to score the model on.
    held_out: whether the model was fitted to other data. By default the fitted record is recognised, and any rows
        that follow it in `data` give the score. For a model fitted to all of `data`, it may instead be the
        Comparison of a trial fit on a part that was held out of it, which then gives the score.
    source: what to call the record in the title, such as its file's name.
    model_path: where the model was saved, for the lines that load it.
    """
    seen = review(model, data, held_out)
    seen = replace(seen, tests=replace(seen.tests, free_form=free_form(model, seen.data)))
    outputs, inputs = (overview.listed([labelled(n, model.units) for n in s]) for s in (model.outputs, model.inputs))
    lines = [
        f"{overview.title(model)}.",
        f"From {inputs} to {outputs}." if inputs else f"Of {outputs}, with no inputs.",
    ]
    parts = [*(part(seen) for part in SECTIONS), loading(model, None if model_path is None else str(model_path))]
    write_page(path, "Model report" + f": {source}" * bool(source), lines, parts)
