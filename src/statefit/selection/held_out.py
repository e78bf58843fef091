"""The score where no candidate is true: the log of the error to expect of a simulation of other rows.

On a measured plant the errors are far from white, and Schwarz's criterion buys every parameter. One-step errors
also say little of the slow response, which is what users simulate and tune by.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np

from statefit.basics.arrays import Array
from statefit.data import notes as say
from statefit.data.info import Note
from statefit.likelihood.criteria import NEAR
from statefit.numerics.correlation import correlation_time
from statefit.structures.candidate import CLOSE_ENOUGH, Candidate, Runs, extrapolation, spreads

_FOLDS = 3
_TIE = 0.1  # candidates within this of the best are near ties
_PER_STATE = 0.01  # what a state must gain, so that of near ties the simplest wins
_PER_EVENT = 0.05  # and each parameter of a tone or a step, since those will not be known on other rows
_BEHIND = 0.4  # how far behind on the fitted rows a candidate may be, and yet win on the others
_NEGLIGIBLE = 0.02  # what a candidate's parameters can gain by chance, below which leaving rows out tells nothing


def by_simulation(field: list[Candidate], y: Array, higher: float | None) -> list[Candidate]:
    """The field with new scores. `y` holds the outputs in working units.

    higher: where the order was given, the misfit of a model with more states.
    """
    spread, price = spreads(y), extrapolation(y) / y.shape[1]
    trials = [
        min((_Trial(one, runs, spread, price) for runs in one.runs), key=lambda trial: trial.score) for one in field
    ]
    best = min(trials, key=lambda trial: trial.score)
    finalists = [trial for trial in trials if trial.score < best.score + _BEHIND + min(best.chance, 1)]
    scores = {trial: trial.score for trial in trials}
    scarce = max(trial.runs.parameters for trial in finalists) * price > _NEGLIGIBLE
    if len(finalists) > 1 and scarce and max(trial.chance for trial in finalists) > _NEGLIGIBLE:
        # A refit has fewer rows than the candidate had, so the truth lies between the two.
        scores = {trial: (trial.score + trial.held_out()) / 2 for trial in finalists}
        behind = min(scores.values()) - best.score
        scores |= {trial: trial.score + behind for trial in trials if trial not in scores}
    return [replace(trial.candidate, score=scores[trial] * NEAR / _TIE, notes=trial.advice(higher)) for trial in trials]


class _Trial:
    """chance: what the parameters would gain on the fitted rows if they explained nothing."""

    def __init__(self, candidate: Candidate, runs: Runs, spread: Array, price: float) -> None:
        self.candidate, self.runs, self.spread, e = candidate, runs, spread, runs.errors()
        share = correlation_time(e) / max(int((~np.isnan(e)).sum()), 1)
        self.chance = share * runs.parameters
        self.charges = _PER_STATE * candidate.order + (_PER_EVENT + share) * runs.known
        # A free form extrapolates worse, parameter for parameter: nothing in it favours responses that plants have.
        self.charges += price * runs.parameters * (1 + candidate.free)
        if candidate.fits and not candidate.simulates:
            # It misses only what disturbances did, so another must gain more than it could by following those.
            self.charges -= 1.5 * np.sqrt(share)
        squares = np.nanmean(np.square(e), axis=0)
        self.misfit, self.score = float(np.nanmean(np.sqrt(squares) / spread)), self._of(squares)
        self.score += min(self.chance, 0.05 * candidate.order) * candidate.simulates

    def advice(self, higher: float | None) -> tuple[Note, ...]:
        note = say.lack_of_fit(
            self.candidate.order, self.candidate.simulates, None if higher is None else (self.misfit, higher)
        )
        return (note,) * note.misleading

    def held_out(self) -> float:
        folds = pairwise(np.linspace(0, 1, _FOLDS + 1))
        return self._of(np.nanmean([self.runs.held_out(*fold) for fold in folds], axis=0))

    def _of(self, squares: Array) -> float:
        misfit = np.nanmean(np.sqrt(squares / self.spread**2 + CLOSE_ENOUGH**2))
        return float(np.log(min(np.nan_to_num(misfit, nan=np.inf), 1e3)) + self.charges)
