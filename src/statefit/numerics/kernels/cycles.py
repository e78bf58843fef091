"""The Kalman filter of one output that is a sum of tones and a small state-space model.

Each tone's state is its amplitude in a frame that turns with it. It then stands still but for its own noise, so a
reading costs the square of the number of states, not the cube, and a gap costs the logarithm of its length.
"""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel


@kernel
def innovations(
    y: Array,
    times: Array,
    powers: Array,
    noises: Array,
    seen: Array,
    sensor: float,
    angles: Array,
    wander: Array,
    prior: Array,
    out: Array,
) -> None:
    """Row t of `out` becomes the one-step error of y[t], and its variance. A fall in `times` is a new experiment.

    powers[b], noises[b]: the small model's transition and noise over 2^b samples. seen: its output row.
    angles, wander: each tone's radians per sample, and the variance that its amplitudes gain per sample.
    prior: the covariance of the first state, which is the small model's and then the tones'.
    """
    s, n = len(seen), len(prior)
    P, x, z, gain, moved = prior.copy(), np.zeros(n), np.zeros(n), np.zeros(n), np.zeros((s, n + 1))
    z[:s], cosines, sines = seen, np.cos(angles), np.sin(angles)
    for t in range(len(y)):
        gap = times[t] - times[t - 1] if t else 0
        if gap <= 0:
            P[:], x[:] = prior, 0.0
        for k in range(len(angles)):
            i = s + 2 * k
            if gap == 1:
                z[i], z[i + 1] = z[i] * cosines[k] - z[i + 1] * sines[k], z[i] * sines[k] + z[i + 1] * cosines[k]
            else:
                z[i], z[i + 1] = np.cos(angles[k] * times[t]), np.sin(angles[k] * times[t])
            P[i, i] += max(gap, 0) * wander[k]
            P[i + 1, i + 1] += max(gap, 0) * wander[k]
        bit = 0
        while gap > 0:
            if gap & 1:  # the time update of the small model's states, through `moved`: A times their rows of [P x]
                for i in range(s):
                    for j in range(n + 1):
                        moved[i, j] = 0.0
                    for k in range(s):
                        weight = powers[bit, i, k]
                        if weight != 0:
                            moved[i, n] += weight * x[k]
                            for j in range(n):
                                moved[i, j] += weight * P[k, j]
                for i in range(s):
                    x[i] = moved[i, n]
                    for j in range(s, n):
                        P[i, j] = P[j, i] = moved[i, j]
                    for j in range(i + 1):
                        total = noises[bit, i, j]
                        for k in range(s):
                            total += moved[i, k] * powers[bit, j, k]
                        P[i, j] = P[j, i] = total
            gap, bit = gap >> 1, bit + 1
        error, variance = y[t], sensor
        for j in range(n):
            gain[j] = 0.0
        for i in range(n):
            weight = z[i]
            if weight != 0:
                error -= weight * x[i]
                for j in range(n):
                    gain[j] += weight * P[i, j]
        for i in range(n):
            variance += z[i] * gain[i]
        out[t, 0], out[t, 1], root = error, variance, 1 / np.sqrt(variance)
        for i in range(n):
            gain[i] *= root
        for i in range(n):
            weight = gain[i]
            x[i] += weight * error * root
            for j in range(n):
                P[i, j] -= weight * gain[j]
