"""The methods of a Model that design a controller for it."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.control import lqg
from statefit.control.pid import PID, given_pid, tuned_pid
from statefit.model.system import System


class Controlling(System):
    """PID settings and controllers."""

    def pid(
        self,
        kind: str = "PI",
        sensitivity: float = 1.6,
        *,
        output: int | str = 0,
        input: int | str = 0,
        series: bool = False,
    ) -> PID:
        """The "PI" or "PID" settings with the most integral action whose sensitivity peak is within the limit.

        sensitivity: the most by which the loop may amplify a disturbance: 1.4 is calm, and 2 is brisk.
        output, input: the pair to control, by position or name. Any other loops are taken to be open.
        series: keep to settings that a controller in the series (interacting) form can take.

        The result has `.kc`, `.ti`, `.td`, the margins, and the loop's answers to steps.
        """
        return tuned_pid(self, kind, sensitivity, output, input, series)

    def loop(
        self, kc: float, ti: float = np.inf, td: float = 0.0, *, output: int | str = 0, input: int | str = 0
    ) -> PID:
        """What `pid` returns, for settings that you already have. `.sensitivity` is infinite if the loop is unstable.

        kc, ti, td: the standard form, with times in seconds. `kc` is negative where more input gives less output.
        """
        return given_pid(self, kc, ti, td, output, input)

    def lqr(self, Q: Any = None, R: Any = 1.0) -> Array:
        """The gain in u = u0 - gain @ x that minimises the sum of x'Qx + (u - u0)'R(u - u0).

        x holds the states of the disturbance, whose gain is zero, and of the dead time; Q may leave them out.
        By default Q = C'C, which weighs the outputs.
        A number stands for that multiple of the identity, and a flat list for the diagonal.
        """
        return lqg.next_state_gain(self, Q, R)[0] @ self.A

    def lqg(
        self,
        Q: Any = None,
        R: Any = 1.0,
        *,
        setpoint: Any = None,
        disturbance: Any = 0.0,
        limits: tuple[Any, Any] = (-np.inf, np.inf),
        wait: bool = False,
    ) -> lqg.Controller:
        """A controller with the weights of `lqr`: run it by `u = controller.update(y)`, in the data's units.

        setpoint: the outputs to hold; `y0` by default.
        disturbance: how far an unmeasured load on each input wanders in one sample, as a standard deviation.
            Above zero it gives integral action, so that a load or a model error leaves no offset.
        limits: the lowest and highest inputs. The estimate knows of them, so nothing winds up.
        wait: return the input for the next sample, not for this one. Use it if there is no time to act
            within a sample, or if an input moves the readings at once (D is large).
        """
        return lqg.Controller(self, Q, R, setpoint, disturbance, limits, wait)
