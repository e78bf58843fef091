"""Example systems from the literature, and a simulator that makes records of any Model.

"The paper" is Bakshi, Liu, Moitra and Yau (2023); "Hardt, Ma and Recht" is their article of 2018.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg as sla

from statefit.basics.arrays import Array
from statefit.basics.errors import whole_number
from statefit.data.data import Data
from statefit.model.model import Model
from statefit.model.system import System
from statefit.numerics import response
from statefit.numerics.kalman import root_of
from statefit.numerics.realisation import canonical

Seed = int | np.random.Generator


def simulate(
    model: Model,
    u: Any,
    *,
    process: Any = None,
    sensor: Any = None,
    tails: float | None = None,
    envelope: Any = None,
    x0: Any = None,
    seed: Seed = 0,
) -> Data:
    """A noisy record of `model`. The same seed gives the same record.

    u: the inputs as (time, inputs), or a number of samples of white unit-variance input around `model.u0`.
    process, sensor: standard deviations of w and z, one for all or one for each state or output. If neither
        is given the model's own noise is used; if only one is, the other is 0.
    tails: Student-t degrees of freedom of the noise, above 2. The variance stays the same. None is Gaussian.
    envelope: a factor on the noise at each sample, (time,), for noise that varies over time.

    A complex model gets circular complex inputs and noise.
    """
    if tails is not None and not 2 < tails < np.inf:
        raise ValueError(f"tails must be above 2, or the noise has no variance; not {tails!r}.")
    rng, parts = np.random.default_rng(seed), model._joined
    circular = model.is_complex

    def white(shape: tuple[int, int], tails: float | None) -> Array:
        def draw() -> Array:
            if tails is None:
                return rng.standard_normal(shape)
            return rng.standard_t(tails, shape) * np.sqrt(1 - 2 / tails)

        return (draw() + 1j * draw()) / np.sqrt(2) if circular else draw()

    if np.ndim(u) == 0:
        u = model.u0 + white((whole_number("The number of samples", u), len(model.inputs)), None)
    y = model.simulate(u, x0)
    to_state, to_output = noise_gains(model, process, sensor)
    noise = white((len(y), to_state.shape[1]), tails)
    if envelope is not None:
        if np.shape(envelope) != (len(y),) or not np.isfinite(envelope).all():
            raise ValueError(f"envelope must hold one finite factor for each of the {len(y)} samples.")
        noise *= np.asarray(envelope)[:, None]
    y = y + response.simulate(parts.A, to_state, parts.C, to_output, noise, np.zeros(len(parts.A)))
    if not np.isfinite(y).all():
        raise ValueError(
            f"The outputs overflow at sample {np.argwhere(~np.isfinite(y))[0, 0]}, as the model is unstable. "
            "Simulate fewer samples."
        )
    return Data(y, u, dt=model.dt, outputs=model.outputs, inputs=model.inputs, units=model.units)


def noise_gains(model: System, process: Any = None, sensor: Any = None) -> tuple[Array, Array]:
    """The matrices that turn one white vector into w and z, for the states of the plant and its disturbance."""
    parts, n = model._joined, len(model._joined.A)
    if process is not None or sensor is not None:
        own = np.pad(_spread("process", process, model.order), [(0, n - model.order), (0, 0)])
        roots = own, _spread("sensor", sensor, len(model.outputs))
    elif parts.process_covariance is not None and parts.sensor_covariance is not None:
        roots = root_of(parts.process_covariance).conj().T, root_of(parts.sensor_covariance).conj().T
    else:
        root = root_of(model.innovation_covariance).conj().T
        return model.innovations[0] @ root, root
    both = sla.block_diag(*roots)
    return both[:n], both[n:]


def _spread(name: str, value: Any, size: int) -> Array:
    spread = np.asarray(0.0 if value is None else value, float)
    if spread.shape not in ((), (size,)) or not (np.isfinite(spread) & (spread >= 0)).all():
        raise ValueError(f"{name} must be a standard deviation, or {size} of them, not {value!r}.")
    return np.diag(spread * np.ones(size))


def radar(dt: float = 1.0, *, process: float = 0.1, sensor: float = 1.0) -> Model:
    """The paper's opening example: position, velocity and acceleration, of which a radar sees the first.

    The input is the jerk. All three poles are at 1, so the output grows as time^2.5.
    """
    return Model(
        [[1, dt, dt**2 / 2], [0, 1, dt], [0, 0, 1]],
        [dt**3 / 6, dt**2 / 2, dt],
        [1, 0, 0],
        dt=dt,
        process_covariance=process**2,
        sensor_covariance=sensor**2,
        outputs="position",
        inputs="jerk",
    )


def sinusoids(frequencies: Any, amplitudes: Any = 1.0, *, real: bool = False) -> Model:
    """Super-resolution: a system whose impulse response is sum_j amplitude_j exp(2 pi i frequency_j t).

    Frequencies are in cycles per sample. With `real` it is the real part, at two states for each frequency.
    """
    poles = np.exp(2j * np.pi * np.atleast_1d(np.asarray(frequencies, float)))
    weights = np.broadcast_to(amplitudes, poles.shape)
    if not real:
        return Model(np.diag(poles), poles, weights, weights.sum())
    B = np.column_stack([poles.real, poles.imag]).ravel()
    C = np.column_stack([weights.real, -weights.imag]).ravel()
    return Model(sla.block_diag(*map(_rotation, poles)), B, C, weights.real.sum())


def random_walk() -> Model:
    """The paper's Lemma A.1: the mean of y u misses D = 1 by about sqrt(50.5), however long the record."""
    return Model(1, 1, 1, 1, process_covariance=100, sensor_covariance=1)


def near_cancelling(order: int = 20, zeros: float = 0.8, poles: float = 0.85) -> tuple[Model, Model]:
    """G(z) = 1 / (z - 0.5), and G(z) (z^order - zeros^order) / (z^order - poles^order).

    From Hardt, Ma and Recht: the responses differ by about poles^order, yet the characteristic polynomials
    have almost nothing in common. So a response can be learnt where the poles cannot.
    """
    order = whole_number("order", order)
    top, bottom = (np.r_[1.0, np.zeros(order - 1), -(radius**order)] for radius in (zeros, poles))
    longer = canonical(np.convolve(bottom, [1, -0.5])[1:], np.r_[0.0, top][:, None, None])
    return Model(0.5, 1, 1), Model(*longer)


def random_well_behaved(
    order: int = 4,
    inputs: int = 1,
    outputs: int = 1,
    *,
    radius: tuple[float, float] = (0.6, 0.9),
    integrators: int = 0,
    seed: Seed = 0,
) -> Model:
    """A random system that meets the paper's Definition 4.4.

    It has a chain of `integrators`, and poles at well-spread angles with magnitudes in the range `radius`;
    (1, 1) makes them undamped. Every mode is driven and seen with unit gain.

    The condition number grows exponentially with the states per channel. With one input and one output it is
    about 4 at order 4, 2e3 at order 20 and 1e9 at order 50; with ten of each, 500 at order 50.
    """
    rng, order = np.random.default_rng(seed), whole_number("order", order)
    if whole_number("integrators", integrators, 0) > order:
        raise ValueError(f"A system of order {order} cannot hold {integrators} integrators. Raise the order.")
    pairs, odd = divmod(order - integrators, 2)
    angles = 0.3 + 2.5 * (np.arange(pairs) + rng.uniform(0.2, 0.8, pairs)) / max(pairs, 1)
    modes = map(_rotation, rng.uniform(*radius, pairs) * np.exp(1j * angles))
    chain = np.eye(integrators) + np.eye(integrators, k=1)
    A = sla.block_diag(chain, *modes, -np.diag(rng.uniform(*radius, odd)))
    B = rng.standard_normal((order, whole_number("inputs", inputs, 0)))
    C = rng.standard_normal((whole_number("outputs", outputs), order))
    B, C = B / np.linalg.norm(B, axis=1, keepdims=True), C / np.linalg.norm(C, axis=0)
    return Model(A, B, C, rng.standard_normal((outputs, inputs)) / 2)


def random_acquiescent(order: int = 4, alpha: float = 0.95, *, seed: Seed = 0) -> Model:
    """A random alpha-acquiescent system in canonical form: |p(z) / z^n - 1| <= 1/2 where |z| = alpha."""

    def coefficients(rng: np.random.Generator, n: int) -> Array:
        a = rng.standard_normal(n)
        return a * alpha ** np.arange(1, n + 1) / (2 * abs(np.fft.rfft(a, 64 * n)).max())

    return _random_canonical(coefficients, order, seed)


def random_roots(order: int = 20, radius: float = 0.95, *, seed: Seed = 0) -> Model:
    """A system in canonical form whose poles are random conjugate pairs within `radius`.

    Hardt, Ma and Recht test on these. They are acquiescent only by extension.
    """

    def coefficients(rng: np.random.Generator, n: int) -> Array:
        roots = radius * np.sqrt(rng.random(n // 2)) * np.exp(1j * np.pi * rng.random(n // 2))
        return np.poly(np.r_[roots, roots.conj(), rng.uniform(-radius, radius, n % 2)]).real[1:]

    return _random_canonical(coefficients, order, seed)


def _random_canonical(coefficients: Callable[[np.random.Generator, int], Array], order: int, seed: Seed) -> Model:
    """One input and one output, with a random C of unit length."""
    rng = np.random.default_rng(seed)
    a = coefficients(rng, whole_number("order", order))
    C = rng.standard_normal(order)
    return Model(*canonical(a, np.r_[0.0, C / np.linalg.norm(C)][:, None, None]))


def _rotation(pole: complex) -> Array:
    """Multiplication by `pole`, acting on real and imaginary parts."""
    return np.array([[pole.real, -pole.imag], [pole.imag, pole.real]])
