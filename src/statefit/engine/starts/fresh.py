"""Hypotheses to start from afresh, which no small change of the present one would reach."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from statefit.basics.arrays import Array
from statefit.engine.fit import Fit
from statefit.engine.hypothesis import Hypothesis
from statefit.engine.noise import COASTING, FIRST_ORDER, WHITE, Noise
from statefit.engine.rules import faults
from statefit.engine.starts.scan import SHAPES
from statefit.engine.starts.separating import separated
from statefit.engine.term import Move
from statefit.engine.terms.initial_state import InitialState
from statefit.engine.terms.load import Load
from statefit.engine.terms.path import MOST_LAGS, PathTerm
from statefit.engine.terms.shared_lag import SharedLag

_SMOOTH = 0.1  # the variance of the changes of a smooth signal, over its own


def with_freest_start(hypothesis: Hypothesis, fit: Fit) -> Hypothesis:
    """With the start that a new path should be tried with: in motion, unless that could steal its response."""
    record, known = fit.record, fit.constraints
    # The first input need not balance an integrator.
    if known.moving is False or not (known.moving or hypothesis.integrates or not record.is_step_test):
        return hypothesis
    at_rest = hypothesis.without(InitialState)
    moving = at_rest.adding(InitialState.freest(hypothesis, record.span))
    return at_rest if faults(moving, record, known) > faults(at_rest, record, known) else moving


def coloured(fit: Fit) -> Hypothesis:
    """With the noise, of a rough grid, that whitens what is left best."""
    projection, burn_in = fit.projection, fit.hypothesis.burn_in

    def cost(noise: Noise) -> float:
        errors = projection.whiten(fit.residual[None].copy(), noise, burn_in)[0]
        return fit.count * math.log(errors @ errors + 1e-300) + projection.log_det(noise, burn_in)

    return fit.hypothesis.with_noise(min((*FIRST_ORDER, *[COASTING] * fit.hypothesis.integrates), key=cost))


def _left_for(fit: Fit, input: int) -> Array:
    """What the output has that this input's path could explain, with NaN where nothing was read."""
    path = fit.hypothesis.path(input)
    return fit.record.where_read(fit.residual + fit.effect([path]) if path else fit.residual)


def _with_new_path(fit: Fit, path: PathTerm) -> Hypothesis:
    hypothesis = fit.hypothesis.without(SharedLag).with_path(fit.constraints.conformed(path))
    return with_freest_start(hypothesis.with_noise(WHITE), fit)


def scanned(fit: Fit, input: int, disturbed: bool) -> Iterator[Move]:
    """The best of a bank of shapes at all dead times for one input, as if the noise were white and as if it drifted."""
    known, y = fit.constraints, _left_for(fit, input)
    shapes = SHAPES[:1] if known.lags == 1 and not known.integrates else SHAPES
    for drifting in False, True:
        found = fit.record.inputs.scans[input].best(y, shapes, drifting, known.dead.get(input))
        leaders = [found[0], *sorted(found, key=lambda scored: scored[0])[:2]]  # the plain lag is always tried
        paths = [path for _, path in leaders]
        if drifting and known.integrates is not False and known.lags != 1 and _coasts(y):
            paths.append(fit.record.inputs.scans[input].of_speed(y))
        for start in dict.fromkeys(_with_new_path(fit, path) for path in paths):
            yield Move(coloured(fit.projection.errors(start)) if drifting and disturbed else start, input)


def all_scanned(fit: Fit) -> Hypothesis:
    """With a path for every input, each the best of a bank of shapes for that input's own part of the output."""
    known, scans, paths = fit.constraints, fit.record.inputs.scans, []
    for j, part in zip(known.inputs, separated(fit.record, known.inputs), strict=True):
        found = scans[j].best(part, SHAPES[:1], False, known.dead.get(j))
        paths.append(known.conformed(found[0][1]))
    return with_freest_start(fit.hypothesis.adding(*paths), fit)


def _coasts(y: Array) -> bool:
    """Whether an output's speed is itself smooth, as a position's is. No bank of shapes then fits it well enough."""
    speed = np.diff(y[~np.isnan(y)])
    return len(speed) > 2 and bool(np.diff(speed).var() < _SMOOTH * speed.var())


def far_moves(fit: Fit, disturbed: bool) -> Iterator[Move]:
    """Other paths altogether, for each input in turn, from what the other terms leave."""
    known, scans = fit.constraints, fit.record.inputs.scans
    for j in () if fit.hypothesis.curves_on(None) else known.inputs:  # behind a sensor's curve, no part stands alone
        yield from scanned(fit, j, disturbed)
        for lags in range(2, MOST_LAGS + 1):
            if known.lags in (None, lags):
                yield Move(_with_new_path(fit, scans[j].rational(_left_for(fit, j), lags)), j)


def swapped(fit: Fit) -> Iterator[Hypothesis]:
    """Two inputs that each step once may have each other's responses, if both responses come after both steps."""
    hypothesis = fit.hypothesis
    steps = {j: int(rows[0]) for j, rows in fit.record.inputs.few_moves.items() if len(rows) == 1}
    paths = [path for path in hypothesis.paths if path.input in steps and not path.dead_known]
    for a, b in combinations([] if hypothesis.first(Load) else paths, 2):
        later = steps[b.input] - steps[a.input]
        if a.dead - later > -1 and b.dead + later > -1:
            first = replace(a, input=b.input, dead=max(a.dead - later, 0.0))
            yield hypothesis.with_path(first).with_path(replace(b, input=a.input, dead=max(b.dead + later, 0.0)))
