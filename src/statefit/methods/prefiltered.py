"""Prefiltered least squares, then Ho-Kalman (Simchowitz, Boczar and Recht, 2019)."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Real
from typing import ClassVar

import numpy as np

from statefit.basics.errors import whole_number
from statefit.data.options import Traits
from statefit.methods.impulse import checked_horizon, order_within, realise, require_inputs
from statefit.methods.lagged import Lagged, least_squares
from statefit.methods.method import Method
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem


@dataclass(frozen=True)
class Prefiltered(Method):
    """Ridge-regress y[t] on y[t - k], y[t - 2k], ..., then what is left on the last k inputs.

    For open-loop plants, stable or not quite.

    horizon: s, the block rows of the Hankel matrix; k = 2s + 1.
    taps: how many old outputs the filter takes. By default, one more than the states need.
    ridge: the penalty on the filter's coefficients, in units of the residual's variance.
    as_printed: run the two regressions just so. That treats older inputs as noise, so it needs white inputs
        and is not exact on exact data. By default both also take every input that the filter spans.
    """

    name: ClassVar[str] = "prefiltered"
    traits: ClassVar[Traits] = Traits(open_loop_only=True)
    horizon: int | None = None
    taps: int | None = None
    ridge: float = 1.0
    as_printed: bool = False

    def __post_init__(self) -> None:
        for name in ("horizon", "taps"):
            if getattr(self, name) is not None:
                whole_number(name, getattr(self, name))
        if not isinstance(self.ridge, Real) or not 0 <= self.ridge < np.inf:
            raise ValueError(f"ridge must be a number of at least 0, not {self.ridge!r}.")

    def estimate(self, problem: Problem) -> Estimate:
        record = problem.record
        require_inputs(record, self.name)
        order = order_within(problem, self.horizon)
        taps = self.taps or -(-order // record.outputs) + 1
        k = 2 * checked_horizon(self.horizon, order, record, span=2 * taps * (1 + record.inputs)) + 1
        recent = range(0 if problem.feedthrough else 1, k if self.as_printed else k * taps + 1)
        table = Lagged.of(record, recent, range(k, k * taps + 1, k), "lower the order, the horizon or the taps")
        known = 1 if self.as_printed else table.inputs.stop
        old, now = table.R[known:, table.past], table.R[known:, table.past.stop :]
        spread = np.linalg.norm(now - old @ least_squares(old, now), axis=0)
        penalty = np.diag(np.tile(spread, taps)) * np.sqrt(self.ridge / len(table.rows))
        coefficients = least_squares(np.vstack([old, penalty]), np.pad(now, [(0, len(penalty)), (0, 0)]))
        markov, residual = table.markov(table.filtered(coefficients))
        return realise(table, markov[:k], residual, order)
