"""The PID controller that ran during a log, from its output and the reading that it answered.

While the setpoint rests, u = -kc (y + integral of y / ti + td dy/dt) plus a straight line in time, which holds the
setpoint. So short windows, each less its own line, share one regression. In this form rounding does no harm. Windows
with a setpoint step, a limit or a spell in manual fit badly, and are weighted down by their own errors.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from statefit.basics.arrays import Array

_LENGTHS = (2048, 512, 128, 32)  # of the windows, in scans. The longest in which the law holds is used.
_FEWEST, _MOST_ROWS = 6, 16_384  # windows, and rows in them all
_FILTERS = (0.0, 0.3, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98)  # poles of the derivative's filter that are tried
_UNEXPLAINED = 0.03  # the share of a window's variance that a law which holds may leave
_HIDDEN = 0.2  # or this share, as far as the rounding of the readings accounts for it
_AGREEING = 0.4  # the share of the windows in which it must hold
_LEVELS = 8  # a signal with fewer is a switch, and not rounded
_SURE = 4.0  # standard errors
_OWN = 0.2  # the share of an input's variance that a setpoint must give, where the law has no integral action
_LONGEST_DELAY = 100  # rows


@dataclass(frozen=True)
class PidLaw:
    """kc, ti, td: the standard form, with times in rows. scan: the rows from one move of the controller to the next.

    delay: the rows by which the logged input follows the reading that it answers.
    share: of the windows in which the input moves, those in which the law holds.
    pole: of the derivative's filter, for each row.
    """

    kc: float
    ti: float
    td: float
    scan: int
    delay: int
    share: float
    pole: float = 0.0

    def external(self, u: Array, y: Array) -> Array:
        """What of the input is not the answer to y: a straight line, but where the setpoint or a hand moves it."""
        centred = y - y.mean()
        return u + self.kc * (centred + centred.cumsum() / self.ti)


def find_law(u: Array, y: Array, breaks: Array) -> PidLaw | None:
    """The PID law by which `u` answers `y`, if there is one. Neither has gaps."""
    moves = np.flatnonzero(np.diff(u)) + 1
    if len(moves) < _FEWEST * _LENGTHS[-1] / 2:
        return None
    scan = _scan(moves)
    for length in _LENGTHS:
        if len(rows := _windows(u, moves, breaks, scan, length)) < _FEWEST:
            continue
        for delay in dict.fromkeys([0, _delay(u, y, rows)]):
            if found := _regressed(u[rows], y[np.maximum(rows - delay, 0)]):
                law = PidLaw(
                    found.kc, found.ti * scan, found.td * scan, scan, delay, found.share, found.pole ** (1 / scan)
                )
                return law if law.ti < np.inf or _has_setpoint(law, u, y) else None
    return None


def _has_setpoint(law: PidLaw, u: Array, y: Array) -> bool:
    """A plant that answers at once ties u to y as a P or PD controller does. Only a setpoint tells them apart."""
    slope = _filtered(np.diff(y, prepend=y[0]), law.pole)
    return bool((law.external(u, y) + law.kc * law.td * slope).var() > _OWN * u.var())


def _filtered(signals: Array, pole: float) -> Array:
    """Each row through a lag of unit gain, from rest."""
    count = signals.shape[-1]
    size = 1 << (2 * count - 1).bit_length()
    lag = np.fft.rfft((1 - pole) * pole ** np.arange(count), size)
    return np.fft.irfft(np.fft.rfft(signals, size) * lag)[..., :count]


def _scan(moves: Array) -> int:
    """The usual number of rows between an input's moves, if nearly all keep to that beat; else 1."""
    gaps = np.diff(moves[:20_000])
    usual = int(np.bincount(np.minimum(gaps, 1000)).argmax())
    return usual if (gaps % usual == 0).mean() > 0.9 else 1


def _windows(u: Array, moves: Array, breaks: Array, scan: int, length: int) -> Array:
    """(window, scan): the rows of windows from all over the log, within which the input keeps moving."""
    span = length * scan
    starts = moves[np.flatnonzero(np.diff(moves // span, prepend=-1))]
    starts = starts[starts + span <= len(u)]
    ends = starts + span - 1
    lively = np.searchsorted(moves, ends) - np.searchsorted(moves, starts) > length / 10
    starts = starts[lively & (np.searchsorted(breaks, starts, "right") == np.searchsorted(breaks, ends, "right"))]
    return starts[:: 1 + len(starts) * length // _MOST_ROWS, None] + scan * np.arange(length)


def _delay(u: Array, y: Array, rows: Array) -> int:
    """The lag at which the input echoes the reading's noise. Signs are used, so that a few steps do not decide it."""
    near = np.unique(rows[:, 0, None] + np.arange(rows.shape[1]))[:2000]
    if not len(near := near[near >= _LONGEST_DELAY + 2]):
        return 0
    before = near - np.arange(_LONGEST_DELAY)[:, None]
    kinks = np.sign(y[before] - 2 * y[before - 1] + y[before - 2])
    echo = abs(kinks @ np.sign(u[near] - 2 * u[near - 1] + u[near - 2]))
    return int(echo.argmax()) if echo.max() > 2 * _SURE * np.sqrt(len(near)) else 0


def _level(windows: Array) -> Array:
    """Each window less its own straight line."""
    time = np.arange(windows.shape[-1]) - (windows.shape[-1] - 1) / 2
    return windows - windows.mean(axis=-1, keepdims=True) - (windows @ time / (time @ time))[..., None] * time


def _weighted(regressors: Array, target: Array) -> tuple[Array, Array, Array]:
    """The likeliest coefficients where each window has a variance of its own; their covariance; and the errors."""
    grams = np.einsum("iwt,jwt->wij", regressors, regressors)
    products, sizes = np.einsum("iwt,wt->wi", regressors, target), np.square(target).sum(axis=1) + 1e-300
    left = sizes
    for _ in range(8):
        weights = 1 / np.maximum(left, np.sort(left)[len(left) // 5])
        gram = grams.T @ weights
        scale = np.sqrt(gram.diagonal()) + 1e-150
        inverse = np.linalg.inv(gram / scale / scale[:, None] + 1e-14 * np.eye(len(gram))) / scale / scale[:, None]
        law = inverse @ (weights @ products)
        left = np.maximum(sizes - 2 * products @ law + grams @ law @ law, 1e-13 * sizes)
    return law, inverse / target.shape[1], target - np.tensordot(law, regressors, 1)


def _regressed(u: Array, y: Array) -> PidLaw | None:
    """The law that holds in most of these windows, with its times in scans."""
    rounding_u, rounding_y, y = _rounding(u), _rounding(y), y - y[:, :1]
    target, plain = _level(u), _level(np.array([y, y.cumsum(axis=1) - y / 2]))  # the trapezoid rule
    sizes = np.square(target).mean(axis=1) + 1e-300
    changes = np.diff(y, axis=1, prepend=0)

    def fitted(pole: float | None, free: bool = False) -> tuple[float, Array, Array, Array]:
        """free: whether the pole may move a little too, so that no other term has to make up for it."""
        regressors, own = plain, target
        if pole is not None:
            poles = np.array([pole, pole + (1 - pole) / 20] if free else [pole])
            slopes = np.array([_filtered(changes, one) for one in poles])
            slopes[1:] -= slopes[0]
            regressors = np.concatenate([plain, _level(slopes)])
            # The filter's state at the start of each window is not known.
            starts = np.linalg.qr(_level(poles[:, None] ** np.arange(y.shape[1])).T)[0]
            regressors, own = (part - part @ starts @ starts.T for part in (regressors, target))
        law, covariance, errors = _weighted(regressors, own)
        return float(np.quantile(np.square(errors).mean(axis=1) / sizes, _AGREEING)), law, covariance, errors

    best, pole = fitted(None), 0.0
    if best[0] > 1e-10 and fitted(0.5)[0] < 10 * _UNEXPLAINED:
        rough = int(np.argmin([fitted(one)[0] for one in _FILTERS]))
        between = np.interp(rough + np.linspace(-0.8, 0.8, 9), range(len(_FILTERS)), _FILTERS)
        pole = min(np.unique(between).tolist(), key=lambda one: fitted(one)[0])
        if fitted(pole)[0] < 0.8 * best[0]:
            best = fitted(pole, free=True)
    _, law, covariance, errors = best
    left, rounding = np.square(errors).mean(axis=1), rounding_u + law[0] ** 2 * rounding_y
    holds = left < np.minimum(_UNEXPLAINED * sizes + rounding, _HIDDEN * sizes)
    if holds.mean() < _AGREEING or not law[0]:
        return None
    if np.median(left[holds]) > 2 * rounding and not _is_causal(u[holds], errors[holds]):
        return None
    # Errors that last make the coefficients less sure than their number says.
    lasting = np.square(errors[holds]).sum() / (np.square(np.diff(errors[holds])).sum() + 1e-300)
    integral = law[1] / law[0]
    margin = _SURE * np.sqrt(covariance[1, 1] * max(4 * lasting, 1)) / abs(law[0]) + 1e-6
    # A gain alone is too easily mimicked by a plant, unless it holds with no allowance for rounding.
    if not -margin < integral < 1 or (integral <= margin and best[0] > _UNEXPLAINED):
        return None
    td = law[2] / law[0] if len(law) > 2 else 0.0  # a filter on the reading makes it negative
    ti = float(1 / integral) if integral > margin else np.inf
    return PidLaw(-float(law[0]), ti, max(float(td), 0.0), 1, 0, float(holds.mean()), pole)


def _rounding(windows: Array) -> float:
    """The variance that rounding adds to a signal, if it is coarse enough to repeat itself."""
    if not 0.1 < ((steps := abs(np.diff(windows))) == 0).mean() < 1:
        return 0.0
    step = float(steps[steps > 0].min())
    return step**2 / 12 if np.ptp(windows) > _LEVELS * step else 0.0


def _is_causal(u: Array, errors: Array) -> bool:
    """Whether the law explains what is new in the input, and not just a smooth course that the output follows too."""

    def news(windows: Array) -> float:
        lagged = np.lib.stride_tricks.sliding_window_view(np.diff(windows), 5, axis=1).reshape(-1, 5)
        return float(np.median(abs(lagged[:, 4] - lagged[:, :4] @ np.linalg.lstsq(lagged[:, :4], lagged[:, 4])[0])))

    return news(errors) < 0.7 * news(u)
