"""How a `Form` may move: the `Structure` of a fit to a frequency response."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.objective import FormFit
from statefit.numerics.bounds import boxed

FAR = 100.0  # times the highest line: a pole beyond this is a constant or a slope, as it is here
_LEAST_DAMPING = 1e-10  # of a pole's distance from 0, or of the lowest line


@dataclass(frozen=True)
class PoleLimits:
    """Poles stay within `FAR`, and in the left half plane if `stable`. Dead times stay at 0 or more."""

    s: Array
    stable: bool

    def coordinates(self, errors: FormFit) -> Steps:
        return Steps(errors.plant, self)

    def tidy(self, plant: Form, objective: object) -> Form:
        return plant

    def admits(self, plant: Form) -> bool:
        return True

    def rightmost(self, poles: Array) -> Array:
        """The greatest real part that each pole may have."""
        return -_LEAST_DAMPING * np.maximum(abs(poles.imag), abs(self.s[0])) if self.stable else FAR + 0 * poles.real

    def confined(self, poles: Array) -> Array:
        """The poles mirrored, where they must be stable, and brought within bounds."""
        real = -abs(poles.real) if self.stable else poles.real
        return np.clip(real, -FAR, self.rightmost(poles)) + 1j * np.minimum(poles.imag, FAR)


@dataclass(frozen=True)
class Steps:
    """The `Coordinates`: changes of the poles, of the dead times that may move, and of the free participations."""

    form: Form
    freedom: PoleLimits

    @cached_property
    def metric(self) -> Array:
        """A unit step takes a pole as far as the nearest line is from it, or turns the highest line by a radian."""
        form, s = self.form, self.freedom.s
        nearest = s[np.searchsorted(s.imag, form.poles.imag).clip(max=len(s) - 1)]
        others = np.count_nonzero(form.delayed) + np.count_nonzero(form.free_participation)
        return 10 * np.append(1 / (abs(nearest - form.poles)[form.owners] + 1e-12), np.ones(others))

    def take(self, step: Array, R: Array) -> tuple[Array, Form]:
        form, poles = self.form, self.form.poles
        size, lanes = form.size, np.flatnonzero(form.delayed)
        low, high = np.full(len(step), -np.inf), np.full(len(step), np.inf)
        # A pair stays a pair, and nothing goes more than 90% of the way to the imaginary axis at once.
        right = self.freedom.rightmost(poles)
        right = np.minimum(right, 0.1 * poles.real) if self.freedom.stable else right
        low[:size] = form.packed(-FAR - poles.real - 0.9j * poles.imag)
        high[:size] = form.packed(right + 1j * FAR - poles)
        low[np.flatnonzero(poles == 0)] = high[np.flatnonzero(poles == 0)] = 0
        low[size : size + len(lanes)] = -form.delays[lanes]
        step = boxed(step, R, low, high)
        delays, participation = form.delays.copy(), form.participation
        delays[lanes] = (delays[lanes] + step[size : size + len(lanes)]).clip(0)
        if participation is not None:
            change = np.zeros(form.free_participation.shape)
            change[form.free_participation] = step[size + len(lanes) :]
            participation = normalised(participation + form.unpacked(change).T)
        poles = np.where(poles == 0, 0, poles + form.unpacked(step))
        return step, replace(form, poles=poles, delays=delays, participation=participation)


def normalised(participation: Array) -> Array:
    """Each row over its largest entry."""
    return participation / np.take_along_axis(participation, abs(participation).argmax(axis=1)[:, None], axis=1)
