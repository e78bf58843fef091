"""The model that users hold: a System, with everything that can be done with it."""

from __future__ import annotations

from pathlib import Path

from statefit.basics.document import PathLike
from statefit.model.describing import Describing
from statefit.model.estimating import Estimating
from statefit.model.files.matlab import load_mat
from statefit.model.files.saved import load_json


class Model(Describing, Estimating):
    """x' = A x + B (u - u0) + drift + w, y = y0 + C x + D (u - u0) + z. Immutable."""


def load(path: PathLike) -> Model:
    """The model that `Model.save` wrote. A .mat file, ours or MATLAB's, gives one without error bars."""
    return (load_mat if Path(path).suffix.lower() == ".mat" else load_json)(Model, path)
