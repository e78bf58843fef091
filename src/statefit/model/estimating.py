"""The methods of a Model that estimate its state and act on it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.data.data import Data
from statefit.model.control import lqg
from statefit.model.control.pid import PID
from statefit.model.filters import covariances, filtering, prediction
from statefit.model.filters.filtering import Estimates
from statefit.model.filters.setup import Field
from statefit.model.filters.tracking import Tracker
from statefit.model.system import System
from statefit.numerics.threads import one_thread


class Estimating(System):
    """Prediction, Kalman estimates and controllers."""

    def simulate(self, u: Any, x0: Any = None) -> Array:
        if isinstance(u, Data) and (u := self._matched(u, own_rows=True)).times is not None:
            return prediction.simulate_stamped(self, u, x0)
        return super().simulate(u, x0)

    def predict(self, data: Data | Sequence[Data], horizon: int = 1) -> Array:
        """Each sample from the outputs up to `horizon` steps before it and all inputs, as (time, outputs).

        Each experiment's initial state is estimated from as many of its first readings as that takes. Gaps are allowed.
        """
        return prediction.predict(self, data, horizon)

    @cached_property
    def _noise(self) -> tuple[Array, Array]:
        return covariances.separate(self)

    @property
    def process_covariance(self) -> Array:
        """The covariance of w. If not given, it is worked out on first use to match the innovations form."""
        return frozen(self._padded(self._noise[0], 0, 1))

    @property
    def sensor_covariance(self) -> Array:
        """The covariance of z; see `process_covariance`."""
        return frozen(self._noise[1])

    def replace(self, **changes: Any) -> Self:
        """A copy with some constructor arguments changed. New matrices drop the error bars and the score.

        `process_covariance` or `sensor_covariance` may be changed alone; the other keeps its value.
        """
        names, n = ("process_covariance", "sensor_covariance"), len(self._joined.A)
        if sum(name in changes for name in names) == 1:
            changes = dict(zip(names, self._noise, strict=True)) | changes
        Q = np.asarray(changes.get(names[0]))
        if Q.shape == (self.size,) * 2 and "A" not in changes and not Q[n:].any():
            changes[names[0]] = Q[:n, :n]  # as the property gives it, with zeros for the delay states
        return super().replace(**changes)

    def filter(
        self, data: Data | Sequence[Data], *, x0: Any = None, P0: Any = None, reject: float | None = None
    ) -> Estimates:
        """The state at each sample from the readings up to it.

        The result has its `.mean` and `.covariance`, and the noise-free `.output` with its `.output_std`.

        x0, P0: the mean and covariance of each experiment's first state. By default it is unknown; if only
            one is given, the other is zero. They may leave out the delay states, which then start at `u0`.
        reject: set aside readings more than this many standard deviations from their prediction. More than
            three in a row are taken as a real change.
        """
        return filtering.estimate(self, self._noise, data, "filtered", x0, P0, reject)

    def smooth(
        self, data: Data | Sequence[Data], *, x0: Any = None, P0: Any = None, reject: float | None = None
    ) -> Estimates:
        """As `filter`, but each state is estimated from the whole experiment. Use it to fill gaps."""
        return filtering.estimate(self, self._noise, data, "smoothed", x0, P0, reject)

    def forecast(
        self, data: Any, future: Any, *, x0: Any = None, P0: Any = None, reject: float | None = None
    ) -> Estimates:
        """As `filter`, for the samples after `data`; `.interval()` gives bounds.

        `data` may also be as for `fit`: a frame, a pair (y, u), or the outputs alone if there are no inputs.
        `future` is their inputs, as (time, inputs) or a frame; or their number, and then the last inputs are held.
        """
        return filtering.forecast(self, self._noise, data, future, x0, P0, reject)

    def tracker(self, *, x0: Any = None, P0: Any = None, reject: float | None = None) -> Tracker:
        """`filter` for live data: `.update(y, u)` takes one sample and returns the state's mean."""
        return Tracker(filtering.Setting(self, self._noise, Field(self), x0, P0, reject))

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
        with one_thread():
            return PID(self, kind, sensitivity, output, input, series)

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
