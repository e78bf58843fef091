"""A linear system with its operating point, dead time and noise: the state behind every Model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from statefit.basics.arrays import Array, as_signal, frozen
from statefit.basics.errors import DataError, whole_number
from statefit.data.data import Data, channel_names, sample_time
from statefit.data.info import Info, Lazy
from statefit.model.chart import Uncertainty
from statefit.numerics import response


@dataclass(frozen=True)
class Parts:
    """The constructor's arguments, checked. Matrices are without delay states; noise not given is None."""

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float | None
    K: Array | None
    innovation_covariance: Array | None
    process_covariance: Array | None
    sensor_covariance: Array | None
    u0: Array
    y0: Array
    drift: Array
    delay: Array
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    units: Mapping[str, str]
    info: Info
    uncertainty: Lazy[Uncertainty] | None


def checked_matrix(name: str, value: Any, shape: tuple[int, ...]) -> Array:
    """A read-only copy. A lone zero fills the shape; a flat list serves for a single row or column."""
    array = np.array(0.0 if value is None else value, order="C")
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"{name} must hold finite numbers only.")
    array = array.astype(complex if array.dtype.kind == "c" else float)
    if array.ndim == 0 and array == 0:
        array = np.zeros(shape)
    elif array.ndim < 2 and array.size == np.prod(shape) and (len(shape) == 1 or min(shape) <= 1):
        array = array.reshape(shape)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, but the other matrices call for {shape}.")
    return frozen(array)


def checked_covariance(name: str, value: Any, size: int) -> Array | None:
    """A number stands for that multiple of the identity, and a flat list for the diagonal."""
    if value is None:
        return None
    array = checked_matrix(name, np.diag(value * np.ones(size)) if np.ndim(value) < 2 else value, (size, size))
    scale = np.sqrt(abs(array.diagonal())) + 1e-150
    unit = array / np.outer(scale, scale)
    if abs(unit - unit.conj().T).max(initial=0) > 1e-6 or np.linalg.eigvalsh(unit).min(initial=0) < -1e-6:
        raise ValueError(f"{name} must be symmetric, with no negative eigenvalue.")
    return array


def delays(value: Any, inputs: int) -> Array:
    """Dead time as whole samples per input, from one number or one for each input."""
    lags = [value] * inputs if np.ndim(value) == 0 else list(value)
    if len(lags) != inputs:
        raise ValueError(f"delay has {len(lags)} entries for {inputs} inputs. Give one for each, or one for all.")
    return frozen(np.array([whole_number("delay", lag, 0) for lag in lags], dtype=int))


class System:
    """x' = A x + B (u - u0) + drift + w, y = y0 + C x + D (u - u0) + z. Immutable.

    The noise is given either as `process_covariance` and `sensor_covariance`, of w and z, or in innovations
    form (w = K e, z = e) as `K` and `innovation_covariance`.

    `delay` is dead time in samples per input, on top of the matrices given. The attributes A, B, C, D, K and
    drift hold the whole system: the given states first, then each input's past values, newest first.
    """

    parts: Parts

    def __init__(
        self,
        A: Any,
        B: Any,
        C: Any,
        D: Any = 0,
        *,
        dt: float | None = None,
        K: Any = None,
        innovation_covariance: Any = None,
        process_covariance: Any = None,
        sensor_covariance: Any = None,
        u0: Any = None,
        y0: Any = None,
        drift: Any = None,
        delay: Any = 0,
        outputs: Sequence[str] | str | None = None,
        inputs: Sequence[str] | str | None = None,
        units: Mapping[str, str] | None = None,
        info: Info | None = None,
        uncertainty: Lazy[Uncertainty] | None = None,
    ) -> None:
        n = len(np.atleast_1d(A))
        p = 0 if B is None else np.shape(B)[1] if np.ndim(B) == 2 else np.size(B) // max(n, 1)
        m = len(C) if np.ndim(C) == 2 else np.size(C) // max(n, 1)
        if (process_covariance is None) != (sensor_covariance is None):
            raise ValueError("Give process_covariance and sensor_covariance together; either may be 0.")
        parts = Parts(
            checked_matrix("A", A, (n, n)),
            checked_matrix("B", B, (n, p)),
            checked_matrix("C", C, (m, n)),
            checked_matrix("D", D, (m, p)),
            sample_time(dt),
            None if K is None else checked_matrix("K", K, (n, m)),
            checked_covariance("innovation_covariance", innovation_covariance, m),
            checked_covariance("process_covariance", process_covariance, n),
            checked_covariance("sensor_covariance", sensor_covariance, m),
            checked_matrix("u0", u0, (p,)),
            checked_matrix("y0", y0, (m,)),
            checked_matrix("drift", drift, (n,)),
            delays(delay, p),
            channel_names(outputs, m, "y"),
            channel_names(inputs, p, "u"),
            dict(units or {}),
            info or Info(),
            uncertainty,
        )
        object.__setattr__(self, "parts", parts)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model cannot be changed. Use model.replace({name}=...) for a changed copy.")

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New matrices drop the error bars and the score."""
        arguments = {field.name: getattr(self.parts, field.name) for field in fields(Parts)}
        if changes.keys() & set("ABCD"):
            arguments |= {"uncertainty": None, "info": Info(self.info.method, self.info.notes)}
        if changes.keys() & {"process_covariance", "sensor_covariance"}:
            arguments |= {"K": None, "innovation_covariance": None}
        return type(self)(**(arguments | changes))

    def without_delay(self) -> Self:
        """The same system with its dead time, and so its delay states, left out."""
        return self.replace(delay=0) if self.delay.any() else self

    @cached_property
    def _whole(self) -> tuple[Array, Array, Array, Array]:
        parts, n = self.parts, self.order
        size = n + self.delay.sum()
        A, B, C, D = (self.padded(parts.A, 0, 1), self.padded(parts.B, 0), self.padded(parts.C, 1), parts.D.copy())
        ends = n + np.cumsum(self.delay)
        chain = np.setdiff1d(np.arange(n, size), ends - self.delay)
        A[chain, chain - 1] = 1
        for j in np.flatnonzero(self.delay):
            A[:n, ends[j] - 1], C[:, ends[j] - 1] = parts.B[:, j], parts.D[:, j]
            B[:, j], D[:, j] = np.arange(size) == ends[j] - self.delay[j], 0
        return frozen(A), frozen(B), frozen(C), frozen(D)

    def padded(self, array: Array, *axes: int) -> Array:
        """A copy with zeros for the delay states along the given axes."""
        widths = [(0, int(self.delay.sum()) * (axis in axes)) for axis in range(array.ndim)]
        return np.pad(array.astype(np.result_type(array, *(getattr(self.parts, M) for M in "ABCD"))), widths)

    @property
    def A(self) -> Array:
        return self._whole[0]

    @property
    def B(self) -> Array:
        return self._whole[1]

    @property
    def C(self) -> Array:
        return self._whole[2]

    @property
    def D(self) -> Array:
        return self._whole[3]

    @cached_property
    def _innovations(self) -> tuple[Array, Array]:
        parts, (m, n) = self.parts, self.parts.C.shape
        K, S = np.zeros((n, m)), np.zeros((m, m))
        if parts.K is None and parts.process_covariance is not None and parts.sensor_covariance is not None:
            from statefit.numerics.riccati import steady_state

            K, S = steady_state(parts.A, parts.C, parts.process_covariance, parts.sensor_covariance)
        K = K if parts.K is None else parts.K
        S = S if parts.innovation_covariance is None else parts.innovation_covariance
        return frozen(self.padded(K, 0)), frozen(S)

    @property
    def K(self) -> Array:
        """The predictor's gain: x' = A x + B u + K (y - C x - D u). Zero where no noise was given."""
        return self._innovations[0]

    @property
    def innovation_covariance(self) -> Array:
        """The covariance of the one-step prediction error. Zero where no noise was given."""
        return self._innovations[1]

    @property
    def drift(self) -> Array:
        """What is added to the state each step at the operating point: zero where that is a balance point."""
        return frozen(self.padded(self.parts.drift, 0))

    @property
    def u0(self) -> Array:
        return self.parts.u0

    @property
    def y0(self) -> Array:
        return self.parts.y0

    @property
    def dt(self) -> float | None:
        return self.parts.dt

    @property
    def delay(self) -> Array:
        return self.parts.delay

    @property
    def outputs(self) -> tuple[str, ...]:
        return self.parts.outputs

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.parts.inputs

    @property
    def units(self) -> Mapping[str, str]:
        return dict(self.parts.units)

    @property
    def info(self) -> Info:
        return self.parts.info

    @property
    def order(self) -> int:
        """The number of states, without those of the dead time."""
        return len(self.parts.A)

    @cached_property
    def poles(self) -> Array:
        """The eigenvalues of A, largest first, without those of the dead time."""
        poles = np.linalg.eigvals(self.parts.A).astype(complex)
        return frozen(poles[np.lexsort((-poles.imag, -abs(poles)))])

    def markov(self, count: int) -> Array:
        """The impulse response D, CB, CAB, ... as (count, outputs, inputs)."""
        parts = self.parts
        terms = response.markov(parts.A, parts.B, parts.C, parts.D, whole_number("count", count, 0))
        lags = np.tile(self.delay, len(self.outputs))
        return response.delayed(terms.reshape(count, len(lags)), lags).reshape(terms.shape)

    def step(self, count: int) -> Array:
        """The change in each output after a unit step in each input, as (count, outputs, inputs)."""
        return self.markov(count).cumsum(axis=0)

    def frequency_response(self, hertz: Any) -> Array:
        """C (zI - A)^-1 B + D as (frequency, outputs, inputs). Cycles per sample where `dt` is unknown."""
        parts = self.parts
        z = np.exp(2j * np.pi * np.atleast_1d(np.asarray(hertz, float)) * (self.dt or 1.0))
        gains = np.full((len(z), *parts.D.shape), np.inf, complex)
        # At a pole the gain is infinite, and there is nothing to solve.
        regular = np.flatnonzero((z[:, None] != self.poles).all(axis=1))
        for block in np.array_split(regular, 1 + len(z) * self.order**2 // 2**20):
            at = z[block, None, None]
            resolved = np.linalg.solve(at * np.eye(self.order) - parts.A, parts.B[None])
            gains[block] = (parts.C @ resolved + parts.D) * at ** -self.delay.astype(float)
        return gains

    def simulate(self, u: Any, x0: Any = None) -> Array:
        """The noise-free outputs, (time, outputs), operating point included.

        `u` is (time, inputs) or a Data; a model with no inputs takes the number of samples. By default the
        state starts at zero and earlier inputs were at `u0`. `x0` may leave out the delay states.
        """
        if isinstance(u, Data):
            data = self.matched(u)
            return np.concatenate([self.simulate(data.u[span], x0) for span in data.spans])
        parts, n = self.parts, self.order
        u = np.empty((u, 0)) if isinstance(u, int | np.integer) and not self.inputs else as_signal(u, "u")
        if u.shape[1] != len(self.inputs):
            raise DataError(f"u has shape {u.shape}, but the model takes (time, {len(self.inputs)}).")
        if np.isnan(u).any():
            row, channel = np.argwhere(np.isnan(u))[0]
            raise DataError(
                f"Input {self.inputs[channel]!r} is missing in row {row}, so the outputs after it are unknown. "
                "Fill it in, or use predict or compare, which accept gaps."
            )
        x0 = checked_matrix("x0", x0, (n if np.size(x0) == n else n + self.delay.sum(),))
        u = response.delayed(u - self.u0, self.delay)
        if len(x0) > n:
            for j, past in enumerate(np.split(x0[n:], np.cumsum(self.delay)[:-1])):
                u[: len(past), j] = past[::-1][: len(u)]
        return self.y0 + response.simulate(parts.A, parts.B, parts.C, parts.D, u, x0[:n], parts.drift)

    def matched(self, data: Data | Sequence[Data]) -> Data:
        """`data` with its channels in this system's order, or a DataError if it cannot be this system's."""
        if isinstance(data, list | tuple) and all(isinstance(part, Data) for part in data):
            data = Data.join(data)
        if not isinstance(data, Data):
            raise TypeError(f"Expected a Data, not {type(data).__name__}. Wrap arrays as statefit.Data(y, u).")
        if (len(data.outputs), len(data.inputs)) != (len(self.outputs), len(self.inputs)):
            raise DataError(
                f"The data has outputs {list(data.outputs)} and inputs {list(data.inputs)}, but the model has "
                f"{list(self.outputs)} and {list(self.inputs)}. Give the same channels."
            )
        if self.dt and data.dt and abs(data.dt / self.dt - 1) > 0.02:
            raise DataError(
                f"The data is sampled every {data.dt:g} s and the model every {self.dt:g} s. "
                "Resample the data to the model's rate."
            )
        return data.ordered_as(self.outputs, self.inputs)
