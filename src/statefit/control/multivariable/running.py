"""What LQG and MPC do alike in each sample: check the readings, update the estimate, and keep the inputs' past."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.errors import DataError
from statefit.control.arguments import checked_readings, per_channel
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.targets import Targets
from statefit.model.system import System


class Target(NamedTuple):
    """The steady outputs and manipulated inputs that a controller aims for, in the data's units."""

    outputs: Array
    inputs: Array


class Running:
    """A controller's memory. All signals are held as deviations from the operating point.

    manipulated, measured: the names of the inputs that `update` returns, and of those that it takes.
    """

    def __init__(
        self, system: System, observer: Observer, targets: Targets, limits: tuple[Array, Array], setpoint: Any
    ) -> None:
        """`limits` are those of the manipulated inputs, in the data's units."""
        self._system, self._observer, self._targets, self._limits = system, observer, targets, limits
        manipulated, measured = observer.roles
        self.manipulated, self.measured = (tuple(system.inputs[j] for j in role) for role in observer.roles)
        self._u0, self._measured0 = system.u0[manipulated], system.u0[measured]
        self._low, self._high = (limit - self._u0.real for limit in limits)
        # Where the line holds the present value of each input.
        self._moved, self._watched = observer.firsts[manipulated], observer.firsts[measured]
        self._estimate, self._line = np.zeros(len(observer.A), system.dtype), np.zeros(observer.length, system.dtype)
        self._started = False
        self.setpoint = setpoint

    @property
    def setpoint(self) -> Array:
        """The outputs to hold; assign to change them. If they are out of reach, the nearest are held: see `target`."""
        return self._setpoint

    @setpoint.setter
    def setpoint(self, value: Any) -> None:
        system = self._system
        setpoint = per_channel("setpoint", value, system.outputs, system.y0.astype(system.dtype))
        if not np.isfinite(setpoint).all():
            raise ValueError(f"setpoint must be finite, not {value!r}.")
        self._setpoint, self._wish = frozen(setpoint), np.append(setpoint - system.y0, 1)

    @property
    def target(self) -> Target:
        """Where the loop is heading, for the disturbances as they are now estimated: `.outputs` and `.inputs`."""
        target = self._targets.at(self._givens())[0]
        return Target(self._system.y0 + target.outputs, self._u0 + target.inputs)

    def _givens(self) -> Array:
        return np.concatenate([self._estimate, self._line[self._watched], self._wish])

    def _measured_rows(self, measured: Any) -> Array:
        """The measured inputs as (rows, inputs), from now on. A missing value repeats the one before it."""
        count = len(self.measured)
        if measured is None and not count:
            return np.zeros((1, 0))
        rows = np.array(() if measured is None else measured, self._line.dtype, ndmin=1)
        if rows.ndim == 1:
            rows = rows[:, None] if count == 1 else rows[None]
        if rows.ndim != 2 or rows.shape[1] != count or not len(rows) or np.isinf(rows).any():
            wanted = f"a finite value or NaN for each of {', '.join(self.measured)}" if count else "nothing"
            raise DataError(f"As measured= this controller takes {wanted}; not {measured!r}.")
        rows = rows - self._measured0
        if np.isnan(rows).any():
            rows = np.vstack([self._line[self._watched], rows])
            last_known = np.maximum.accumulate(np.where(np.isnan(rows), 0, np.arange(len(rows))[:, None]))
            rows = np.take_along_axis(rows, last_known, axis=0)[1:]
        return rows

    def _observe(self, y: Any, measured: Array) -> Array:
        """Move the estimate on to the next sample, as if the manipulated inputs stayed.

        Returns which outputs were read. Before the first reading nothing is known, and the estimate stays as it is.
        """
        observer = self._observer
        y = checked_readings(y, self._system.outputs, self._line.dtype) - self._system.y0
        read = ~np.isnan(y)
        self._line[self._watched] = measured
        if not self._started:
            if not read.any():
                return read
            self._start(np.where(read, y, 0.0), measured)
        acting = self._line[observer.tap_places]
        error = np.where(read, y - observer.C @ self._estimate - observer.D @ acting, 0.0)
        self._estimate = observer.A @ self._estimate + observer.B @ acting + observer.K @ error + observer.drift
        return read

    def _resting_inputs(self, y: Array, measured: Array) -> Array:
        """The manipulated inputs at which the plant would rest at these readings."""
        return self._targets.ideal.inputs @ np.concatenate([np.zeros(len(self._estimate)), measured, y, [1]])

    def _start(self, y: Array, measured: Array) -> None:
        """Take the plant to have been at rest at its first readings: a better first estimate than zero."""
        observer = self._observer
        inputs = np.zeros(len(observer.firsts), self._line.dtype)
        inputs[observer.roles.manipulated], inputs[observer.roles.measured] = (
            self._resting_inputs(y, measured),
            measured,
        )
        on_readings, on_inputs, constant = observer.settled()
        self._estimate = on_readings @ y + on_inputs @ inputs + constant
        self._line, self._started = inputs.repeat(observer.taps.delay + 1), True

    def _advance(self) -> None:
        """Move the line on by a sample. Each input's present value stays until it is set."""
        present = self._line[self._observer.firsts]
        self._line[1:] = self._line[:-1]
        self._line[self._observer.firsts] = present

    def _limited(self, inputs: Array) -> Array:
        return inputs if self._system.is_complex else np.minimum(np.maximum(inputs, self._low), self._high)

    def _in_units(self, inputs: Array) -> Array:
        """Adding the operating point must not round an input past its limit."""
        inputs = self._u0 + inputs
        return inputs if self._system.is_complex else np.minimum(np.maximum(inputs, self._limits[0]), self._limits[1])

    def __repr__(self) -> str:
        held = f"moves {list(self.manipulated)} to hold {list(self._system.outputs)} at {self.setpoint}"
        return f"<{type(self).__name__}: {held}" + f", and measures {list(self.measured)}" * bool(self.measured) + ">"
