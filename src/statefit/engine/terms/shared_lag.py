"""Paths that have the same slowest lag, as when several inputs fill one store."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from statefit.engine.noise import Arma
from statefit.engine.term import Move, Term
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.path import MOST_LAGS, PathTerm

if TYPE_CHECKING:
    from statefit.engine.fit import Fit
    from statefit.engine.hypothesis import Hypothesis

_EXACTLY, _LOOSELY = 1e-4, 0.4  # the standard deviations of the log of a ratio of lags
# Of a parameter's penalty. A record knows a weak path's lag only roughly, so with the whole credit unlike lags are
# tied, and the error bars of their gains are too narrow.
_SPARED = 0.5


@dataclass(frozen=True)
class SharedLag(Term):
    """It has no columns, but ties the paths. Unmeasured loads fill the same store, so the noise's slowest lag is
    expected near theirs."""

    kind = "shared lag"

    def priors(self, hypothesis: Hypothesis) -> list[float]:
        if not (lags := [path.lags[0].real for path in _sharers(hypothesis)]):
            return []
        noise = math.log((_noise_lag(hypothesis) or lags[0]) / lags[0]) / _LOOSELY
        return [*(math.log(lag / lags[0]) / _EXACTLY for lag in lags[1:]), noise]

    def tidy(self, hypothesis: Hypothesis) -> Hypothesis:
        """With the lags made equal to the first path's."""
        if len(sharers := _sharers(hypothesis)) < 2:
            return hypothesis.without(self)
        for path in sharers:
            times = PathTerm.of(path.input, path.dead, [sharers[0].lags[0].real, *path.lags[1:]]).times
            hypothesis = hypothesis.with_path(replace(path, times=times))
        return hypothesis

    def surcharge(self, fit: Fit) -> float:
        """A credit for the numbers that sharing spares: each further lag, and in a start in motion its state too."""
        hypothesis = fit.hypothesis
        each = 2 if hypothesis.first(InitialState) else 1
        return -_SPARED * each * (len(_sharers(hypothesis)) - 1) - (_noise_lag(hypothesis) is not None)

    def neighbours(self, fit: Fit) -> Iterator[Move]:
        yield Move(fit.hypothesis.without(self), None)

    @classmethod
    def additions(cls, fit: Fit, enough: float) -> Iterator[Move]:
        """Integrators and wander may be that lag, too slow for each to show it alone."""
        hypothesis, slow = fit.hypothesis, fit.record.span / 8
        if len(hypothesis.paths) < 2 or hypothesis.first(cls):
            return
        if isinstance(hypothesis.noise, Arma) and hypothesis.noise.wanders:
            hypothesis = hypothesis.with_noise(hypothesis.noise.with_lag(slow))
        for path in hypothesis.paths:
            if path.integrates and len(path.times) < MOST_LAGS:
                leaky = PathTerm.of(path.input, path.dead, [slow, *path.lags], path.zeros)
                hypothesis = hypothesis.with_path(fit.constraints.with_known_dead_time(leaky))
        if len(_sharers(hypothesis)) > 1:
            yield Move(hypothesis.adding(cls()).tidy(), None)


def _sharers(hypothesis: Hypothesis) -> list[PathTerm]:
    return [path for path in hypothesis.paths if path.times and not path.integrates and path.lags[0].imag == 0]


def _noise_lag(hypothesis: Hypothesis) -> float | None:
    """The time constant of the noise's slowest pole, if that is a plain lag."""
    pole = None if hypothesis.noise.wanders else hypothesis.noise.slowest
    return -1 / math.log(pole.real) if pole is not None and pole.imag == 0 and 0 < pole.real < 1 else None
