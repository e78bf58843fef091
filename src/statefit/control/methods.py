"""The methods of a Model that design a controller for it."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.basics.errors import FitWarning
from statefit.control import interaction, trust
from statefit.control.arguments import NO_LIMITS
from statefit.control.multivariable.lqg import Controller, plant_gain
from statefit.control.multivariable.lqr import feedback
from statefit.control.multivariable.roles import input_roles
from statefit.control.pid import PID, given_pid, tuned_pid
from statefit.control.predictive.mpc import MPC
from statefit.model.scores.verdict import Verdict
from statefit.model.system import System


class Controlling(System):
    """The interaction of loops, PID settings and controllers."""

    def verdict(self, output: int | str | None = None, input: int | str | None = None) -> Verdict:
        """What the model can be trusted for, by its scores on the fitted record, its error bars and its notes.

        output, input: one pair to judge, by position or name. By default, the whole model.

        The result has a `.headline`, the `.uses`, `.advice` and `.rejects_control`. Control is judged on the loop
        that `pid()` gives.
        """
        return trust.verdict(self, output, input)

    def rga(self, hertz: float = 0.0) -> Array:
        """The relative gain array, (outputs, inputs): a pair's gain with other loops open, over that with them closed.

        Pair outputs with inputs whose entry is near 1, and never with one below 0. An output that integrates counts by
        its ramps. At a frequency above 0 the array is complex. If it is not square, it is from the pseudo-inverse, and
        depends on the units of the side with more channels.
        """
        return interaction.rga(self, hertz)

    def save_steps(self, path: PathLike, count: int) -> None:
        """Write `step(count)` as CSV, with a row for each time from 0 and a column for each pair."""
        interaction.save_steps(self, path, count)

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

        The result has `.kc`, `.ti`, `.td`, the margins, and the loop's answers to steps. With curves, the limit holds
        over the whole range that the record visited. Warns with FitWarning if the `verdict` rejects this loop.
        """
        pid = tuned_pid(self, kind, sensitivity, output, input, series)
        if (judged := trust.verdict(self, pid=pid)).rejects_control:
            warnings.warn(trust.refusal(self, judged, output, input), FitWarning, stacklevel=2)
        return pid

    def loop(
        self, kc: float, ti: float = np.inf, td: float = 0.0, *, output: int | str = 0, input: int | str = 0
    ) -> PID:
        """What `pid` returns, for settings that you already have. `.sensitivity` is infinite if the loop is unstable.

        kc, ti, td: the standard form, with times in seconds. `kc` is negative where more input gives less output.
        """
        return given_pid(self, kc, ti, td, output, input)

    def lqr(self, Q: Any = None, R: Any = 1.0, *, manipulated: Any = None) -> Array:
        """The gain in u = u0 - gain @ x that minimises the sum of x'Qx + (u - u0)'R(u - u0).

        x holds the states of the disturbance, whose gain is zero, and of the dead time; Q may leave them out.
        By default Q = C'C, which weighs the outputs.
        A number stands for that multiple of the identity, and a flat list for the diagonal.

        manipulated: the inputs that may be moved, by name or position; all by default. R and the gain's rows cover
            these alone. The others' values that are still in the dead time are part of x, and so are fed forward.
        """
        return plant_gain(self, feedback(self, input_roles(self, manipulated), Q, R))

    def lqg(
        self,
        Q: Any = None,
        R: Any = 1.0,
        *,
        setpoint: Any = None,
        disturbance: Any = 0.0,
        limits: tuple[Any, Any] = NO_LIMITS,
        wait: bool = False,
        manipulated: Any = None,
    ) -> Controller:
        """A controller with the weights of `lqr`: run it by `u = controller.update(y)`, in the data's units.

        setpoint: the outputs to hold; `y0` by default.
        disturbance: how far an unmeasured load on each input wanders in one sample, as a standard deviation.
            Above zero it gives integral action, so that a load or a model error leaves no offset.
        limits: the lowest and highest inputs. The estimate knows of them, so nothing winds up, and the loop settles
            as near to the setpoint as they allow.
        wait: return the input for the next sample, not for this one. Use it if there is no time to act
            within a sample, or if an input moves the readings at once (D is large).
        manipulated: the inputs that it may move, by name or position; all by default. R, `disturbance`, `limits` and
            the result of `update` cover these alone. `update(y, measured=...)` takes the others, and acts on them.
        """
        return Controller(self, Q, R, setpoint, disturbance, limits, wait, manipulated)

    def mpc(
        self,
        *,
        setpoint: Any = None,
        limits: tuple[Any, Any] = NO_LIMITS,
        rate: Any = None,
        output_limits: tuple[Any, Any] = NO_LIMITS,
        weights: Any = None,
        manipulated: Any = None,
        response_time: float | None = None,
        move_weights: Any = None,
        moves: int = 30,
        horizon: int | None = None,
        start: Any = None,
    ) -> MPC:
        """A predictive controller with no steady offset: run it by `u = controller.update(y)`, in the data's units.

        What is given for channels may be one number for all, a list, or a dict by name.

        setpoint: the outputs to hold; `y0` by default. If it is out of reach, the loop settles as near as it can.
        limits, rate: the lowest and highest inputs, and their most change in one sample. These always hold.
        output_limits: the lowest and highest outputs. They come before the setpoint, and yield if they cannot be kept.
        weights: multiply each output's squared error, in its own units. By default the outputs count equally, each
            relative to how far the inputs move it. An output of weight 0 is only kept within its limits.
        manipulated: as for `lqg`. `update(y, measured=...)` also takes rows of coming values.
        response_time: about how long the loop takes to act once the dead time is over, in seconds. Longer is calmer,
            and bears a worse model. By default it follows from the plant's lags and dead times.
        move_weights: multiply each input's squared change in one sample. By default they follow from `response_time`.
        moves, horizon: how many values of each input are planned, and over how many samples; by default, until the
            plant has settled.
        start: the inputs that are applied when the controller takes over; `u0` by default.
        """
        return MPC(
            self,
            setpoint=setpoint,
            limits=limits,
            rate=rate,
            output_limits=output_limits,
            weights=weights,
            manipulated=manipulated,
            response_time=response_time,
            move_weights=move_weights,
            moves=moves,
            horizon=horizon,
            start=start,
        )
