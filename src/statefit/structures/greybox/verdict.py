"""What a grey-box fit says of its constants: those that the data cannot tell, and what it can tell in their place."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations, product

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted, measured, number
from statefit.data.info import Note
from statefit.model.physical.physics import Physics
from statefit.structures.greybox.constants import Constants
from statefit.structures.greybox.fitting import GreyBoxFit
from statefit.structures.greybox.guesses import alike
from statefit.structures.greybox.misfit import ErrorPattern
from statefit.structures.greybox.multistart import equals

_KNOWN = 0.25  # the relative error below which a combination is worth naming
_MOST_COMBINED = 16  # constants among which combinations are looked for
_APART = 4.0  # standard errors between two optima that are not the same one
_MOST_NAMED = 4  # constants of another fit, in a note


def notes(physics: Physics, constants: Constants, fitted: GreyBoxFit) -> list[Note]:
    names, fit = np.array(physics.equations.constants), fitted.information.fit
    std, determined = physics.error_of(np.eye(len(names)))
    found = [_undetermined(physics, np.flatnonzero(~determined))] if not determined.all() else []
    bound = np.isclose(physics.values, constants.low, 1e-9, 0) | np.isclose(physics.values, constants.high, 1e-9, 0)
    if held := [f"{names[j]} = {number(physics.values[j])}" for j in constants.free if bound[j]]:
        message = (
            f"The estimate lies on a bound: {', '.join(held)}. The data asks for a value beyond it, and the other "
            "constants make up for that. Check the bound and the equations."
        )
        found.append(Note("at-bound", message))
    if fitted.unconfirmed:
        message = "Only one start led to this fit, so a better one may exist. Run validate, and try closer guesses."
        found.append(Note("search", message))
    twins, share = equals(fitted.optima), len(fitted.optima[0].errors.e) / len(fit.errors.e)
    if alike(twins[0].plant.values[determined], physics.values[determined]):
        found += _twins(names, [each.plant.values for each in twins], np.where(determined, std, np.inf), share)
    return found + ([_lack_of_fit(physics, fitted.misfit)] if fitted.misfit else [])


def dead_time(inputs: Sequence[str], delay: Array, dt: float | None) -> Note:
    """For dead times that were found, not given."""
    late = [
        f"{name!r} by {counted(int(lag), 'sample')}" + (f" ({number(lag * dt)} s)" if dt else "")
        for name, lag in zip(inputs, delay, strict=True)
        if lag
    ]
    message = (
        f"The equations fit better with a dead time, so the model delays {', '.join(late)}. It may stand for a quick "
        "lag that they leave out. For the equations alone, give delay=0 (--delay 0)."
    )
    return Note("dead-time", message)


def _lack_of_fit(physics: Physics, misfit: ErrorPattern) -> Note:
    past = f"earlier values of {misfit.input!r}" if misfit.input else "their own past"
    missed = "part of the response" if misfit.input else "a disturbance or part of the response"
    message = f"Errors in {misfit.output!r} follow {past} (correlation up to {misfit.size:.2f}), so the equations miss "
    message += f"{missed}. "
    if misfit.simulating is not None:
        names, shares = physics.equations.constants, abs(misfit.simulating - physics.values) / physics.sizes
        moved = sorted(np.argsort(-shares)[: min(np.count_nonzero(shares), _MOST_NAMED)])
        others = ", ".join(f"{names[j]} = {number(misfit.simulating[j])}" for j in moved)
        message += f"That bends the constants: focus='simulation' (--focus) gives {others}. "
    bars = "allow for that, roughly" if misfit.simulating is not None or not misfit.input else "may be too narrow"
    message += f"The error bars {bars}. Consider another state or a dead time, and run validate."
    return Note("lack-of-fit", message, misleading=misfit.simulating is not None)


def _twins(names: Array, twins: list[Array], std: Array, share: float) -> list[Note]:
    """`share` is that of the rows on which the search found these equally likely `twins`."""
    for values in twins[1:]:
        apart = abs(values - twins[0]) > np.maximum(_APART * std / share**0.5, 0.2 * abs(twins[0]))
        if apart.any():
            other = ", ".join(f"{names[j]} = {number(values[j])}" for j in np.flatnonzero(apart))
            message = (
                f"Other values fit as well: {other}. Those given are nearer to the guesses. Rule the wrong ones out "
                "with low= or high=, or measure another state."
            )
            return [Note("two-optima", message)]
    return []


def _undetermined(physics: Physics, loose: Array) -> Note:
    names = [physics.equations.constants[j] for j in loose]
    told = [f"{text} = {measured(value, std)}" for text, value, std in _told(physics, loose[:_MOST_COMBINED])]
    errors = np.vstack([physics.root, 1e4 * physics.free])[:, loose] / physics.sizes[loose]
    count = max(np.count_nonzero(np.linalg.svd(errors, compute_uv=False) > 1), 1)
    which = "it" if len(names) == 1 else "them" if count == len(names) else f"{count} of them"
    message = (
        f"The data cannot tell {', '.join(map(repr, names))}: other values fit as well. "
        + f"It does tell {', '.join(told)}. " * bool(told)
        + f"Fix {which} with Parameter(value, fixed=True) or give a prior; or measure another state, or move the "
        "inputs more."
    )
    return Note("undetermined", message, misleading=True)


def _told(physics: Physics, loose: Array) -> list[tuple[str, float, float]]:
    """The simplest combinations that are determined, none of which follows from those before it."""
    names = [name if name.isidentifier() else f"`{name}`" for name in np.array(physics.equations.constants)[loose]]
    values, found, known = physics.values[loose], [], np.empty((0, len(loose)))
    for size in range(2, 5):
        if not (options := list(_combinations(names, values, size))):
            break
        texts, sizes, slopes = (np.array(column) for column in zip(*options, strict=True))
        gradients = np.zeros((len(texts), len(physics.values)))
        gradients[:, loose] = slopes
        std = physics.error_of(gradients)[0]
        shares = std / abs(sizes)
        for k in np.argsort(shares.round(6), kind="stable")[: np.count_nonzero(shares < _KNOWN)]:
            direction = slopes[k] * values / np.linalg.norm(slopes[k] * values)
            rest = direction - known.T @ (known @ direction)
            if np.linalg.norm(rest) > _KNOWN and len(known) < len(loose) - 1:
                known = np.vstack([known, rest / np.linalg.norm(rest)])
                found.append((str(texts[k]), float(sizes[k]), float(std[k])))
    return found


def _combinations(names: list[str], values: Array, size: int) -> Iterator[tuple[str, float, Array]]:
    """Products, ratios, sums and sums of reciprocals of `size` constants: the text, the value and the gradient."""
    powers = [(1, *rest) for rest in product((1, -1), repeat=size - 1)]
    powers += [(1, 2), (1, -2), (2, 1), (2, -1)] * (size == 2)
    for group in combinations(range(len(names)), size):
        own, words, places = values[list(group)], [names[j] for j in group], np.eye(len(names))[list(group)]
        for power in powers:
            terms = (
                f" {'*' if k > 0 else '/'} {word}" + "^2" * (abs(k) == 2) for word, k in zip(words, power, strict=True)
            )
            value = float(np.prod(own**power))
            yield "".join(terms)[3:], value, (value * np.array(power) / own) @ places
        yield " + ".join(words), own.sum(), places.sum(axis=0)
        yield " + ".join(f"1 / {word}" for word in words), (1 / own).sum(), (-1 / own**2) @ places
        if size == 2:
            yield " - ".join(words), own[0] - own[1], places[0] - places[1]
