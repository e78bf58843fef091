"""A PID controller as it is run: one reading in, one input out. `embedded/pid.h.jinja` is the same in C."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.document import PathLike
from statefit.control.arguments import checked_limits, checked_readings, per_channel
from statefit.control.embedded.header import HeaderChannels, check_resolution, write_header
from statefit.control.loop import filter_pole
from statefit.model.system import System


class Coefficients(NamedTuple):
    """The sampled controller, which is `loop.sampled_controller` from the reading to the input."""

    proportional: float
    integral: float  # on the sum of this error and the last: the trapezoid rule
    derivative: float  # on the reading's change in one sample
    filter_pole: float
    tracking: float  # the share of a demand beyond the limits that the integral gives up in one sample
    setpoint_weight: float


class PIDController:
    """Runs PID settings. See `PID.controller`.

    setpoint: the output to hold; assign to change it.
    """

    def __init__(
        self,
        system: System,
        output: int,
        input: int,
        settings: tuple[float, float, float],
        setpoint: Any,
        limits: Any,
        setpoint_weight: float | None,
        start: float | None,
    ) -> None:
        """`settings` are kc, and ti and td in samples."""
        kc, ti, td = settings
        if setpoint_weight is None:
            setpoint_weight = 0.0 if ti < np.inf else 1.0  # with no integral, only this term sees the setpoint
        if not 0 <= setpoint_weight <= 1:
            raise ValueError(f"setpoint_weight must be from 0 to 1, not {setpoint_weight!r}.")
        pole = float(filter_pole(td))
        self._coefficients = Coefficients(
            kc, kc / (2 * ti), kc * td * (1 - pole), pole, 1 / max(ti, 1), setpoint_weight
        )
        self._system, self._outputs, self._inputs = system, [system.outputs[output]], [system.inputs[input]]
        self._y0, self._noise = float(system.y0[output]), math.sqrt(system.innovation_covariance[output, output])
        self._low, self._high = (side.item() for side in checked_limits("limits", limits, self._inputs))
        self._start = self._limited(per_channel("start", start, self._inputs, system.u0[input]).item())
        if not math.isfinite(self._start):
            raise ValueError(f"start must be finite, not {start!r}.")
        self.setpoint = setpoint
        self._applied, self._integral, self._derivative = self._start, 0.0, 0.0
        self._last_reading, self._last_error, self._missed = math.nan, 0.0, 0

    @property
    def setpoint(self) -> Array:
        return frozen(np.array([self._setpoint]))

    @setpoint.setter
    def setpoint(self, value: Any) -> None:
        setpoint = per_channel("setpoint", value, self._outputs, self._y0).item()
        if not math.isfinite(setpoint):
            raise ValueError(f"setpoint must be finite, not {value!r}.")
        self._setpoint = setpoint

    def _limited(self, demand: float) -> float:
        return min(max(demand, self._low), self._high)

    def update(self, y: Any) -> Array:
        """Take one reading and return the input to apply, as an array of one. For NaN, the last input is held."""
        reading, gains = checked_readings(y, self._outputs).item(), self._coefficients
        if math.isnan(reading):
            self._missed += 1
            return np.array([self._applied])
        if math.isnan(self._last_reading):  # as if the loop had been at rest at this reading
            self._integral = self._start + gains.proportional * (1 - gains.setpoint_weight) * (reading - self._y0)
            self._last_reading = reading
        error, slope = self._setpoint - reading, (reading - self._last_reading) / (1 + self._missed)
        self._derivative = gains.filter_pole * self._derivative - gains.derivative * slope
        weighted_error = gains.setpoint_weight * (self._setpoint - self._y0) - (reading - self._y0)
        demand = self._integral + gains.proportional * weighted_error + self._derivative

        # The integral may take the demand up to a limit, but not beyond.
        room_below, room_above = min(self._low - demand, 0.0), max(self._high - demand, 0.0)
        step = min(max(gains.integral * (error + self._last_error), room_below), room_above)
        self._applied = self._limited(demand + step)
        self._integral += step + gains.tracking * (self._applied - demand - step)
        self._last_reading, self._last_error, self._missed = reading, error, 0
        return np.array([self._applied])

    def to_c(self, path: PathLike) -> None:
        """Write this controller, as it is before its first reading, as one C99 header in `float`.

        For "heater.h" it has `heater_state`, `heater_init(&state)` and `heater_update(&state, &y, NULL, &u)`.
        """
        outputs = HeaderChannels(self._outputs, [max(abs(self._setpoint), abs(self._y0))], [self._noise])
        inputs = HeaderChannels(self._inputs, [self._start], [self._high - self._low])
        check_resolution(outputs, inputs)
        constants = self._coefficients._asdict() | {
            "y0": self._y0,
            "setpoint": self._setpoint,
            "start": self._start,
            "low": self._low,
            "high": self._high,
        }
        write_header(path, "pid", self._system, {"y": self._outputs, "measured": [], "u": self._inputs}, constants)

    def __repr__(self) -> str:
        return f"<PIDController: moves {self._inputs[0]!r} to hold {self._outputs[0]!r} at {self._setpoint:g}>"
