"""`fit_response`: from a measured frequency response to a model in continuous time."""

from __future__ import annotations

import os
import warnings
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError, FitWarning, whole_number
from statefit.frequency.building import WorkingUnits, as_continuous
from statefit.frequency.form import Form
from statefit.frequency.noise import LineNoise, first_noise, level
from statefit.frequency.notes import described
from statefit.frequency.objective import Lines
from statefit.frequency.response import FrequencyResponse, check_size
from statefit.frequency.search.search import MOST_POLES, most_poles, search
from statefit.model.continuous.continuous import Continuous
from statefit.model.scores.spectra import Spectra
from statefit.numerics.threads import fitting

FEWEST_LINES = 5
MOST_LINES = 100_001
_OWN_DELAYS = 4  # inputs up to which each has a dead time of its own; more are the points of a roving hammer
_COHERENCE = 1e-3, 1 - 1e-6  # beyond these an estimate of it says no more


def fit_response(
    response: Any,
    order: int | None = None,
    delay: Any = None,
    stable: bool | None = None,
    band: tuple[float | None, float | None] | None = None,
) -> Continuous:
    """Fit a model in continuous time to a frequency response, with error bars. No setting is needed.

    response: a `FrequencyResponse`, a file for `read_response`, the result of `spectra`, python-control's `FRD`,
        or scikit-rf's `Network`.
    order: the number of states. By default it is chosen.
    delay: the dead time in seconds, for all inputs or for each. By default it is found.
    stable: True keeps every pole out of the right half plane, and False lets them go anywhere. By default the model
        is stable unless the response plainly says otherwise.
    band: (lowest, highest) hertz to fit; either may be None.

    The noise is taken as a part in proportion to the gain, a floor, and a part that follows the coherence or variance
    where the response has one. Spoilt lines are set aside, and listed in `.info.outliers`.

    Raises DataError if the response cannot give a model, and warns with FitWarning if the model may mislead.
    """
    response = as_response(response).select(band=band)
    if stable not in (None, True, False):
        raise ValueError(f"stable is True, False or None, not {stable!r}.")
    _check_lines(response)
    with fitting():
        lines, noise, scales = _prepared(response)
        order = None if order is None else _checked_order(order, lines)
        outcome = search(lines, noise, _blank(delay, lines.inputs, scales.rate), order, stable)
        plant = as_continuous(outcome.fit, lines, scales, response, described(outcome, response))
    for note in plant.info.notes:
        if note.misleading:
            warnings.warn(note.message, FitWarning, stacklevel=2)
    return plant


def as_response(given: Any) -> FrequencyResponse:
    """Whatever `fit_response` takes, as a FrequencyResponse."""
    if isinstance(given, FrequencyResponse):
        return given
    if isinstance(given, str | os.PathLike):
        from statefit.frequency.files.read import read_response

        return read_response(given)
    if isinstance(given, Spectra):
        known = given.excited[:, None] & np.isfinite(given.response_std)
        return FrequencyResponse(given.hertz, np.where(known, given.response, np.nan), variance=given.response_std**2)
    if hasattr(given, "omega") and hasattr(given, "input_labels"):  # python-control, which renamed the values in 0.10.2
        values = np.moveaxis(given.frdata if hasattr(given, "frdata") else given.fresp, -1, 0)
        names = {"outputs": given.output_labels, "inputs": given.input_labels}
        return FrequencyResponse(given.omega / (2 * np.pi), values, **names)
    if hasattr(given, "nports"):
        from statefit.frequency.files.touchstone import from_network

        return from_network(given)
    raise TypeError(
        f"A {type(given).__name__} is not a frequency response. Give sf.FrequencyResponse(hertz, values), a file, "
        "or for a record in time sf.spectra(data)."
    )


def _check_lines(response: FrequencyResponse) -> None:
    check_size(response.values.size)
    if len(response) > MOST_LINES:
        raise DataError(
            f"The response has {len(response):,} lines, and the limit is {MOST_LINES:,}. Give a band=, or take "
            "every few lines."
        )
    counts = np.count_nonzero(~np.isnan(response.values), axis=0)
    i, j = np.unravel_index(counts.argmin(), counts.shape)
    if counts[i, j] < FEWEST_LINES:
        remedy = "Measure more, or widen the band" if counts.max() < FEWEST_LINES else "Select channels without it"
        raise DataError(
            f"The response from {response.inputs[j]!r} to {response.outputs[i]!r} has {counts[i, j]} lines, and a "
            f"fit takes at least {FEWEST_LINES}. {remedy}."
        )
    if not np.nan_to_num(response.values).any():
        raise DataError("The response is 0 at every line. Check that the right trace or columns were read.")


def _checked_order(order: Any, lines: Lines) -> int:
    if (order := whole_number("order", order)) > MOST_POLES:
        raise ValueError(f"order={order} is past the limit of {MOST_POLES}. Fit a narrower band.")
    if order > (most := most_poles(lines)):
        raise DataError(f"{len(lines.s)} lines allow an order of {most} at most, not {order}. Measure more lines.")
    return order


def _blank(delay: Any, inputs: int, rate: float) -> Form:
    """The form with no poles, and with the dead times that were given or that are to be found."""
    if delay is None:
        lanes = inputs if inputs <= _OWN_DELAYS else 1
        return Form(np.zeros(0, complex), np.zeros(lanes), np.ones(lanes, bool))
    seconds = np.ravel(delay)
    if (
        seconds.dtype.kind not in "iuf"
        or len(seconds) not in (1, inputs)
        or not (np.isfinite(seconds) & (seconds >= 0)).all()
    ):
        raise ValueError(f"delay is 0 or more seconds, for all {inputs} inputs or for each, not {delay!r}.")
    return Form(np.zeros(0, complex), seconds * rate, np.zeros(len(seconds), bool))


def _prepared(response: FrequencyResponse) -> tuple[Lines, LineNoise, WorkingUnits]:
    """The response in working units. A line that was not measured is filled in, and gets no weight."""
    hertz = response.frequency

    def filled(numbers: Array) -> Array:
        rows = numbers.reshape(len(hertz), -1).T.copy()
        for row in rows:
            if (gaps := ~np.isfinite(row)).any():
                row[gaps] = 0 if gaps.all() else np.interp(hertz[gaps], hertz[~gaps], row[~gaps])
        return rows

    values = filled(response.values)
    peaks = abs(values).max(axis=1).reshape(response.values.shape[1:])
    outputs = np.where(peaks.any(axis=1), peaks.max(axis=1), 1)
    inputs = 1 / np.where(peaks.any(axis=0), (peaks / outputs[:, None]).max(axis=0), 1)
    gains = (outputs[:, None] / inputs).reshape(-1, 1)
    lines = Lines(1j * hertz / hertz[-1], values / gains, len(inputs))
    stated = None
    if response.variance is not None:
        stated = filled(response.variance) / gains / gains
    elif response.coherence is not None:  # Bendat and Piersol's variance, but for the number of averages
        stated = level(lines.values) * (1 / filled(response.coherence).clip(*_COHERENCE) - 1)
    known = ~np.isnan(response.values).reshape(len(hertz), -1).T
    return (
        lines,
        first_noise(lines.s, lines.values, known, stated),
        WorkingUnits(2 * np.pi * hertz[-1], outputs, inputs),
    )
