"""The transfer whose step response is nearest that of one pair of any model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.process.steps import step_at, unit_steps
from statefit.model.process.transfer import Transfer
from statefit.model.responses.steady import integrators, steady
from statefit.model.responses.uncertainty import uncertainty_of
from statefit.model.system import System

_NEAR = 1e-3  # a misfit that no plot would show
_WORTH = 0.3  # the share by which one more parameter must cut the misfit
_PLAIN = 0.02  # a misfit that any plot shows: it is never near enough, and always worth a parameter
_SETTLED = 0.005  # the share of a response that is still to come when it counts as over
_POINTS = 100  # times spaced evenly, and as many by equal ratios, so that both ends of the response count
_FADING = 8  # time constants after which a mode is gone
_GROWING = 3  # time constants for which a mode that grows is followed
_UNDAMPED = 60  # radians for which a mode that hardly decays is followed


class Near(NamedTuple):
    """A transfer in samples, and the rms of its step response's error over that of the response itself."""

    transfer: Transfer | None
    misfit: float


class _Shape(NamedTuple):
    """Lags as the logarithms of [a single lag], [a pair's time constant and damping], then the dead time."""

    numbers: Array
    sign: float  # of the single lag: -1 if it is unstable

    def poles(self) -> Array:
        sizes = np.exp(self.numbers[:-1])
        single = [-self.sign / sizes[0]] if len(sizes) % 2 else []
        if len(sizes) < 2:
            return np.array(single, complex)
        root = sizes[-1] + np.sqrt(complex(sizes[-1] ** 2 - 1))
        return np.array([*single, -root / sizes[-2], -1 / root / sizes[-2]])


def nearest(pair: System, lags: int | None = None, like: Transfer | None = None) -> Near:
    """For a system of one input and one output: the simplest form that is as near as matters, with its spread.

    `lags` fixes their number, with no zero. `like` is a transfer in samples whose form to take.
    """
    integrations = steady(pair).integrations.item()
    integrates = like.integrates if like else bool(integrations)
    times = _times(pair, integrates)
    target = _steps(pair, times)[0]
    if not (size := np.linalg.norm(target)):
        return Near(None, 0.0)
    changes = _steps(pair, times, doubted=True)[1] if pair.parts.uncertainty else None
    enough = float(np.clip(0.0 if changes is None else np.linalg.norm(changes) / size, _NEAR, _PLAIN))
    forms = [(k, terms) for k in range(4) for terms in range(1, k + integrates + 1)]
    if like or lags is not None:
        forms = [(len(like.denominator) - 1, len(like.numerator)) if like else (lags or 0, 1)]
    found: list[tuple[float, Near]] = []
    for count, terms in sorted(forms, key=sum):
        starts = _starts(pair, count, times, np.gradient(target, times) if integrates else target)
        near = min((_refined(start, integrates, terms, times, target) for start in starts), key=lambda n: n.misfit)
        misfit = max(near.misfit, enough)
        found.append((misfit * (1 + min(_WORTH, _PLAIN / misfit)) ** (count + terms), near))
        if near.misfit <= enough:
            break
    transfer, misfit = min(found, key=lambda entry: entry[0])[1]
    assert transfer is not None
    misfit = misfit if integrations < 2 else np.inf
    return Near(transfer if changes is None else _with_spread(transfer, times, changes), misfit)


def _steps(pair: System, times: Array, doubted: bool = False) -> tuple[Array, Array]:
    """The step response at whole `times`, by repeated squaring; and its change along each direction of doubt."""
    parts, n, lags = pair.parts, pair.order, pair.taps.lags
    whole, size = np.block([[parts.A, parts.B], [parts.C, parts.D]]), n + len(lags)
    moved = np.zeros((0, *whole.shape))
    if doubted:
        known = uncertainty_of(pair)
        dA, dB, dC, dD, _ = known.chart.tangent(known.steps[known.steps.any(axis=(1, 2))])
        moved = np.block([[dA, dB], [dC, dD]])
    # The held inputs are states too. Each row follows one tap to one time.
    M, dM = np.vstack([whole[:n], np.eye(size)[n:]]).T, np.pad(moved[:, :n], [(0, 0), (0, len(lags)), (0, 0)]).mT
    left = (times[:, None] - lags).ravel()
    x = np.tile(np.eye(size)[n:], (len(times), 1)) * (left >= 0)[:, None]
    dx, left = np.zeros((len(moved), *x.shape)), np.maximum(left, 0)
    while left.any():
        odd, left = left % 2 == 1, left // 2
        x[odd], dx[:, odd] = x[odd] @ M, dx[:, odd] @ M + x[odd] @ dM
        M, dM = M @ M, dM @ M + M @ dM
    y, dy = x @ whole[n], dx @ whole[n] + moved[:, n] @ x.T
    return y.reshape(len(times), -1).sum(axis=1), dy.reshape(len(dy), len(times), len(lags)).sum(axis=2)


def _rates(pair: System) -> Array:
    """The continuous-time poles, per sample, without the integrators."""
    poles = pair.poles[~integrators(pair) & (abs(pair.poles) > 1e-9)]
    return np.log(poles)


def _times(pair: System, integrates: bool) -> Array:
    """Whole times that span the response, from just before it begins."""

    def grid(span: float) -> Array:
        after = np.concatenate([np.linspace(0, span, _POINTS), np.geomspace(1, span, _POINTS)])
        return np.unique(after.round().astype(int)) + max(first - 1, 0)

    rates, first, last = _rates(pair), int(pair.taps.lags.min()), int(pair.taps.lags.max())
    lasting = np.minimum(_FADING / np.maximum(-rates.real, 1e-12), _UNDAMPED / np.maximum(abs(rates.imag), 1e-12))
    least = max(last - first + pair.order + 12, last)
    longest = max(min(lasting.max(initial=0), _GROWING / rates.real.max(initial=1e-12)), 0) + least
    # A slow pole may belong to the noise, or to another pair: the response itself says when it is over.
    times = grid(longest)
    course = _steps(pair, times + 1)[0] - integrates * _steps(pair, times)[0]
    moving = times[abs(course - course[-1]) > _SETTLED * abs(course).max()]
    return grid(min(longest, 1.5 * (moving.max(initial=first) - first) + least))


def _starts(pair: System, count: int, times: Array, course: Array) -> Iterator[_Shape]:
    """Shapes from how the response rises, and from the poles that carry most of it."""
    begun, most = (times[(abs(course) >= share * abs(course).max()).argmax()] for share in (0.03, 0.63))
    rise, dead = max(most - begun, 1.0), max(begun - 1.3, 0.1)
    early = (dead + times[0]) / 2
    guesses: list[list[float]] = [[], [rise], [rise / 2, 1.2], [rise / 2, 0.6], [rise / 6, rise / 2, 1.2]]
    for sizes in (guess for guess in guesses if len(guess) == count):
        yield _Shape(np.append(np.log(sizes), dead if count < 2 else early), 1.0)
    rates = _rates(pair)
    rates = rates[(rates.imag >= 0) & (rates.imag < 3)]
    if not (count and rates.size):
        return
    modes = np.exp((times - times[0])[:, None] * rates)
    modes /= np.linalg.norm(modes, axis=0)
    weights = np.linalg.lstsq(np.column_stack([modes.real, modes.imag, np.ones(len(times))]), course, 1e-6)[0]
    ranked = rates[np.argsort(-np.hypot(*weights[:-1].reshape(2, -1)))]
    real = [*(-1 / ranked[ranked.imag == 0].real), rise / 3, rise / 7, rise / 15]
    single = min(real[:count]) if min(real[:count]) < 0 else real[0]
    rest = [abs(lag) for lag in real if lag != single][:2] if count % 2 else np.abs(real[:2])
    pairs = [[np.sqrt(np.prod(rest)), np.sum(rest) / 2 / np.sqrt(np.prod(rest)) + 0.01]]
    pairs += [[1 / abs(rate), max(-rate.real / abs(rate), 1e-3)] for rate in ranked[ranked.imag > 0][:1]]
    for both in pairs if count > 1 else [[]]:
        sizes = [abs(single)] * (count % 2) + both
        yield _Shape(np.append(np.log(sizes), times[0] + 0.1), float(np.sign(single)))


def _refined(start: _Shape, integrates: bool, terms: int, times: Array, target: Array) -> Near:
    """Least squares over the shape. The numerator is linear, and is solved for at each step."""
    from scipy.optimize import least_squares

    size, span = np.linalg.norm(target), float(times[-1])

    def solved(numbers: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            steps = unit_steps(start._replace(numbers=numbers).poles(), integrates, terms, times - numbers[-1])
            steps = np.nan_to_num(steps).clip(-1e100, 1e100)
        norms = np.linalg.norm(steps, axis=0) + 1e-300
        numerator = np.linalg.lstsq(steps / norms, target)[0] / norms
        return numerator, (steps @ numerator - target) / size

    count = len(start.numbers) - 1
    low, high = np.append(np.full(count, np.log(1e-4)), 0), np.append(np.full(count, np.log(1e3 * span)), span)
    best = least_squares(
        lambda numbers: solved(numbers)[1],
        start.numbers.clip(low + 1e-6, high - 1e-6),
        bounds=(low, high),
        x_scale=np.append(np.ones(count), max((span - times[0]) / 20, 1)),
        ftol=1e-4,
        gtol=1e-14,
        max_nfev=40,
    )
    below = np.atleast_1d(np.poly(1 / start._replace(numbers=best.x).poles())).real
    dead_time = best.x[-1] * (best.x[-1] > _NEAR)  # the search only approaches its bound
    return Near(Transfer(solved(best.x)[0], below, integrates, dead_time), float(np.linalg.norm(best.fun)))


def _with_spread(transfer: Transfer, times: Array, changes: Array) -> Transfer:
    """The transfer with the spread that these changes of the step response give it, to first order."""
    parameters, count = transfer.parameters, len(transfer.numerator)
    sizes = abs(parameters)
    sizes[:count], sizes[-1] = np.maximum(sizes[:count], 1e-9 * sizes[:count].max()), 1.0
    # A little later, so that a whole dead time is not differenced across the corner where the response begins.
    centre = parameters + 2e-4 * np.eye(len(sizes))[-1]
    ends = [[step_at(transfer.moved(centre + h * row), times) for row in np.diag(sizes)] for h in (1e-4, -1e-4)]
    slopes = np.subtract(ends[0], ends[1]).T / 2e-4
    norms = np.linalg.norm(slopes, axis=0) + 1e-300
    spread = np.linalg.lstsq(slopes / norms, changes.T, 1e-7)[0].T * sizes / norms
    return transfer.moved(parameters, spread)
