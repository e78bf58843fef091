"""Choosing the poles: add some where the misfit is, move them all, and drop those that do not pay."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.noise import neighbours
from statefit.frequency.objective import FormFit
from statefit.frequency.search.starts import added_poles, scanned, strongest_peak
from statefit.frequency.search.trials import Trials

_GROWTH = 0.5  # the share by which the order rises at a time
_NEARLY = 0.6  # a matched filter sees about this share of a gain; noise alone seldom gives as much of the penalty
_PATIENCE = 2  # rises that may fail in a row


def grown(trials: Trials, best: FormFit) -> FormFit:
    """The best fit found by raising the order from that of `best`."""
    fit, failures, target = best, 0, best.plant.order
    while failures < _PATIENCE and target < trials.most:
        target = min(max(target + 4, int((1 + _GROWTH) * target / 2) * 2), trials.most)
        fit = risen(trials, fit, target)
        lean = pruned(trials, fit)
        gain = trials.score(best) - trials.score(lean)
        failures = 0 if gain > trials.per_parameter and lean.plant.order > best.plant.order else failures + 1
        best = lean if gain > 0 else best
        fit = lean
        if lean.plant.order < target and (failures or not trials.cheap(lean)) and not _more_to_find(trials, lean):
            break
    return best


def _more_to_find(trials: Trials, fit: FormFit) -> bool:
    """Whether the errors have a peak that comes near to paying for a pair of poles."""
    gain, pole = strongest_peak(trials.lines.s, fit.residual * fit.weights)
    larger = fit.plant.with_poles(np.append(fit.plant.poles, pole.imag * (1j - 1)))
    return bool(gain > _NEARLY * (trials.penalty(larger) - trials.penalty(fit.plant)))


def risen(trials: Trials, fit: FormFit, order: int) -> FormFit:
    """A fit with poles added, up to this order."""
    lines, form = trials.lines, fit.plant
    sizes = np.log1p(fit.noise.sizes(fit.squares) / 8).sum(axis=0)
    misfit = np.minimum(sizes, np.maximum(*neighbours(sizes))) ** 2
    peak = [strongest_peak(lines.s, fit.residual * fit.weights)[1]] if form.size and order - form.order >= 4 else []
    added = np.append(added_poles(lines.s, misfit, order - form.order - 2 * len(peak)), peak)
    form = form.with_poles(np.append(form.poles, added))
    form = scanned(lines, fit.weights, form, trials.longest_delay)
    return trials.fitted(trials.relocated(form, fit, 3), fit, 5)


def with_order(trials: Trials, fit: FormFit, order: int) -> FormFit:
    """A fit of just this order, by dropping the weakest poles of this one or adding to them."""
    fit = trials.fitted(replace(fit.plant.with_poles(fit.plant.poles), real_modes=None, roll_off=0), fit, 1)
    while (form := fit.plant).order > order:
        lean = form.without(int(Losses(fit).of_each().argmin())) if form.size else replace(form, integrators=order)
        fit = trials.fitted(lean, fit, 2)
    if fit.plant.order < order:
        fit = risen(trials, fit, order)
    moved = trials.fitted(trials.relocated(fit.plant, fit, 5), fit, 10)
    return min(trials.fitted(fit.plant, fit, 10), moved, key=trials.score)


class Losses:
    """What the cost would rise by without each pole, with the other poles held: Wald's test of its residues."""

    def __init__(self, fit: FormFit) -> None:
        inverses = np.array([lapack.dtrtri(R)[0] for R in fit.roots])
        self._form, self._own, self._covariance = fit.plant, fit.own.copy(), inverses @ inverses.swapaxes(1, 2)

    def of_each(self) -> Array:
        form, V, own = self._form, self._covariance, self._own
        real, imaginary = np.arange(len(form.poles)), np.arange(len(form.poles), form.size)
        losses = own[:, real] ** 2 / V[:, real, real]
        # The imaginary part, given that the real part is 0.
        lean = V[:, form.paired, imaginary] / V[:, form.paired, form.paired]
        left = V[:, imaginary, imaginary] - lean * V[:, form.paired, imaginary]
        losses[:, form.paired] += (own[:, imaginary] - lean * own[:, form.paired]) ** 2 / abs(left)
        return np.nan_to_num(abs(losses).sum(axis=0))

    def drop(self, place: int) -> None:
        """Hold this pole's residues at 0 from now on."""
        for k in np.flatnonzero(self._form.owners == place):
            lean = self._covariance[:, :, k] / self._covariance[:, k, k, None]
            self._own -= lean * self._own[:, k, None]
            self._covariance -= lean[:, :, None] * self._covariance[:, None, k]


def pruned(trials: Trials, fit: FormFit) -> FormFit:
    """The fit without the poles that do not pay for their parameters, if that scores better."""
    losses, form, gone = Losses(fit), fit.plant, list[int]()
    lean: Form = form
    while len(lean.poles) > 1:
        each = losses.of_each() / np.bincount(form.owners)
        each[gone] = np.inf
        weakest = int(each.argmin())
        leaner = form.without(np.array([*gone, weakest]))
        if each[weakest] * (lean.size - leaner.size) > trials.penalty(lean) - trials.penalty(leaner):
            break
        gone.append(weakest)
        losses.drop(weakest)
        lean = leaner
    return min(fit, trials.fitted(lean, fit, 3), key=trials.score) if gone else fit
