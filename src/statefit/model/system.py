"""A linear system with its operating point, dead time and noise: the state behind every Model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from statefit.basics.arrays import Array, as_signal, frozen
from statefit.basics.errors import DataError, whole_number
from statefit.data.data import Data, channel_names, sample_time
from statefit.data.info import Info, Lazy
from statefit.model.chart import Uncertainty
from statefit.model.checks import checked_covariance, checked_matrix, checked_taps
from statefit.model.checks import delays as delays
from statefit.model.curves.curves import CurvedPlant, Curves
from statefit.model.disturbance import Disturbance
from statefit.model.hidden import steady_gain
from statefit.model.parts import Parts, Rivals, checked_disturbance, checked_process_noise, checked_rivals
from statefit.model.physical.physics import Physics
from statefit.model.process.transfer import Transfers, checked_transfers
from statefit.model.records import matched, planned
from statefit.model.taps import Taps
from statefit.numerics import response

_MOST_STATES = 15_000  # the whole A then takes 1.8 GB


class System:
    """x' = A x + B (u - u0) + drift + w, y = y0 + C x + D (u - u0) + z. Immutable.

    The noise is given either as `process_covariance` and `sensor_covariance`, of w and z, or in innovations
    form (w = K e, z = e) as `K` and `innovation_covariance`.

    `delay` is dead time in samples per input, on top of the matrices given. With `taps`, a list of (input, lag),
    each column of the given B and D takes that input so many samples late, and so each pair can have its own.

    The attributes A, B, C, D, K and drift hold the whole system: the given states first, then those of the
    `disturbance`, then each input's past values, newest first.

    `rivals` is a list of (weight, model): other candidates that explain the record nearly as well, which widen
    the error bars. `transfers` is what `process_model` built the matrices from, and `physics` what a grey-box fit did.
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
        delay: Any = None,
        taps: Any = None,
        disturbance: Disturbance | None = None,
        transfers: Transfers | None = None,
        physics: Physics | None = None,
        curves: CurvedPlant | Curves | None = None,
        outputs: Sequence[str] | str | None = None,
        inputs: Sequence[str] | str | None = None,
        units: Mapping[str, str] | None = None,
        info: Info | None = None,
        uncertainty: Lazy[Uncertainty] | None = None,
        rivals: Rivals | Lazy[Rivals] | None = None,
    ) -> None:
        n = len(np.atleast_1d(A))
        columns = 0 if B is None else np.shape(B)[1] if np.ndim(B) == 2 else np.size(B) // max(n, 1)
        m = len(C) if np.ndim(C) == 2 else np.size(C) // max(n, 1)
        if (process_covariance is None) != (sensor_covariance is None):
            raise ValueError("Give process_covariance and sensor_covariance together; either may be 0.")
        taps, delay = checked_taps(taps, delay, columns)
        p, disturbance = len(delay), checked_disturbance(disturbance, m)
        parts = Parts(
            checked_matrix("A", A, (n, n)),
            checked_matrix("B", B, (n, columns)),
            checked_matrix("C", C, (m, n)),
            checked_matrix("D", D, (m, columns)),
            sample_time(dt),
            None if K is None else checked_matrix("K", K, (n, m)),
            checked_covariance("innovation_covariance", innovation_covariance, m),
            checked_process_noise(process_covariance, n, disturbance),
            checked_covariance("sensor_covariance", sensor_covariance, m),
            checked_matrix("u0", u0, (p,)),
            checked_matrix("y0", y0, (m,)),
            checked_matrix("drift", drift, (n,)),
            delay,
            taps,
            disturbance,
            None if transfers is None else checked_transfers(transfers, m, p),
            physics,
            curves._plant if isinstance(curves, Curves) else curves,
            channel_names(outputs, m, "y"),
            channel_names(inputs, p, "u"),
            dict(units or {}),
            info or Info(),
            uncertainty,
            checked_rivals(rivals, m, p),
        )
        # With no inputs a model is all disturbance, so those states count as its own.
        object.__setattr__(self, "parts", parts if p else parts.joined())

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"A model cannot be changed. Use model.replace({name}=...) for a changed copy.")

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New matrices drop the error bars and the score."""
        return type(self)(**self.parts.changed(changes))

    def without_delay(self) -> Self:
        """The same system with its dead time, and so its delay states, left out."""
        return self.replace(delay=0) if self.delay.any() else self

    def without_disturbance(self) -> Self:
        """The plant and its dead time alone."""
        return self.replace(disturbance=None) if self.parts.disturbance else self

    @cached_property
    def _joined(self) -> Parts:
        """`parts`, with the disturbance's states after the plant's: all that a filter must estimate."""
        return self.parts.joined()

    @cached_property
    def taps(self) -> Taps:
        """Which input each column of the given B and D takes, and how late."""
        given = self.parts.taps
        return (
            Taps(np.arange(len(self.delay)), self.delay, self.delay)
            if given is None
            else Taps(given[:, 0], given[:, 1], self.delay)
        )

    @property
    def size(self) -> int:
        """The number of states of the whole system."""
        return len(self._joined.A) + int(self.delay.sum())

    @cached_property
    def dtype(self) -> np.dtype:
        """That of the whole matrices: float or complex."""
        return np.result_type(*(getattr(self._joined, M) for M in "ABCD"))

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    def _padded(self, array: Array, *axes: int) -> Array:
        """A copy with zeros along the given axes, for the last states of the whole system."""
        widths = [(0, (self.size - length) * (axis in axes)) for axis, length in enumerate(array.shape)]
        return np.pad(array.astype(np.result_type(array, self.dtype)), widths)

    def _states_in(self, value: Any) -> int:
        """How many states an argument speaks of: the plant's, those and the disturbance's, or all."""
        return len(value) if np.ndim(value) and len(value) in (len(self._joined.A), self.size) else self.order

    @cached_property
    def A(self) -> Array:
        if self.size > _MOST_STATES:
            raise ValueError(
                f"With its dead time the model has {self.size:,} states, past the limit of {_MOST_STATES:,} for one "
                "matrix. Use model.without_delay() or model.to_continuous(), or sample more slowly."
            )
        A, n = self._padded(self._joined.A, 0, 1), len(self._joined.A)
        A[:n, n:] = self.taps.onto_past(self._joined.B)
        chain = np.setdiff1d(np.arange(n, self.size), n + self.taps.firsts)
        A[chain, chain - 1] = 1
        return frozen(A)

    @cached_property
    def B(self) -> Array:
        B, late = self._padded(self.taps.onto_present(self._joined.B), 0), np.flatnonzero(self.delay)
        B[len(self._joined.A) + self.taps.firsts[late], late] = 1
        return frozen(B)

    @cached_property
    def C(self) -> Array:
        return frozen(np.hstack([self._joined.C, self.taps.onto_past(self._joined.D)]).astype(self.dtype))

    @cached_property
    def D(self) -> Array:
        return frozen(self.taps.onto_present(self.parts.D))

    @cached_property
    def innovations(self) -> tuple[Array, Array]:
        """K without the delay states, and the innovation covariance."""
        parts, (m, n) = self._joined, self._joined.C.shape
        K, S = np.zeros((n, m)), np.zeros((m, m))
        if parts.K is None and parts.process_covariance is not None and parts.sensor_covariance is not None:
            K, S = steady_gain(parts.A, parts.C, parts.process_covariance, parts.sensor_covariance)
        K = K if parts.K is None else parts.K
        S = S if parts.innovation_covariance is None else parts.innovation_covariance
        return frozen(K), frozen(S)

    @cached_property
    def K(self) -> Array:
        """The predictor's gain: x' = A x + B u + K (y - C x - D u). Zero where no noise was given."""
        return frozen(self._padded(self.innovations[0], 0))

    @property
    def innovation_covariance(self) -> Array:
        """The covariance of the one-step prediction error. Zero where no noise was given."""
        return self.innovations[1]

    @property
    def disturbance(self) -> Disturbance | None:
        """The states that wander, tones and coloured noise have to themselves, if any."""
        given = self.parts.disturbance
        return given and Disturbance(given.A, given.C, self.innovations[0][self.order :])

    @property
    def transfers(self) -> Transfers | None:
        """For a process model, [output][input]: a `Transfer`, or None where there is no effect."""
        return self.parts.transfers

    @property
    def curves(self) -> Curves | None:
        """The same plant with the static curves that were found around it, if any."""
        return Curves(self.parts.curves, self) if self.parts.curves else None

    @cached_property
    def rivals(self) -> list[tuple[float, Self]]:
        """(weight, model) for other candidates that explain the record nearly as well. They have no error bars."""
        shared = {name: getattr(self, name) for name in ("dt", "outputs", "inputs", "units")}
        given = self.parts.rivals.get() if self.parts.rivals else ()
        return [
            (weight, rival.replace(uncertainty=None, info=Info(rival.info.method), **shared))
            for weight, rival in given
            if weight > 0
        ]

    @property
    def drift(self) -> Array:
        """What is added to the state each step at the operating point: zero where that is a balance point."""
        return frozen(self._padded(self.parts.drift, 0))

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
        """The number of the plant's own states: without those of the disturbance and the dead time."""
        return len(self.parts.A)

    @cached_property
    def poles(self) -> Array:
        """The eigenvalues of the plant's own states, largest first."""
        poles = np.linalg.eigvals(self.parts.A).astype(complex)
        return frozen(poles[np.lexsort((-poles.imag, -abs(poles)))])

    def markov(self, count: int) -> Array:
        """The impulse response D, CB, CAB, ... as (count, outputs, inputs)."""
        parts = self.parts
        terms = response.markov(parts.A, parts.B, parts.C, parts.D, whole_number("count", count, 0))
        return self.taps.gathered(terms)

    def step(self, count: int) -> Array:
        """The change in each output after a unit step in each input, as (count, outputs, inputs)."""
        return self.markov(count).cumsum(axis=0)

    def frequency_response(self, hertz: Any) -> Array:
        """C (zI - A)^-1 B + D as (frequency, outputs, inputs). Cycles per sample where `dt` is unknown."""
        parts = self.parts
        z = np.exp(2j * np.pi * np.atleast_1d(np.asarray(hertz, float)) * (self.dt or 1.0))
        gains = np.full((len(z), *self.D.shape), np.inf, complex)
        # At a pole the gain is infinite, and there is nothing to solve.
        regular = np.flatnonzero((z[:, None] != self.poles).all(axis=1))
        for block in np.array_split(regular, 1 + len(z) * self.order**2 // 2**20):
            at = z[block, None, None]
            resolved = np.linalg.solve(at * np.eye(self.order) - parts.A, parts.B[None])
            gains[block] = self.taps.summed((parts.C @ resolved + parts.D) * at ** -self.taps.lags.astype(float))
        return gains

    def simulate(self, u: Any, x0: Any = None) -> Array:
        """The noise-free outputs, (time, outputs), operating point included.

        `u` is (time, inputs) or a Data; a model with no inputs takes the number of samples. By default the
        state starts at zero and earlier inputs were at `u0`. `x0` may leave out the delay states. The
        disturbance has no part in it. The named states of a grey-box model start in balance instead.
        """
        if isinstance(u, Data):
            data = self._matched(u, own_rows=True)
            return np.concatenate([self.simulate(data.u[span], x0) for span in data.spans])
        parts, n, u = self.parts, self.order, self._checked_inputs(u)
        first = checked_matrix("x0", x0, (self._states_in(x0),))
        u, state = self.taps.acting(u - self.u0, past=first[len(self._joined.A) :]), first[:n]
        if parts.physics:
            state = parts.physics.rest() if x0 is None else state - parts.physics.lead(self.dt) @ u[:1].sum(axis=0)
        return self.y0 + response.simulate(parts.A, parts.B, parts.C, parts.D, u, state, parts.drift)

    def _checked_inputs(self, u: Any) -> Array:
        """Inputs to simulate from, as (time, inputs)."""
        u = planned(u, self.parts)
        u = np.empty((u, 0)) if isinstance(u, int | np.integer) and not self.inputs else as_signal(u, "u")
        if u.shape[1] != len(self.inputs):
            raise DataError(f"u has shape {u.shape}, but the model takes (time, {len(self.inputs)}).")
        if np.isnan(u).any():
            row, channel = np.argwhere(np.isnan(u))[0]
            raise DataError(
                f"Input {self.inputs[channel]!r} is missing in row {row}, so the outputs after it are unknown. "
                "Fill it in, or use predict or compare, which accept gaps."
            )
        return u

    def _matched(self, data: Any, own_rows: bool = False) -> Data:
        """`data` as a Data with its channels in this system's order, or a DataError if it cannot be this system's.

        A model in continuous time gets the stamped rows, and any other the even grid. With `own_rows` the grid of
        a file stands, so that a result lines up with `data.y`.
        """
        return matched(data, self.parts, own_rows)
