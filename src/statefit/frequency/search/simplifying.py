"""From a fit that is good enough to the simplest one: each move takes away parameters, or trades some for others."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from statefit.basics.arrays import Array
from statefit.frequency.form import Form
from statefit.frequency.freedom import normalised
from statefit.frequency.objective import FormFit
from statefit.frequency.search.growing import Losses
from statefit.frequency.search.starts import scanned
from statefit.frequency.search.trials import Trials

Move = Callable[[Trials, FormFit], Iterator[Form]]
_STEPS = 8
_WIDE = 0.1  # the lowest line over the highest, below which the band can show an integrator
_LARGE = 20  # the order past which moves are not worth trying twice
_BLUNTER = 4.0  # the factor between the widths that a needle is tried at
_LIGHT = 0.2  # the most damping of a structure's mode
_HOPELESS = 2  # times its penalty: a loss that the other poles of a large model do not make up for
_SMALL = 12  # the order up to which one pole more or less changes the others, so that they are placed anew


def simplified(trials: Trials, fit: FormFit, moves: tuple[Move, ...]) -> FormFit:
    """Make each move for as long as it lowers the score, until none does.

    In a large model one move hardly changes the case for another, so each has one turn.
    """
    failed, turn = 0, 0
    while failed < len(moves) and (turn < len(moves) or fit.plant.order <= _LARGE):
        score, failed = trials.score(fit), failed + 1
        for form in moves[turn % len(moves)](trials, fit):
            if form.order > trials.most or trials.order not in (None, form.order):
                continue
            if trials.cheap(fit):
                form = scanned(trials.lines, fit.weights, form, trials.longest_delay)
            found = trials.fitted(form, fit, _STEPS if trials.cheap(fit) else _STEPS // 2, score)
            if trials.score(found) < score - 0.5:
                fit, failed = found, 0
                break
        turn += bool(failed)
    return fit


def blunted(trials: Trials, fit: FormFit) -> FormFit:
    """The fit with each needle as wide as the lines allow. Its height is not measured, and could be any."""
    for place in trials.needles(fit.plant):
        pole, gap = fit.plant.poles[place], trials.gaps(fit.plant)[place]
        for width in gap / _BLUNTER ** np.arange(1, 4):
            if abs(pole.real) > min(width / _BLUNTER, gap / _BLUNTER**4):
                break
            poles = fit.plant.poles.copy()
            poles[place] = -1.01 * width + 1j * pole.imag
            if trials.score(found := trials.fitted(replace(fit.plant, poles=poles), fit, 0)) < trials.score(fit) + 4:
                fit = found
                break
    return fit


def fewer_poles(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """Without the weakest pole, or with one real pole in place of the weakest pair."""
    form = fit.plant
    if not len(form.poles):
        return
    weakest = np.argsort(losses := Losses(fit).of_each())
    lean = form.without(weakest[0])
    if form.order > _SMALL and losses.min() > _HOPELESS * (trials.penalty(form) - trials.penalty(lean)):
        return
    yield lean
    if form.order > _SMALL or form.participation is not None:
        return
    if lean.order:
        yield trials.relocated(scanned(trials.lines, fit.weights, lean, trials.longest_delay), fit, 2)
    if form.poles[weakest[0]].imag:
        yield trials.relocated(form.with_poles(np.append(lean.poles, -abs(form.poles[weakest[0]]))), fit, 2)


def fewer_needles(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """Without one of the weakest poles that may show at one line only. That line may be spoilt instead."""
    if len(needles := trials.needles(fit.plant)) and fit.plant.order > 2:
        yield from map(fit.plant.without, needles[np.argsort(Losses(fit).of_each()[needles])[:2]])


def steeper(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With fewer zeros. One alone may have been traded for dead time, so a small model tries up to three."""
    form = fit.plant
    if not form.roll_off and form.order:
        yield replace(form, roll_off=1)
    if form.participation is None and form.order <= (_LARGE if form.real_modes is None else _SMALL):
        most = min(form.roll_off + (3 if form.order <= _SMALL else 1), form.order, _SMALL)
        for roll_off in range(max(form.roll_off + 1, 2), most + 1):
            yield replace(form, roll_off=roll_off, real_modes=None)


def integrating(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With the slowest pole at exactly 0, if it lies below the lowest line and the gain rises towards it.

    Else it only stands for whatever lies below the band, and the model is better left stable.
    """
    form = fit.plant
    distances = np.where(form.poles == 0, np.inf, abs(form.poles))
    if not distances.min(initial=np.inf) < (lowest := abs(trials.lines.s[0])) < _WIDE:
        return
    slow = np.append((abs(form.poles) < lowest)[form.owners], form.powers > 0)
    parts = fit.coefficients * fit.terms[:, 0]
    if not (abs(parts[:, ~slow].sum(axis=1)) < 0.8 * abs(parts.sum(axis=1))).any():
        return
    slowest = int(distances.argmin())
    if form.participation is not None and not form.poles[slowest].imag:
        yield replace(form, poles=form.poles * (np.arange(len(form.poles)) != slowest))
    elif form.poles.all():
        lean = form.without(slowest)
        for count in range(form.size - lean.size, 0, -1):
            if (total := form.integrators + count) <= 2:
                yield replace(lean, integrators=total, roll_off=min(form.roll_off, lean.size + total))


def fewer_integrators(trials: Trials, fit: FormFit) -> Iterator[Form]:
    form = fit.plant
    if form.integrators and form.order > 1:
        yield replace(form, integrators=form.integrators - 1, roll_off=min(form.roll_off, form.order - 1))


def prompt(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """Without any dead time; or without one input's, or with a lag in its place."""
    form = fit.plant
    if len(lanes := np.flatnonzero(form.delayed & (form.delays > 0))) > 1:
        yield replace(form, delays=form.delays * ~form.delayed, delayed=form.delayed & False)
    for lane in lanes:
        others = np.arange(len(form.delays)) != lane
        lean = replace(form, delays=form.delays * others, delayed=form.delayed & others)
        yield lean
        if form.participation is None and form.order <= _SMALL:
            lagging = lean.with_poles(trials.freedom.confined(np.append(form.poles, -1 / form.delays[lane])))
            yield replace(lagging, roll_off=form.roll_off + 1)


def later(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With dead time in place of the fastest pole, or of that and a zero which mirrors it."""
    form = fit.plant
    if len(form.poles) + form.integrators > 1 and form.size and form.delayed.any() and form.order <= _SMALL:
        lean = form.without(fastest := int(abs(form.poles).argmax()))
        count = form.size - lean.size
        lag = count * abs((1 / form.poles[fastest]).real) * form.delayed
        yield replace(lean, delays=form.delays + 2 * lag)
        if form.roll_off >= count:
            yield replace(lean, delays=form.delays + lag, roll_off=form.roll_off - count)


def rank_one(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With each residue as a shape times a participation. One of a higher rank becomes several poles."""
    form, outputs, inputs = fit.plant, trials.lines.outputs, trials.lines.inputs
    if form.participation is not None or min(outputs, inputs) < 2 or not len(form.poles):
        return
    terms, poles, residues = fit.terms[: len(form.poles)], form.poles, fit.residues
    if form.integrators == 1:  # which has a residue like any other pole
        terms, poles = np.vstack([terms, fit.terms[form.size]]), np.append(poles, 0)
        residues, form = np.column_stack([residues, fit.coefficients[:, form.size]]), replace(form, integrators=0)
    # Each residue is measured in its standard error, which is taken as a product over output and input.
    precision = np.sqrt(fit.weights**2 @ np.square(abs(terms)).T)
    logs = np.log(precision.T.reshape(-1, outputs, inputs) + 1e-300)
    by_output, by_input = np.exp(logs.mean(axis=2)), np.exp(logs.mean(axis=1) - logs.mean(axis=(1, 2))[:, None])
    residues = residues.T.reshape(logs.shape) * by_output[:, :, None] * by_input[:, None]
    _, strengths, rows = np.linalg.svd(residues, full_matrices=False)
    rows = rows / by_input[:, None]
    yield _participating(form, poles, rows[:, 0])
    kept = strengths > np.maximum(strengths[:, :1] / 10, 3 * np.sqrt(outputs + inputs))
    kept[:, 0] = True
    if len(poles) < kept.sum() <= len(poles) + _SMALL // 2:
        yield _participating(form, poles.repeat(kept.sum(axis=1)), rows[kept])


def _participating(form: Form, poles: Array, rows: Array) -> Form:
    rows = normalised(rows)
    rows = np.where((poles.imag == 0)[:, None] | (form.real_modes is not None), rows.real, rows)
    return replace(form, poles=poles, participation=rows, roll_off=min(form.roll_off, 1))


def real_modes(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With the real mode shapes of a lightly damped structure, for the kind of sensor that the residues suggest."""
    form = fit.plant
    if form.real_modes is not None or not len(form.paired):
        return
    peaks = np.flatnonzero((abs(form.poles.real) < _LIGHT * form.poles.imag) & (form.poles.imag < 1))
    # The dead time, which turns the residues, may only be standing in for other modes.
    poles, delays = form.poles[peaks], np.resize(form.delays * form.delayed, len(fit.residues))
    residues = np.stack([fit.residues[:, peaks], fit.residues[:, peaks] * np.exp(-np.outer(delays, poles))])
    precision = fit.weights**2 @ np.square(abs(fit.terms[peaks])).T
    misses = [(precision * (residues * (abs(poles) / poles) ** k).real ** 2).sum(axis=(1, 2)).min() for k in range(3)]
    if min(misses) < 0.1 * (precision * abs(residues[0]) ** 2).sum():
        real = None if form.participation is None else form.participation.real + 0j
        modal = replace(form, real_modes=int(np.argmin(misses)), roll_off=min(form.roll_off, 1), participation=real)
        yield modal
        if form.participation is None and len(peaks) > 1:
            # Dead time, integrators and damped poles may have stood in for modes outside the band.
            light = (abs(form.poles.real) < _LIGHT * form.poles.imag) & (abs(form.poles) < 2)
            pairs, lowest = form.poles[light], abs(trials.lines.s[0])
            if form.integrators or (abs(form.poles[~light]) < 2 * lowest).any():
                pairs = np.append(pairs, (1j - 0.01) * lowest / 2)
            delays = form.delays * ~form.delayed
            modal = replace(modal, delays=delays, delayed=form.delayed & False, roll_off=1, integrators=0)
            for _ in range(3):
                if len(pairs):
                    yield modal.with_poles(pairs)
                pairs = np.append(pairs, _beyond(pairs))


def _beyond(poles: Array) -> complex:
    """A lightly damped pole above the band and above the others near it."""
    return (1j - 0.01) * 1.4 * poles.imag[poles.imag < 2].max(initial=1)


def more_poles(trials: Trials, fit: FormFit) -> Iterator[Form]:
    """With one more real pole, wherever vector fitting takes it; or with one more real mode, outside the band."""
    form = fit.plant
    if form.order < _SMALL and form.participation is None:
        yield trials.relocated(form.with_poles(np.append(form.poles, -1.0)), fit, 3)
    if form.real_modes is not None and form.participation is None:
        for pole in _beyond(form.poles), (1j - 0.01) * abs(trials.lines.s[0]) / 2:
            yield replace(form.with_poles(np.append(form.poles, pole)), roll_off=1)


MOVES = (
    fewer_poles,
    fewer_needles,
    integrating,
    fewer_integrators,
    rank_one,
    steeper,
    later,
    prompt,
    more_poles,
    real_modes,
)
