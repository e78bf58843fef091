"""Whether what a simulation leaves is a bend of the plant, and no disturbance.

A disturbance owes nothing to the inputs. Errors that follow the square or the cube of an input, or of the simulated
output, do, however much they look like wander.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.filters.setup import spread
from statefit.model.responses.length import step_length
from statefit.model.responses.uncertainty import channels
from statefit.model.scores.compare import Comparison, early_readings
from statefit.model.system import System

_SURE = 2.5  # standard errors by which each slope is moved towards the others before they are compared
_MATTERS = 1.4  # the ratio of the greatest gain to the least that a loop begins to feel
_LEVELS = np.linspace(5, 95, 9)  # percentiles of a signal, at which the gain is read
_FEWEST = 12  # changes, for a cubic and the size of its errors
_MOST_OUTPUTS = 8  # up to which the inputs' curves are tried too, at three simulations each
_POWERS = np.arange(1, 4)


def slope_range(model: System, run: Comparison, step: int) -> Array:
    """(2, outputs): the least and the greatest of the plant's gain over the model's; 1 and 1 if it is straight.

    The errors' changes over `step` rows, which wander does not tie together, are regressed on those of a cubic.
    `run` is a simulation of the model, or of its curves.
    """
    slopes, data = np.ones((2, len(model.outputs))), run.data
    if np.iscomplexobj(run.output) or not (abs(run.output) < 1e100).all():
        return slopes
    errors = np.where(early_readings(model, data), np.nan, data.y - run.output)
    starts = np.concatenate([np.arange(span.start, span.stop - step, step) for span in data.spans])
    for i, own in enumerate(errors.T):
        rows = starts[np.isfinite(own[starts] + own[starts + step])]
        changes = own[rows + step] - own[rows]
        if len(rows) >= _FEWEST:
            found = [_slopes(x, cubic[rows + step] - cubic[rows], changes) for x, cubic in _cubics(model, run, i)]
            slopes[:, i] = min(found, default=(0.0, 1.0, 1.0))[1:]
    return slopes


def _cubics(model: System, run: Comparison, i: int) -> Iterator[tuple[Array, Array]]:
    """A standardised signal, and what its first three powers would add to output i: for a sensor, then a valve."""
    data, simulated = run.data, run.output[:, i]
    if size := simulated.std():
        x = (simulated - simulated.mean()) / size
        yield x, size * x[:, None] ** _POWERS
    if model.curves or model.parts.physics or data.times is not None or len(model.outputs) > _MOST_OUTPUTS:
        return
    moves = spread(data.u)
    if (effects := np.linalg.norm(model.step(step_length(model))[:, i] * moves, axis=0)).any():
        j = int(effects.argmax())
        path, x = channels(model, [i], [j]), np.nan_to_num((data.u[:, j] - np.nanmean(data.u[:, j])) / moves[j])

        def response(signal: Array) -> Array:
            return (path.simulate(path.u0 + signal - signal[0]) - path.simulate(path.u0 + 0 * signal))[:, 0]

        powers = [np.concatenate([response(x[span] ** power) for span in data.spans]) for power in _POWERS]
        yield x, moves[j] * np.column_stack(powers)


def _slopes(x: Array, columns: Array, errors: Array) -> tuple[float, float, float]:
    """The squared errors that the cubic leaves, and its least and greatest slope if they plainly differ.

    The standard errors allow for rows that decide the fit alone (HC3), and take no row's error for less than the usual.
    """
    inverse = np.linalg.pinv(columns, 1e-8)
    weights, leverage = inverse @ errors, np.einsum("tk,kt->t", columns, inverse)
    if leverage.sum() < len(_POWERS) - 0.5:  # a signal of two or three levels shows no cubic
        return np.inf, 1.0, 1.0
    left = errors - columns @ weights
    derivatives = _POWERS * np.percentile(x, _LEVELS)[:, None] ** (_POWERS - 1)
    slopes = 1 + derivatives @ weights
    sizes = np.maximum(abs(left) / np.maximum(1 - leverage, 1e-3), left.std())
    reach = _SURE * np.linalg.norm(derivatives @ inverse * sizes, axis=1)
    if not (slopes - reach).max() > _MATTERS * max((slopes + reach).min(), 0):
        return np.inf, 1.0, 1.0
    return float(left @ left), max(float(slopes.min()), 0.0), float(slopes.max())
