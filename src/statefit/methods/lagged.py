"""Regression of each output on chosen lags of the record, real or complex, in memory that stays small."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.errors import DataError
from statefit.data.record import Record
from statefit.summary.windows import whole_windows

WIDEST = 5000


@dataclass(frozen=True)
class Lagged:
    """A table with a row (1, u[t - j] for j in u_lags, y[t - i] for i in y_lags, y[t]) for each t in `rows`.

    A regression among its columns gives the same answer on the triangular factor `R`. Unlike the summary,
    it holds only the lags asked for, which may lie far apart.
    """

    record: Record
    u_lags: Sequence[int]
    y_lags: Sequence[int]
    rows: Array

    @classmethod
    def of(cls, record: Record, u_lags: Sequence[int], y_lags: Sequence[int], remedy: str) -> Lagged:
        """Over each row with no gap or break in reach. If those are few, a DataError ends in `remedy`."""
        reach = max((*u_lags, *y_lags))
        table = cls(record, u_lags, y_lags, reach + np.flatnonzero(whole_windows(record, reach)))
        if table.width > WIDEST:
            raise DataError(f"This fit needs {table.width} regressors, and {WIDEST} is the limit. So {remedy}.")
        if len(table.rows) < table.width:
            raise DataError(
                f"This fit needs {table.width + reach} samples in a row, or {table.width} windows of "
                f"{reach + 1} with no gap or break; the {len(record)} samples hold {len(table.rows)} such "
                f"windows. Record more, or {remedy}."
            )
        return table

    @property
    def inputs(self) -> slice:
        """The columns of the lagged inputs."""
        return slice(1, 1 + len(self.u_lags) * self.record.inputs)

    @property
    def past(self) -> slice:
        """The columns of the lagged outputs."""
        return slice(self.inputs.stop, self.inputs.stop + len(self.y_lags) * self.record.outputs)

    @property
    def width(self) -> int:
        return self.past.stop + self.record.outputs

    def at(self, rows: Array) -> Array:
        """The table's rows for these samples."""
        z, p = self.record.z, self.record.inputs
        table = np.ones((self.width, len(rows)), z.dtype)
        lags = [(lag, slice(p)) for lag in self.u_lags] + [(lag, slice(p, None)) for lag in (*self.y_lags, 0)]
        unbroken, first = rows[-1] - rows[0] == len(rows) - 1, 1
        for lag, channels in lags:
            span = slice(rows[0] - lag, rows[-1] + 1 - lag) if unbroken else rows - lag
            block = z[span, channels].T
            table[first : first + len(block)] = block
            first += len(block)
        return table.T

    @cached_property
    def R(self) -> Array:
        """Upper triangular, with R* R the mean over the rows of row* row."""
        R = np.zeros((self.width, self.width), self.record.z.dtype, order="F")
        absorb = sla.get_lapack_funcs("tpqrt", [R])
        for start in range(0, len(self.rows), 2048):
            block = self.at(self.rows[start : start + 2048])
            R = absorb(0, min(self.width, 16), R, block, overwrite_a=True, overwrite_b=True)[0]
        return R / np.sqrt(len(self.rows))

    def filtered(self, coefficients: Array) -> Array:
        """The column of R for y[t] less its lags times `coefficients`, shaped (width, outputs)."""
        return self.R[:, self.past.stop :] - self.R[:, self.past] @ coefficients

    def markov(self, target: Array) -> tuple[Array, Array]:
        """Regress a column of R on the constant and the inputs.

        Returns the response at each lag from 0, (lags, outputs, inputs), and the residual's column of R.
        """
        stop = self.inputs.stop
        # A sinusoid's lags are independent only by rounding, which must not be mistaken for excitation.
        gains = least_squares(self.R[1:stop, 1:stop], target[1:stop], cutoff=1e-9)
        return self.by_lag(gains), target[stop:]

    def by_lag(self, gains: Array) -> Array:
        """Coefficients of the input columns as (lags, outputs, inputs), with zero for a lag left out."""
        terms = np.zeros((max(self.u_lags) + 1, self.record.inputs, self.record.outputs), gains.dtype)
        terms[list(self.u_lags)] = gains.reshape(-1, *terms.shape[1:])
        return terms.transpose(0, 2, 1)


def least_squares(X: Array, Y: Array, cutoff: float = 1e-14) -> Array:
    """The least-squares solution of X B = Y. The columns of X may differ in scale, or be dependent."""
    scale = np.linalg.norm(X, axis=0)
    scale[scale == 0] = 1
    return sla.lstsq(X / scale, Y, cond=cutoff, lapack_driver="gelsy")[0] / scale[:, None]
