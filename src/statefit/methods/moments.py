"""The method of moments of Bakshi, Liu, Moitra and Yau (2023): stabilise, correlate, realise.

With white inputs E y[t] u[t - j]* is the Markov parameter X_j, but where the outputs drift its sample mean
never settles. Taking off a combination of outputs more than k samples old bounds them, and leaves
X_0, ..., X_k as they are.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from statefit.basics.arrays import Array, as_signal
from statefit.basics.errors import DataError, choices, whole_number
from statefit.data.data import Data
from statefit.data.info import Note
from statefit.data.options import Traits
from statefit.data.record import Record
from statefit.methods.impulse import checked_horizon, order_within, realise, require_inputs, whitener
from statefit.methods.lagged import Lagged, least_squares
from statefit.methods.method import Method
from statefit.numerics.realisation import hankel_order
from statefit.starts.plant import Estimate
from statefit.structures.statespace.problem import Problem

STABILISERS = ("convex", "least-squares", "none")
LEEWAY = 0.1  # how far the convex program may move from least squares, in units of the residual
LARGEST = 600  # horizon times outputs: the convex program's cost grows as its cube


@dataclass(frozen=True)
class Moments(Method):
    """Algorithm 6.1: the method with a proof. For real or complex open-loop data, stable or not quite.

    horizon: s, the number of old outputs taken off, and of block rows in the Hankel matrix.
    gap: k, the number of recent outputs left alone: at least 2s, which is the default.
    stabiliser: "convex" for Algorithm 6.4, "least-squares", or "none" for the naive estimator.
    average: True takes the plain mean of each moment, which needs white inputs. False regresses on the
        inputs, which is several times as accurate. By default the mean is taken only by the paper's own two
        estimators: `gap=10 * horizon`, the algorithm as printed, and `stabiliser="none"`.
    """

    name: ClassVar[str] = "moments"
    traits: ClassVar[Traits] = Traits(open_loop_only=True, takes_complex=True)
    horizon: int | None = None
    gap: int | None = None
    stabiliser: str = "convex"
    average: bool | None = None

    def __post_init__(self) -> None:
        horizon = 1 if self.horizon is None else whole_number("horizon", self.horizon)
        if self.gap is not None:
            whole_number("gap, which must span two horizons,", self.gap, 2 * horizon)
        if self.stabiliser not in STABILISERS:
            raise ValueError(f"There is no stabiliser {self.stabiliser!r}. {choices(self.stabiliser, STABILISERS)}")
        if self.average not in (None, True, False):
            raise ValueError(f"average must be True, False or None, not {self.average!r}.")

    def estimate(self, problem: Problem) -> Estimate:
        record = problem.record
        require_inputs(record, self.name)
        given = self.horizon or (self.gap and self.gap // 2)
        order = problem.given_order if np.iscomplexobj(record.z) else order_within(problem, given)
        horizon = checked_horizon(given, order or 1, record)
        table, coefficients = self._stabilise(record, horizon, problem.feedthrough)
        markov, residual = self._markov(table, coefficients)
        markov = markov[: 2 * horizon + 1]
        if order is None:
            halves = (replace(table, rows=rows) for rows in np.array_split(table.rows, 2))
            early, late = (self._markov(half, coefficients)[0][: len(markov)] for half in halves)
            order = hankel_order(markov, (early - late) / 2)
        return realise(table, markov, residual, order, _colour_note(table) if self._averages else ())

    @property
    def _averages(self) -> bool:
        printed = self.horizon is not None and self.gap == 10 * self.horizon
        return printed or self.stabiliser == "none" if self.average is None else self.average

    def _stabilise(self, record: Record, horizon: int, feedthrough: bool = True) -> tuple[Lagged, Array]:
        """The table of lags, and the coefficients of its old outputs: the transposes of alpha, stacked."""
        gap = self.gap or 2 * horizon
        old = range(0) if self.stabiliser == "none" else range(gap + 1, gap + horizon + 1)
        if self.stabiliser == "convex" and horizon * record.outputs > LARGEST:
            raise DataError(
                f"The convex stabiliser takes horizon times outputs up to {LARGEST}, not {horizon} times "
                f"{record.outputs}. Use Moments(stabiliser='least-squares') or method='auto'."
            )
        recent = range(0 if feedthrough else 1, gap + 1 + (0 if self._averages else len(old)))
        table = Lagged.of(record, recent, old, "lower the order, the horizon or the gap")
        if not old:
            return table, np.zeros((0, record.outputs))
        # With the inputs' share taken out first, exact data gives exact coefficients.
        known = 1 if self._averages else table.inputs.stop
        coefficients = least_squares(table.R[known:, table.past], table.R[known:, table.past.stop :])
        return table, _convex(table, known, coefficients) if self.stabiliser == "convex" else coefficients

    def _markov(self, table: Lagged, coefficients: Array) -> tuple[Array, Array]:
        """The Markov parameters, and the noise in them as `realise` takes it."""
        stabilised = table.filtered(coefficients)
        if not self._averages:
            return table.markov(stabilised)
        u, p = table.R[1:, table.inputs], table.record.inputs
        moments = (u.conj().T @ stabilised[1:]).reshape(len(table.u_lags), p, -1)
        # The paper's inputs have unit covariance; dividing by the actual one allows any scale.
        return table.by_lag(np.linalg.solve(u[:, :p].conj().T @ u[:, :p], moments)), stabilised[1:]


def _convex(table: Lagged, known: int, start: Array) -> Array:
    """Algorithm 6.4: bounded coefficients that make the largest residual at the checkpoints least.

    The first `known` columns of the table are regressed out. The unknown is the step from the least-squares
    coefficients `start`, with regressors and residuals made orthonormal, since on raw drifting data the
    solver fails. Each of those residuals gets a program of its own, which changes only the constants.
    """
    R, m = table.R, table.record.outputs
    rows = table.rows[np.unique(np.linspace(0, len(table.rows) - 1, 200 + len(start)).astype(int))]
    points = table.at(rows)
    points = points[:, known:] - points[:, :known] @ least_squares(R[:known, :known], R[:known, known:])
    old, now = points[:, table.past.start - known : -m], points[:, -m:]
    residual = table.filtered(start)[known:]
    if (np.linalg.norm(residual, axis=0) <= 1e-14 * np.linalg.norm(R[:, -m:], axis=0)).all():
        return start  # nothing but rounding is left
    size = np.linalg.norm(R[:, -m:], axis=0, keepdims=True)
    white, basis = (whitener(M, 1e-5 * np.resize(size, (1, M.shape[1]))) for M in (residual, R[known:, table.past]))
    # Coefficients are bounded in units of each output's residual, so that the user's units do not matter.
    units = np.resize(np.linalg.norm(residual, axis=0), (len(start), 1))
    steps = [
        _minimax(errors, old @ basis, centre.reshape(-1, m), (units * basis).reshape(-1, m, len(start)))
        for errors, centre in zip(((now - old @ start) @ white).T, (units * start @ white).T, strict=True)
    ]
    return start + basis @ np.transpose(steps) @ np.linalg.inv(white)


def _minimax(errors: Array, regressors: Array, centre: Array, slopes: Array) -> Array:
    """The x with least max |errors - regressors x|, given |centre[j] + slopes[j] x| <= P0 and |x| <= LEEWAY.

    P0 is twice what least squares needs. The second bound picks, among the many points that the paper's
    constraints allow, one with a mean square near the least: else one spike at a checkpoint would steer it.
    """
    import clarabel
    from scipy import sparse

    size = regressors.shape[1]
    bound = 2 * max(np.linalg.norm(centre, axis=1).max(), 1.0)
    groups = [
        (0.0, errors[:, None], regressors[:, None]),
        (1.0, centre / bound, -slopes / bound),
        (LEEWAY, np.zeros((1, size)), np.eye(size)[None]),
    ]
    A, b, cones = [], [], []
    for limit, offset, M in groups:
        if np.iscomplexobj(errors):
            offset, M = np.hstack([offset.real, offset.imag]), np.block([[M.real, -M.imag], [M.imag, M.real]])
        # Each cone gets a first row for its limit; the residuals' limit is the last unknown.
        M = np.pad(M, [(0, 0), (1, 0), (0, 1)])
        M[:, 0, -1] = -(limit == 0)
        A += list(M)
        b += list(np.insert(offset, 0, limit, axis=1))
        cones += [clarabel.SecondOrderConeT(M.shape[1])] * len(M)
    settings, unknowns = clarabel.DefaultSettings(), A[0].shape[1]
    settings.verbose, settings.max_threads = False, 1
    cost = sparse.csc_matrix((unknowns, unknowns)), np.eye(unknowns)[-1]
    solved = clarabel.DefaultSolver(*cost, sparse.csc_matrix(np.vstack(A)), np.concatenate(b), cones, settings).solve()
    # Least squares meets the constraints too, only with a larger P1.
    x = np.array(solved.x[:-1]) if "Solved" in str(solved.status) else np.zeros(unknowns - 1)
    return x[:size] + 1j * x[size:] if np.iscomplexobj(errors) else x


def _colour_note(table: Lagged) -> tuple[Note, ...]:
    """A warning if the inputs are more correlated over time than chance would make them."""
    u, p = table.R[1:, table.inputs], table.record.inputs
    u = u / np.linalg.norm(u, axis=0)
    worst = abs(u[:, :p].conj().T @ u[:, p:]).max()
    if worst < max(0.1, 5 / np.sqrt(len(table.rows))):
        return ()
    message = (
        f"The inputs are correlated over time (by up to {worst:.2f}), which biases a plain mean of the "
        "moments. Use Moments(average=False)."
    )
    return (Note("coloured-input", message, misleading=True),)


class Stabiliser(NamedTuple):
    """The filter y[t] - sum_i alpha[i - 1] y[t - gap - i], with alpha shaped (horizon, outputs, outputs)."""

    alpha: Array
    gap: int

    def apply(self, y: Any) -> Array:
        """The stabilised outputs, shaped as (time, outputs). The first gap + horizon rows are NaN."""
        y = as_signal(y, "y")
        reach = self.gap + len(self.alpha)
        padded = np.pad(y, [(reach, 0), (0, 0)], constant_values=np.nan)
        return y - sum(padded[i : i + len(y)] @ M.T for i, M in enumerate(self.alpha[::-1]))


def stabilise(y: Any, u: Any = None, *, horizon: int, gap: int | None = None, stabiliser: str = "convex") -> Stabiliser:
    """Algorithm 6.4: learn the filter that keeps drifting outputs bounded.

    `y` is (time, outputs) or a Data; the settings are those of `Moments`. Inputs are not needed, but with
    them the filter is found more exactly.
    """
    settings = Moments(whole_number("horizon", horizon), gap, stabiliser, average=False)
    table, coefficients = settings._stabilise(_record(y, u), horizon)
    m = table.record.outputs
    return Stabiliser(coefficients.reshape(-1, m, m).transpose(0, 2, 1), gap or 2 * horizon)


def markov_estimates(
    y: Any,
    u: Any = None,
    *,
    horizon: int,
    gap: int | None = None,
    stabiliser: str = "convex",
    average: bool | None = None,
) -> Array:
    """Steps 1 and 2 of Algorithm 6.1: D, CB, CAB, ... as (gap + 1, outputs, inputs), for `ho_kalman`.

    `y` and `u` are (time, channel), or `y` is a Data; the settings are those of `Moments`.
    """
    settings, record = Moments(whole_number("horizon", horizon), gap, stabiliser, average), _record(y, u)
    require_inputs(record, settings.name)
    return settings._markov(*settings._stabilise(record, horizon))[0][: (gap or 2 * horizon) + 1]


def _record(y: Any, u: Any) -> Record:
    if isinstance(y, Data) and u is not None:
        raise ValueError("A Data holds its own inputs. Leave u out.")
    data = y.even() if isinstance(y, Data) else Data(y, u)
    return Record(np.hstack([data.u, data.y]), len(data.inputs), np.array([0, *data.breaks, len(data)]))
