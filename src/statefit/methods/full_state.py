"""Least squares for a state that is measured in full (Simchowitz, Mania, Tu, Jordan and Recht, 2018)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.info import Note
from statefit.data.options import Traits
from statefit.methods.lagged import Lagged, least_squares
from statefit.methods.method import Method
from statefit.numerics.response import spectral_radius
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class FullState(Method):
    """Regress y[t + 1] on y[t] and u[t], so that C = I and D = 0.

    Right for any plant, stable or not, with or without inputs or feedback, as long as the outputs are the
    whole state and are measured with little noise.
    """

    name: ClassVar[str] = "full-state"
    traits: ClassVar[Traits] = Traits(outputs_are_states=True)

    def estimate(self, problem: Problem) -> Estimate:
        record, n = problem.record, problem.record.outputs
        if problem.given_order not in (None, n):
            raise DataError(
                f"Method 'full-state' takes the outputs as the state, so with {n} distinct outputs the "
                f"order is {n}, not {problem.given_order}. Leave the order out, or use method='auto'."
            )
        table = Lagged.of(record, [1], [1], "use fewer channels")
        stop = table.past.stop
        gains = least_squares(table.R[:stop, :stop], table.R[:stop, stop:])
        residual = table.R[stop:, stop:]
        return Estimate(
            gains[table.past].T,
            gains[table.inputs].T,
            np.eye(n),
            np.zeros((n, record.inputs)),
            drift=gains[0],
            offset=np.zeros(n),
            K=gains[table.past].T,
            S=residual.T @ residual * len(table.rows) / (len(table.rows) - stop),
            notes=_hidden_state_note(table, gains),
        )


def _hidden_state_note(table: Lagged, gains: Array) -> tuple[Note, ...]:
    """Sensor noise and unmeasured states both bias the fit, and both leave one error tied to the next."""
    rows = table.rows[: 2**21 // table.width]
    errors = table.at(rows) @ np.vstack([-gains, np.eye(gains.shape[1])])
    adjacent = np.flatnonzero(np.diff(rows) == 1)
    # An error along a state direction that varies far more than the error does biases nothing.
    past = table.R[table.past, table.past]
    bias = least_squares(past.T @ past, errors[adjacent].T @ errors[adjacent + 1] / max(len(adjacent), 1))
    shift = spectral_radius(bias)
    if shift < 0.03 + 3 * np.sqrt(len(past) / max(len(adjacent), 1)):
        return ()
    message = (
        f"The outputs are noisy or are not the whole state, which moves the poles by about {shift:.2f} or "
        "more under method 'full-state'. Use method='auto'."
    )
    return (Note("lack-of-fit", message, misleading=True),)
