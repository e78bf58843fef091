"""The methods of a Model that estimate its state."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.control.methods import Controlling
from statefit.data.data import Data
from statefit.model.filters import covariances, fed_back, filtering, forecasting, prediction
from statefit.model.filters.filtering import Estimates
from statefit.model.filters.forecasting import Forecast
from statefit.model.filters.setup import Field
from statefit.model.filters.tracking import Tracker
from statefit.model.physical.naming import EquationNames


class Estimating(Controlling, EquationNames):
    """Prediction and Kalman estimates."""

    def simulate(self, u: Any, x0: Any = None) -> Array:
        if isinstance(u := self._as_record(u), Data) and fed_back.feeds_back(self):
            return fed_back.simulate(self, self._matched(u, own_rows=True)._inputs_held(), x0)
        if isinstance(u, Data) and (u := self._matched(u, own_rows=True)).times is not None:
            return prediction.simulate_stamped(self, u, x0)
        return super().simulate(u._inputs_held() if isinstance(u, Data) else u, x0)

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
    ) -> Forecast:
        """As `filter`, for the samples after `data`; `.interval()` gives bounds, and `.plot()` a figure.

        `data` may also be as for `fit`: a frame, a pair (y, u), or the outputs alone if there are no inputs.
        `future` is their inputs, as (time, inputs) or a frame; or their number, and then the last inputs are held.

        A fitted model leaves out error codes and spikes, as its fit does; `reject=np.inf` uses every reading. The
        state is carried across each break whose length the stamps gave.
        """
        return forecasting.forecast(self, self._noise, data, future, x0, P0, reject)

    def tracker(self, *, x0: Any = None, P0: Any = None, reject: float | None = None) -> Tracker:
        """`filter` for live data: `.update(y, u)` takes one sample and returns the state's mean."""
        return Tracker(filtering.Setting(self, self._noise, Field(self), x0, P0, reject))
