"""Fits to frequency responses: error over an oracle's, coverage, and time beside scikit-rf's vector fitting.

    python -m benchmarks.responses [FAMILY ...]

The oracle is weighted least squares on the true form, started at the truth and told the noise. Measured sets are
scored too if STATEFIT_DATA names a folder with responses/*.npz, each with `frequency` and `response`.
"""

import os
import resource
import sys
import time
import warnings
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import least_squares

import statefit as sf

SEEDS = range(100, 116)


class Family(NamedTuple):
    """form(values, j hertz) is the response. The noise is `relative` to it, with a `floor` relative to its rms."""

    form: Any
    values: Any
    hertz: Any
    relative: float
    floor: float = 0.0


def pair(s, hertz, damping):
    return (s / hertz) ** 2 + 2 * damping * s / hertz + 1


def late(s, seconds):
    return np.exp(-2 * np.pi * s * seconds)


def structure(rng, hertz, outputs, inputs, power=0):
    """Real modes, seen as displacement (0), velocity (1) or acceleration (2)."""

    def form(x, s):
        natural, damping, *shapes = x.reshape(2 + outputs + inputs, -1)
        peaks = (s[:, None] / natural) ** power / pair(s[:, None], natural, damping)
        return np.einsum("fk,ok,ik->foi", peaks, shapes[:outputs], shapes[outputs:])

    return form, np.r_[hertz, rng.uniform(0.005, 0.02, len(hertz)), rng.normal(size=(outputs + inputs) * len(hertz))]


def servo(x, s):
    return x[0] / s**2 * pair(s, *x[1:3]) / pair(s, *x[3:5]) / pair(s, *x[5:7]) * late(s, x[7])


def column(x, s):
    """Two inputs with a dead time each, and a lag for every pair."""
    s = s[:, None, None]
    return x[:4].reshape(2, 2) / (1 + s / x[4:8].reshape(2, 2)) * late(s, x[8:])


def families(rng):
    def near(*values):
        return np.array(values) * np.exp(0.1 * rng.normal(size=len(values)))

    log, even = np.geomspace, np.arange(1, 500.1, 0.5)
    return {
        "servo": Family(servo, near(1e3, 90, 0.02, 140, 0.03, 900, 0.02, 5e-4), log(0.3, 3e3, 799), 0.02),
        "heater": Family(
            lambda x, s: x[0] / (1 + s / x[1]) / (1 + s / x[2]) * late(s, x[3]),
            near(2, 0.01, 0.08, 4),
            log(1e-3, 1, 119),
            0.02,
            1e-3,
        ),
        "level": Family(lambda x, s: x[0] / s * late(s, x[1]), near(1, 0.3), log(0.01, 3, 79), 0.03),
        "four lags": Family(
            lambda x, s: x[0] / np.prod(1 + s[:, None] / x[1:], axis=1), near(1, 1, 2, 4, 8), log(0.1, 100, 199), 0.01
        ),
        "inverse": Family(
            lambda x, s: x[0] * (1 - s / x[1]) / pair(s, *x[2:]), near(5, 3e3, 400, 0.15), log(10, 5e4, 201), 0.02
        ),
        "cable": Family(
            lambda x, s: x[0] * s / x[1] / pair(s, *x[1:3]) * late(s, x[3]),
            near(0.2, 1e9, 0.1, 2e-8),
            np.linspace(2e8, 2e9, 801),
            0,
            0.02,
        ),
        "few lines": Family(
            lambda x, s: x[0] / pair(s, *x[1:3]) / (1 + s / x[3]), near(2, 10, 0.2, 2), log(0.3, 60, 23), 0.03
        ),
        "impedance": Family(
            lambda x, s: x[0] + (x[1:6] / (1 + s[:, None] / x[6:])).sum(axis=1),
            near(1, 100, 20, 8, 3, 2, 0.03, 0.5, 8, 150, 3e3),
            log(0.01, 1e4, 121),
            0.005,
        ),
        "unstable": Family(
            lambda x, s: x[0] / ((s / x[1]) ** 2 - 1) / (1 + s / x[2]) * late(s, x[3]),
            near(3, 8, 60, 1e-3),
            log(0.5, 300, 299),
            0.02,
            1e-5,
        ),
        "column": Family(column, near(13, -19, 7, -19, 0.01, 0.005, 0.03, 0.07, 1, 3), log(1e-3, 0.5, 159), 0.01),
        "12 modes": Family(*structure(rng, np.linspace(40, 470, 12) + rng.uniform(-10, 10, 12), 6, 2), even, 0, 0.03),
        "close modes": Family(*structure(rng, np.outer(near(100, 220, 360), [1, 1.006]).ravel(), 3, 2), even, 0, 0.03),
        "outside": Family(*structure(rng, np.r_[near(0.5, 80, 170, 270, 380), 560, 800], 2, 1), even, 0.02, 0.003),
        "hammer": Family(*structure(rng, near(50, 130, 240, 390), 1, 8, power=2), even, 0.02, 0.01),
        "noisy": Family(*structure(rng, near(70, 160, 270, 390), 2, 1, power=1), even, 0, 0.3),
        "hum": Family(*structure(rng, near(70, 160, 270, 390), 1, 1), even, 0, 0.03),
    }


def rms(values, axis=None):
    return np.sqrt(np.mean(abs(values) ** 2, axis))


def timed(job, *arguments):
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        return job(*arguments), time.process_time() - start


def fit(hertz, values):
    return sf.fit_response(sf.FrequencyResponse(hertz, values))


def vector_fit(hertz, values):
    """scikit-rf's automatic fit, as a function of hertz. It wants square matrices near 1."""
    import skrf

    ports, size = int(np.ceil(np.sqrt(count := values[0].size))), abs(values).max()
    square = np.pad(values.reshape(len(hertz), -1) / size, [(0, 0), (0, ports**2 - count)]).reshape(-1, ports, ports)
    peer = skrf.vectorFitting.VectorFitting(skrf.Network(f=hertz, s=square, f_unit="Hz"))
    peer.auto_fit()
    places = [divmod(k, ports) for k in range(count)]
    return lambda at: (
        size * np.transpose([peer.get_model_response(*k, at) for k in places]).reshape(-1, *values.shape[1:])
    )


def simulated(name, seed):
    """Fitted on every other line and judged on all: the error over the oracle's, the share covered, and the seconds."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    form, values, hertz, relative, floor = families(rng)[name]

    def curve(scales):
        found = form(scales * values, 1j * hertz)
        return found.reshape(found.shape + (1,) * (3 - found.ndim))

    truth = curve(1)
    sigma = np.hypot(relative * abs(truth), floor * rms(truth, 0))
    spoilt = sigma * (1 + 50 * ((hertz % 50 == 0) & (name == "hum"))[:, None, None])
    noisy = truth + spoilt * (rng.normal(size=(*truth.shape, 2)) @ [1, 1j]) / np.sqrt(2)
    best = least_squares(
        lambda x: ((curve(x) - noisy) / spoilt)[::2].ravel().view(float), np.ones(len(values)), ftol=1e-6
    )
    plant, seconds = timed(fit, hertz[::2], noisy[::2])
    miss = plant.frequency_response(hertz) - truth
    covered = np.mean(abs(miss) < 2 * plant.frequency_response_std(hertz))
    return rms(miss / sigma) / rms((curve(best.x) - truth) / sigma), covered, seconds


def held_out(response, hertz, values):
    """The misfit on the odd lines over their size, as a geometric mean over the channels and 8 bands."""
    miss, held = response(hertz[1:-1:2]) - values[1:-1:2], values[1:-1:2]
    return np.exp(np.log([rms(miss[k], 0) / rms(held[k], 0) for k in np.array_split(np.arange(len(held)), 8)]).mean())


def measured(folder):
    print(f"\n{'measured':14}{'order':>6}{'misfit':>9}{'auto_fit':>9}{'seconds':>9}{'auto_fit':>9}")
    for file in sorted(folder.glob("*.npz")):
        hertz, values = (np.load(file)[name] for name in ("frequency", "response"))
        (plant, ours), (peer, theirs) = (timed(job, hertz[::2], values[::2]) for job in (fit, vector_fit))
        errors = "".join(f"{held_out(each, hertz, values):9.2%}" for each in (plant.frequency_response, peer))
        print(f"{file.stem:14}{plant.order:6}{errors}{ours:9.2f}{theirs:9.2f}", flush=True)


def large():
    rng, hertz = np.random.default_rng(0), np.linspace(0.5, 1000, 2000)
    form, values = structure(rng, np.linspace(40, 950, 20) + rng.uniform(-15, 15, 20), 30, 3)
    truth = form(values, 1j * hertz)
    plant, seconds = timed(fit, hertz, truth + 0.02 * rms(truth, 0) * (rng.normal(size=(*truth.shape, 2)) @ [1, 1j]))
    modes, more = timed(plant.modes)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    print(f"\n2,000 lines of 30 x 3, 20 modes: {len(modes)} modes, order {plant.order}", end=", ")
    print(f"{seconds:.1f} s, {more:.1f} s more for error bars, {peak:.0f} MB")


def main(names):
    print(f"{'family':14}{'/ oracle':>9}{'worst':>7}{'covered':>9}{'seconds':>9}")
    for name in names or families(np.random.default_rng(0)):
        ratio, covered, seconds = np.transpose([simulated(name, seed) for seed in SEEDS])
        print(
            f"{name:14}{np.median(ratio):9.2f}{ratio.max():7.2f}{covered.mean():9.0%}{np.median(seconds):9.2f}",
            flush=True,
        )
    if not names:
        large()
        if "STATEFIT_DATA" in os.environ:
            measured(Path(os.environ["STATEFIT_DATA"]) / "responses")


if __name__ == "__main__":
    main(sys.argv[1:])
