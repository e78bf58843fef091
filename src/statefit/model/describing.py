"""The methods of a Model that say what it is, how well it is known, and what it is in other forms."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Self

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.model.continuous.continuous import Continuous
from statefit.model.conversions import continuous, forms, reduction
from statefit.model.conversions.exports import Export
from statefit.model.files.matlab import save_mat
from statefit.model.files.saved import save_json
from statefit.model.process import path as paths
from statefit.model.responses import modes, poles, sampling, steady, uncertainty
from statefit.model.responses.zeros import zeros
from statefit.model.system import System


class Describing(System):
    """Modes, standard errors, conversions and display."""

    def save(self, path: PathLike) -> None:
        """Write `.json`, which keeps everything, or `.mat` for MATLAB's `ss(A, B, C, D, Ts)`."""
        suffix = Path(path).suffix.lower()
        if suffix == ".json":
            save_json(self, path)
        elif suffix == ".mat":
            noise, states = self.innovation_covariance, self.delay.astype(float)
            extra = float(len(self._joined.A) - self.order)
            save_mat(self, path, Ts=self.dt or -1.0, NoiseVariance=noise, DelayStates=states, DisturbanceStates=extra)
        else:
            raise ValueError(f"Cannot tell which format {path} should have. End its name in .json or .mat.")

    @property
    def gain(self) -> Array:
        """Where each output settles after a unit step in each input, as (outputs, inputs).

        It is +inf or -inf for an entry that integrates; a fitted pole that the data cannot tell from 1 counts
        as an integrator. An unstable model gives its transfer function at z = 1, which it never settles to.
        """
        return steady.steady(self).gain

    @property
    def zeros(self) -> Array:
        """The invariant zeros, largest first. A model that is not square seldom has any."""
        # The dead time that an input's taps share has no zeros, but that between them has.
        plant = self.without_disturbance().replace(delay=self.delay - self.taps.shortest())
        return zeros(plant.A, plant.B, plant.C, plant.D)

    def path(self, output: int | str = 0, input: int | str = 0, *, lags: int | None = None) -> paths.Path:
        """One pair's `.gain`, `.time_constants` and `.dead_time`, each with a `_std`. It prints as a formula.

        A process model gives its own. Any other gives the path with the nearest step response, and `.misfit`
        says how near. `lags=1` asks for the nearest first-order path with dead time, and so on.
        """
        return paths.path(self, output, input, lags)

    def modes(self) -> modes.Modes:
        """The oscillations by rising frequency, each with `.frequency`, `.damping`, `.shape` and `*_std`."""
        return modes.modes(self)

    def bode(self, hertz: Any) -> uncertainty.Bode:
        """`.magnitude` and `.phase` in degrees, with `.magnitude_std` and `.phase_std` (NaN if unknown)."""
        return uncertainty.bode(self, hertz)

    def markov_std(self, count: int) -> Array:
        """Standard errors of `markov(count)`."""
        return uncertainty.response_std(self, count, cumulative=False)

    def step_std(self, count: int) -> Array:
        """Standard errors of `step(count)`."""
        return uncertainty.response_std(self, count, cumulative=True)

    def frequency_response_std(self, hertz: Any) -> Array:
        """The root mean square of the complex error in `frequency_response(hertz)`. See also `bode`."""
        return uncertainty.frequency_std(self, hertz)

    @property
    def gain_std(self) -> Array:
        """Standard errors of `gain`: infinite where the gain is."""
        integrations = steady.steady(self).integrations
        return np.where(integrations > 0, np.inf, steady.rate_std(self, integrations))

    @property
    def poles_std(self) -> Array:
        """The root mean square distance of each of `poles` from the truth. Repeated poles are allowed for."""
        return np.linalg.norm(poles.pole_changes(self), axis=0)

    def sample(self, count: int, seed: int | None = 0) -> list[Self]:
        """`count` models that the data supports equally well, with the same operating point."""
        return sampling.sample(self, count, seed)

    def to_control(self, *, noise: bool = False) -> Any:
        """A python-control `StateSpace` from u - u0 to y - y0, with the names, `dt` and dead time.

        `noise=True` adds an input for each output, which takes white noise of unit variance. A model with no
        inputs always has those. A dot in a name becomes an underscore.
        """
        return self._export(noise).to_control()

    def to_scipy(self, *, noise: bool = False) -> Any:
        """A discrete `scipy.signal.StateSpace`; otherwise as `to_control`."""
        return self._export(noise).to_scipy()

    def _export(self, noise: bool) -> Export:
        whole = self if noise else self.without_disturbance()
        export = Export(whole.A, whole.B, whole.C, whole.D, self.dt or True, self.outputs, self.inputs)
        return export.with_noise(self.K, self.innovation_covariance) if noise or not self.inputs else export

    def to_continuous(self) -> Continuous:
        """The continuous-time system that gives this model when its inputs are held between samples."""
        return continuous.to_continuous(self)

    def reduce(self, order: int, *, match_gain: bool = False) -> Self:
        """The balanced truncation to `order` states, or to fewer if the rest have no effect at all.

        Poles that do not decay, dead time, the operating point and a noise model are kept; error bars are
        not. Channels count equally, whatever their units. `match_gain` changes D to keep the gain exactly.
        """
        return reduction.reduce(self, order, match_gain)

    def modal_form(self) -> Self:
        """The same model with a block-diagonal A, slowest first, and with its error bars.

        A pair a ± bj has the block [[a, b], [-b, a]]. Poles too close to part share a larger block. A mode's
        first state is in the units of the output where it is largest.
        """
        return forms.modal_form(self)
