"""`read_response`: a frequency response from the file that an instrument wrote."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from statefit.basics.errors import DataError
from statefit.frequency.response import FrequencyResponse


def read_response(
    path: str | os.PathLike[str],
    columns: Sequence[str | None] | None = None,
    *,
    trace: Any = None,
    outputs: Any = None,
    inputs: Any = None,
    decimal: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> FrequencyResponse:
    """Read a frequency response: UFF (dataset 58), Touchstone, or a table in any format that `read` takes.

    columns: what a table's columns hold, in order, where their names do not say: "hertz" or "rad/s"; then "real" and
        "imaginary", or "magnitude" or "dB" with "degrees" or "radians"; perhaps "coherence". None skips a column.
    trace: which of a table's traces, by position from 0 or by a part of its name; the first by default. A list makes
        each an output. In a UFF file, which of the repeated measurements of the same points.
    outputs, inputs: the channels to keep, by name or position; all by default.
    decimal, sheet, encoding: as for `read`.

    The lines come rising, without 0 Hz. `.notes` says what was decided.
    """
    from statefit.io.formats.channels import reading
    from statefit.io.formats.signatures import is_touchstone
    from statefit.io.read import FORMATS

    file = Path(path).expanduser()
    if file.exists() and not file.is_file():
        raise DataError(f"{file} is a folder or a pipe. Give a file.")
    file.open("rb").close()  # so that a missing file is not called a damaged one
    suffix = file.suffix.lower()
    touchstone = is_touchstone(file)
    if columns is not None and (touchstone or suffix in FORMATS["uff"]):
        raise ValueError(f"columns is for a table. {file.name} says itself what it holds.")
    if touchstone:
        from statefit.frequency.files.touchstone import read_touchstone

        if trace is not None:
            raise ValueError(f"{file.name} has no traces. Choose its ports with outputs and inputs.")
        with reading(file):
            response = read_touchstone(file)
    elif suffix in FORMATS["uff"]:
        from statefit.frequency.files.uff import read_uff

        with reading(file):
            response = read_uff(file, trace)
    else:
        from statefit.frequency.files.table import read_table

        response = read_table(file, columns, trace, decimal=decimal, sheet=sheet, encoding=encoding)
    return response.select(outputs, inputs)
