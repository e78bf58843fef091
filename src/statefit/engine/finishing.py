"""The last refinements of the hypothesis that has won, and the noise that a filter should expect of it."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.constraints import Constraints
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import Arma
from statefit.engine.projection import Projection
from statefit.engine.starts.fresh import coloured
from statefit.engine.term import DisturbanceStates, Term
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.level import Level
from statefit.engine.terms.load import Load
from statefit.numerics import tails as student

_MEMORIES = 300  # in a record this many times as long as its noise remembers, the plain likelihood's bias is nothing


def restricted(fit: Fit) -> Fit:
    """Refined by the restricted likelihood.

    Each slow column takes up some slow noise, so the plain likelihood finds the noise too quick, and with it the
    error bars too narrow.
    """
    pole = fit.hypothesis.noise.slowest
    if pole is None or (1 - abs(pole)) * len(fit.record) > _MEMORIES:
        return fit
    return fit.projection.errors(
        fit.projection.restricted(fit).estimate(fit.hypothesis, 10, tolerance=0.003).hypothesis
    )


def robust(fit: Fit) -> tuple[Fit, float | None]:
    """Refined with large errors weighed down if they have heavy tails; and then Student's degrees of freedom."""
    counted, errors, weights = fit.counted, fit.errors, np.ones(len(fit.record))
    if not student.heavy_tailed(np.square(errors[counted]), 1):
        return fit, None
    for _ in range(3):
        sizes = np.square(errors[counted])
        tails, scale = student.fitted(sizes, np.ones(len(sizes)))
        weights[counted] = student.weights(sizes / scale, np.ones(len(sizes)), tails)
        fit = fit.projection.of(fit.record.y, weights.copy()).estimate(fit.hypothesis, 3)
        errors = fit.errors / np.sqrt(weights)
    return fit, tails


def level_of(fit: Fit, at_the_end: bool) -> float:
    """The output for zero inputs: at the end of the record, or else its mean over the record.

    The first suits disturbances that are what they seem. Those that follow a plant's own misfit do not last.
    """
    hypothesis, noise = fit.hypothesis, fit.hypothesis.noise
    level = fit.weights_of(hypothesis.all(Level)[0]).item()
    if not at_the_end:
        return level + float(sum((term.course(fit) for term in hypothesis.events), fit.residual)[fit.counted].mean())
    if not noise.wanders:
        return level
    last = np.flatnonzero(fit.record.read)[-1]
    return level + float(fit.residual[last] - fit.errors[last] * (1 - noise.states().K[0]))


def slope_at_zero_input(fit: Fit) -> float:
    """The rate at which the output's integrators would move at the end of the record, if their inputs were zero."""
    hypothesis, slope = fit.hypothesis, 0.0
    for number, path in enumerate(hypothesis.paths):
        if path.integrates:
            # Its columns count the input from its first value. A start in motion and each load are a step of -1.
            steps = [fit.weights_of(load) for load in hypothesis.all(Load) if load.input == path.input]
            steps += [fit.weights[-1, fit.places_of(start)[number]] for start in hypothesis.all(InitialState)]
            first = path.driven(fit.record, hypothesis.curves_on(path.input))[fit.record.edges[-2]]
            slope -= path.numerator(fit.weights_of(path))[0] * first + sum(path.numerator(step)[0] for step in steps)
    return float(slope)


def lasting_noise(fit: Fit, origin: Fit, is_true: bool) -> Fit:
    """A fit of the noise that a filter should expect beside this fit's paths, which may be the `origin`'s straightened.

    Steps will come again, at other times, so the level of an output that had them must be free to wander. A filter
    cannot weigh large errors down. And what a wrong or a straightened plant misses is noise to it.
    """
    hypothesis, record = origin.hypothesis, origin.record
    recurring = [term for term in hypothesis.terms if term.recurs]
    if fit is origin and not recurring and record.weights is None and (is_true or hypothesis.noise.is_coloured):
        return fit
    left = origin.residual + origin.effect(recurring) + (0 if fit is origin else fit.residual - origin.errors)
    alone = Projection(record.with_output(left), Constraints())
    start = Hypothesis([Level(), InitialState(hypothesis.burn_in)], hypothesis.noise)
    if recurring and not hypothesis.noise.wanders:
        start = start.with_noise(Arma((), (1.0,), True))
    elif not hypothesis.noise.is_coloured and not (is_true and fit is origin):
        start = coloured(alone.errors(start))
    return alone.estimate(start, 12)


def with_event_states(states: DisturbanceStates, fit: Fit, events: list[Term]) -> DisturbanceStates:
    """These states of the noise, and after them those that carry the events on."""
    for term in reversed(events):
        states = term.with_states(states, fit)
    return states


def error_covariance(fits: list[Fit]) -> Array:
    """That of several outputs' one-step errors, each pair's from the rows that both have."""
    errors = np.array([fit.errors for fit in fits])
    sizes, products = np.sqrt([fit.variance for fit in fits]), errors @ errors.T
    norms = np.sqrt(products.diagonal()) + 1e-300
    correlation = products / np.outer(norms, norms) * (1 - 1e-9)
    np.fill_diagonal(correlation, 1.0)
    return correlation * np.outer(sizes, sizes)
