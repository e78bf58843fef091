"""A check on the methods that never look at their own errors: does the model follow the record at all?"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.response import simulate, spectral_radius
from statefit.starts.plant import Estimate
from statefit.structures.statespace.maximum import most_likely
from statefit.structures.statespace.problem import Problem

_FAR = 1.5  # errors over the mean's; a model that only misses the response has 1, and an unrelated one 1.4
_BRIEF = 2000  # rows of a first look
_ROWS = 20_000  # of one experiment, to keep the check a small part of any method's time


def runs_astray(estimate: Estimate, problem: Problem) -> bool:
    """Whether a free run is far worse than the mean, where that of the most likely model is better.

    A plant that does not settle within the record is spared: the least error in a pole sends its free run anywhere.
    """
    record = problem.study.filled or problem.study.record
    if record is None or not record.inputs or _settles_well(estimate, record) or _error(estimate, record) < _FAR:
        return False
    given = Problem(replace(problem.options, order=len(estimate.A)), problem.study, problem.record)
    best = most_likely(given.study, given.subspace(), given.freedom).fit.plant.estimate()
    return spectral_radius(best.A) < np.exp(-3 / min(len(record), _ROWS)) and _error(best, record) < 1


def _settles_well(e: Estimate, record: Record) -> bool:
    """Whether a stable model beats the mean in a run that is long enough for all its modes to show."""
    if len(record) <= _BRIEF or spectral_radius(e.A) > 0.01 ** (1 / _BRIEF):
        return False
    return _error(e, record.head(_BRIEF)) < 1


def _error(e: Estimate, record: Record) -> float:
    """The spread of a free run's errors over the outputs' own, in the longest experiment; infinite on overflow."""
    longest = np.diff(record.edges).argmax()
    z = record.z[record.edges[longest] : record.edges[longest + 1]][:_ROWS]
    u, y = (np.nan_to_num(z) if record.gappy else z)[:, : record.inputs], z[:, record.inputs :]
    run = simulate(e.A, e.B, e.C, e.D, u, np.zeros(len(e.A)), 0.0 if e.drift is None else e.drift)
    if not np.isfinite(run).all():
        return np.inf
    return float(np.sqrt(_scatter(y - run, record.gappy) / _scatter(y, record.gappy)))


def _scatter(signals: Array, gappy: bool) -> np.float64:
    """The sum of the columns' variances. NumPy is slow along short rows, so each column is made one long row."""
    rows = np.array(signals.T, order="C")
    if gappy:
        return np.nanvar(rows, axis=1).sum()
    rows -= rows.sum(axis=1, keepdims=True) / len(signals)
    return np.vdot(rows, rows) / len(signals)
