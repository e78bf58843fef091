"""Fitting one form, and the score by which forms are compared."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.freedom import PoleLimits
from statefit.frequency.objective import FormFit, Lines, ResponseErrors
from statefit.frequency.search.starts import relocated
from statefit.likelihood.criteria import penalty
from statefit.likelihood.refine import refine

_NEEDLE = 2  # further parameters that a pole is charged if it can fit one line alone, and so was picked among them all
_CHEAP = 3000  # terms times lines times channels
_ROUGH = 0.15  # the gain per parameter, in chi-squared, at which a trial stops
_FURTHER = 3.0  # the penalty of a coefficient in a further channel: it was not searched for, as its pole was


@dataclass(frozen=True)
class Trials:
    """The lines, and what the user asked of the model.

    order: the number of poles, or None to choose it. most: the limit on it.
    scores: the best score so far at each order.
    """

    lines: Lines
    freedom: PoleLimits
    most: int
    longest_delay: float
    order: int | None = None
    scores: dict[int, float] = field(default_factory=dict)

    @property
    def per_parameter(self) -> float:
        return penalty(2 * len(self.lines.s))

    def penalty(self, form: Form) -> float:
        """The BIC's penalty for the poles and one channel, with the correction for few lines that the AICc has."""
        first, further = form.counts(self.lines.outputs, self.lines.inputs)
        count = first + further
        if (spare := 2 * self.lines.values.size - count - 1) <= 0:
            return np.inf
        first += _NEEDLE * len(self.needles(form))
        return first * self.per_parameter + _FURTHER * further + 2 * count * (count + 1) / spare

    def gaps(self, form: Form) -> Array:
        """The gap between the lines at each pole."""
        lines = self.lines.s.imag
        above = np.searchsorted(lines[1:-1], form.poles.imag) + 1
        return lines[above] - lines[above - 1]

    def needles(self, form: Form) -> Array:
        """The places of the poles that are far narrower than the gap between the lines where they lie."""
        lines, poles, gaps = self.lines.s.imag, form.poles, self.gaps(form)
        among = (poles.imag > 0.8 * lines[0]) & (poles.imag < lines[-1] + gaps)
        return np.flatnonzero(among & (4 * abs(poles.real) < gaps))

    def cheap(self, fit: FormFit) -> bool:
        """Whether trials of about this size cost so little that none need be spared."""
        return len(fit.terms) * self.lines.values.size < _CHEAP

    def score(self, fit: FormFit) -> float:
        return fit.cost + self.penalty(fit.plant)

    def fitted(
        self, form: Form, like: FormFit, steps: int, rival: float = np.inf, tolerance: float = _ROUGH
    ) -> FormFit:
        """The form refined, from the noise of `like`. It gives up where it would not reach a `rival` score."""
        objective = ResponseErrors(self.lines, like.noise, like.weights)
        fit = refine(objective, form, self.freedom, steps, tolerance, rival=rival - self.penalty(form)).errors
        self.scores[form.order] = min(self.scores.get(form.order, np.inf), self.score(fit))
        return fit

    def relocated(self, form: Form, like: FormFit, steps: int) -> Form:
        weights = np.sqrt(like.weights * np.sqrt(like.noise.used / like.noise.variance))
        for _ in range(steps):
            form = relocated(self.lines, weights, form, self.freedom, like.precise)
        return form
