"""Process models and disturbances made by hand, and their exact responses by another route."""

import numpy as np
import scipy.linalg as sla
from numpy.polynomial import polynomial
from scipy.optimize import lsq_linear

from statefit.model.disturbance import Disturbance
from statefit.model.model import process_model
from statefit.model.process.transfer import Transfer


def lagged(gain, lags, dead=0.0, zeros=(), integrates=False, spread=None):
    """gain (1 + zero s)... exp(-dead s) / (1 + lag s)..."""
    top, below = np.array([float(gain)]), np.ones(1)
    for zero in zeros:
        top = polynomial.polymul(top, [1, zero])
    for lag in lags:
        below = polynomial.polymul(below, [1, lag])
    return Transfer(top, below, integrates, dead, spread)


def doubted(transfer, rng, share=0.01, directions=5):
    parameters = transfer.parameters
    return transfer.moved(parameters, share * parameters * rng.standard_normal((directions, len(parameters))))


def exact_step(transfer, times):
    """From SciPy's companion form of G(s) / s."""
    from scipy.signal import tf2ss

    below = np.r_[transfer.denominator[::-1], np.zeros(1 + transfer.integrates)]
    A, B, C, _ = tf2ss(transfer.numerator[::-1], below)
    return np.array([(C @ sla.expm(A * max(t - transfer.dead_time, 0)) @ B).item() for t in times])


def wander_and_tone(outputs=1, period=23.0):
    """On the first output: a level that wanders, a steady tone, and coloured noise."""
    turn = 2 * np.pi / period
    A = sla.block_diag(1, [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]], 0.6)
    first = np.eye(outputs, 1)
    return Disturbance(A, first * [1, 1, 0, 1], (first * [0.1, 0, 0, 0.3]).T)


def column(rng=None, **keywords):
    """Two by two, with a dead time for each pair, an inverse response, and one pair with no effect."""
    table = [
        [lagged(12.8, [33], 4), None],
        [lagged(6.6, [22, 7], 14.3, zeros=[-5]), lagged(-19.4, [29], 6.5)],
    ]
    if rng:
        table = [[each and doubted(each, rng) for each in row] for row in table]
    return process_model(table, **{"dt": 2.0, "u0": [40, 10], "y0": [5, -3]} | keywords)


def first_order(gains, lags, dead_times, **keywords):
    table = [
        [lagged(gain, [lag], dead) for gain, lag, dead in zip(*row, strict=True)]
        for row in zip(gains, lags, dead_times, strict=True)
    ]
    return process_model(table, **keywords)


def fractionator(errors=1.0, **keywords):
    """Prett and Morari's heavy oil fractionator, in minutes. `errors` multiply its gains."""
    gains = np.multiply([[4.05, 1.77, 5.88], [5.39, 5.72, 6.9], [4.38, 4.42, 7.2]], errors)
    lags, dead_times = [[50, 60, 50], [50, 60, 40], [33, 44, 19]], [[27, 28, 27], [18, 14, 15], [20, 22, 0]]
    return first_order(gains, lags, dead_times, **{"dt": 4.0, "innovation_covariance": 4e-4} | keywords)


def random_lags(rng, outputs, inputs, **keywords):
    shape = outputs, inputs
    table = rng.normal(size=shape), rng.uniform(2, 8, shape), rng.uniform(0, 6, shape)
    return first_order(*table, **{"innovation_covariance": 4e-4} | keywords)


def nearest_outputs(gain, setpoint, limits):
    """The steady outputs nearest to the setpoint, by SciPy's bounded least squares."""
    return gain @ lsq_linear(gain, setpoint, limits, "bvls", 1e-14).x


ROOM = first_order(
    [[1, 0.01]], [[30, 20]], [[5, 8]], inputs=["outside", "power"], u0=[10, 1000], y0=20, innovation_covariance=0.0025
)
