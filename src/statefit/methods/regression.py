"""Least squares on the last inputs, then Ho-Kalman (Oymak and Ozay, 2019)."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.data.options import Traits
from statefit.data.record import Record
from statefit.methods.impulse import drift_note, order_within, realise, require_inputs, typical_length
from statefit.methods.lagged import Lagged
from statefit.methods.method import Method
from statefit.numerics.realisation import least_horizon
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem

_COLUMNS = 400  # the most lagged inputs that the choice of lags considers
_PILOT = 10_000  # rows that the choice is made on


@dataclass(frozen=True)
class Regression(Method):
    """Regress y[t] on u[t], ..., u[t - lags]. For open-loop plants whose response dies out within the lags.

    lags: by default, chosen by Akaike's criterion.
    from_rest: whether all experiments start from one state, with the inputs steady before. Then each sample
        counts, and the plant need not be stable if the lags span an experiment. By default this is assumed of
        many short experiments if it explains them better.
    """

    name: ClassVar[str] = "regression"
    traits: ClassVar[Traits] = Traits(open_loop_only=True)
    lags: int | None = None
    from_rest: bool | None = None

    def __post_init__(self) -> None:
        if self.lags is not None:
            whole_number("lags", self.lags, 2)
        if self.from_rest not in (None, True, False):
            raise ValueError(f"from_rest must be True, False or None, not {self.from_rest!r}.")

    def estimate(self, problem: Problem) -> Estimate:
        record, p = problem.record, problem.record.inputs
        require_inputs(record, self.name)
        order = order_within(problem, self.lags and self.lags // 2)
        least = 2 * least_horizon(order, record.outputs, p)
        if self.lags is not None and self.lags < least:
            raise ValueError(f"Order {order} needs at least {least} lags, not {self.lags}. Raise lags.")
        budget, first = min(_COLUMNS, len(record) // 4), 0 if problem.feedthrough else 1
        # A lag is known only if several experiments last that long.
        common = int(np.sort(np.diff(record.edges))[-4 * (p + 1) :][0])
        brief = len(record.edges) > 4 * (p + 1) and least < common <= budget // (p + 1)
        fits = []
        if self.from_rest or (brief and self.from_rest is None):
            reach = self.lags or (common - 1 if brief else max(least, budget // (p + 1)))
            source = _padded(record, reach, common if brief else len(record))
            fits.append((self._table(source, range(first, reach + 1), least), np.inf if brief else reach))
        if not fits or (self.from_rest is None and typical_length(record) > 2 * (self.lags or least)):
            reach = self.lags or max(least, min(budget // p, typical_length(record) // 2))
            fits.append((self._table(record, range(first, reach + 1), least), reach))
        table, limit = min(fits, key=lambda fit: _criterion(fit[0])[-1])
        markov, residual = table.markov(table.R[:, table.past.stop :])
        return realise(table, markov[:, :, :p], residual, order, drift_note(problem, self.name, limit))

    def _table(self, record: Record, lags: range, least: int) -> Lagged:
        """The regression on `lags`, or on as many of them as are worth their noise."""
        table = Lagged.of(record, lags, (), "lower the order or the lags")
        if self.lags is not None:
            return table
        pilot = Lagged(record, lags, (), table.rows[:_PILOT])
        # The tail that the criterion drops is small in each lag, yet still tells of the slow poles.
        last = max(least, 3 * lags[int(np.argmin(_criterion(pilot)))] // 2 + 2)
        return Lagged.of(record, range(lags.start, min(last + 1, lags.stop)), (), "lower the order")


def _criterion(table: Lagged) -> Array:
    """Akaike's final prediction error, as a mean of logarithms over outputs, as each lag is added."""
    used = 1 + table.record.inputs * np.arange(1, len(table.u_lags) + 1)
    left = np.cumsum(table.R[::-1, table.past.stop :] ** 2, axis=0)[::-1][used]
    return np.log(left + 1e-300).mean(axis=1) + np.log((len(table.rows) + used) / (len(table.rows) - used))


def _padded(record: Record, lags: int, length: int) -> Record:
    """`lags` zeros and up to `length` rows of each experiment, with one more input that steps to 1 there.

    The lags of that step take up whatever the experiments share: their first state and the resting inputs.
    """
    z = np.insert(record.z, record.inputs, 1.0, axis=1)
    parts = [np.pad(z[start:stop][:length], [(lags, 0), (0, 0)]) for start, stop in pairwise(record.edges)]
    return Record(np.vstack(parts), record.inputs + 1, np.cumsum([0, *map(len, parts)]))
