"""Systems that no method can tell apart: section 9 of Bakshi, Liu, Moitra and Yau (2023).

Inputs are white and Gaussian, and the state starts at zero. A model's own noise is used. If it has none,
the paper's is: process noise of covariance B B*, and sensor noise of unit variance.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg as sla
from scipy.optimize import brentq, minimize
from scipy.special import ndtri

from statefit.basics.arrays import Array
from statefit.basics.errors import choices, whole_number
from statefit.model.model import Model
from statefit.numerics import response
from statefit.numerics.realisation import Realisation
from statefit.systems import noise_gains
from statefit.theory.circle import explosive

KINDS = ("unobservable", "uncontrollable")
_LARGEST = 5000  # rows of a dense covariance


class Direction(NamedTuple):
    """A unit vector v of states, and the delta for which the system is (delta, v)-`kind`."""

    vector: Array
    delta: float
    kind: str


def hidden_direction(model: Model, kind: str | None = None, horizon: int = 1000) -> Direction:
    """Definitions 9.1 and 9.2: the state that the outputs see least, or that the inputs reach least.

    v has the least energy in C A^s v, or in v* A^s B, and delta is the largest of those, over s < horizon.
    By default the `kind` with the smaller delta is returned. Both depend on the state basis and the units.
    """
    vector, _, kind = _faintest(model, kind, whole_number("horizon", horizon))
    return Direction(vector, _delta(model, kind, vector, horizon), kind)


def _seen_through(model: Model, kind: str) -> tuple[Array, Array]:
    """A and C, or those of the dual system."""
    if kind not in KINDS:
        raise ValueError(f"There is no kind {kind!r}. {choices(kind, KINDS)}")
    parts = model.parts
    if not parts.B.size:
        raise ValueError("Twins differ in their response to inputs, so the model needs inputs.")
    return (parts.A, parts.C) if kind == "unobservable" else (parts.A.conj().T, parts.B.conj().T)


def _faintest(model: Model, kind: str | None, horizon: int) -> Direction:
    """The hidden direction. An unstable mode is followed only until it would drown the others in rounding."""
    if kind is None:
        return min((_faintest(model, kind, horizon) for kind in KINDS), key=lambda found: found.delta)
    A, C = _seen_through(model, kind)
    growth = np.log(max(response.spectral_radius(A), 1 + 1e-9))
    terms = response.observability(A, C, max(len(A), min(horizon, int(18 / growth))))
    vector = np.linalg.svd(np.vstack(list(terms)), full_matrices=False).Vh[-1].conj()
    return Direction(vector, float(np.linalg.norm(terms @ vector, axis=1).max()), kind)


def _delta(model: Model, kind: str, vector: Array, horizon: int) -> float:
    """The most that shows of `vector` over the whole horizon. Infinite where that overflows."""
    A, C = _seen_through(model, kind)
    seen = response.simulate(A, A[:, :0], C, C[:, :0], np.empty((max(horizon, len(A)), 0)), vector)
    with np.errstate(over="ignore"):
        return float(np.linalg.norm(seen, axis=1).max()) if np.isfinite(seen).all() else np.inf


def twin(model: Model, kind: str | None = None, change: Any = 1.0) -> Model:
    """Lemmas 9.8 and 9.9: the model with B + v u*, or C + u v*, for its `hidden_direction` v.

    `change` is u, or its length if it is to be spread evenly. No Markov parameter moves by over delta |u|.
    """
    vector, _, kind = hidden_direction(model, kind)
    size = len(model.taps.lags if kind == "unobservable" else model.outputs)
    u = np.full(size, change / np.sqrt(size)) if np.ndim(change) == 0 else np.asarray(change)
    if u.shape != (size,):
        raise ValueError(f"change must be one number or {size} of them, not {change!r}.")
    if kind == "unobservable":
        return model.replace(B=model.parts.B + np.outer(vector, u.conj()))
    return model.replace(C=model.parts.C + np.outer(u, vector.conj()))


def _noise(model: Model, original: Model) -> Realisation:
    """From white noise to the outputs. A model with no noise takes the paper's, for `original`'s B."""
    if not model.innovation_covariance.any():
        if model.order != original.order:
            original = model
        B = original.parts.B
        model = model.replace(process_covariance=B @ B.conj().T, sensor_covariance=1)
    to_state, to_output = noise_gains(model)
    return Realisation(model._joined.A, to_state, model._joined.C, to_output)


def _toeplitz(terms: Array) -> Array:
    """Definition 9.6: the matrix that maps a whole sequence of inputs to the outputs."""
    lag = np.subtract.outer(*[np.arange(len(terms))] * 2)
    blocks = np.concatenate([terms, np.zeros_like(terms[:1])])[np.where(lag < 0, -1, lag)]
    return blocks.transpose(0, 2, 1, 3).reshape(len(terms) * terms.shape[1], -1)


def _stacked_root(G: Array, H: Array) -> Array:
    """The lower-triangular root of the covariance of (u, G u + H e), for white u and e. Takes stacks too."""
    root = np.asarray(np.linalg.qr(H.conj().mT, mode="r")).conj().mT
    identity = np.broadcast_to(np.eye(G.shape[-1]), G.shape[:-2] + G.shape[-1:] * 2)
    return np.block([[identity, np.zeros(G.mT.shape)], [G, root]])


def _joint_root(model: Model, original: Model, samples: int) -> Array:
    """The lower-triangular root of the joint covariance."""
    if whole_number("samples", samples) * sum(model.D.shape) > _LARGEST:
        raise ValueError(
            f"Samples times channels may be at most {_LARGEST} here. For longer records use samples_to_distinguish."
        )
    P = _toeplitz(model.markov(samples))
    noise = _toeplitz(response.markov(*_noise(model, original), samples))
    return _stacked_root(P, noise)


def joint_covariance(model: Model, samples: int) -> Array:
    """Claim 9.7: the covariance of all the inputs, then all the outputs, in time order, for unit inputs."""
    root = _joint_root(model, model, samples)
    return root @ root.conj().T


def _check_pair(model: Model, other: Model) -> None:
    if model.D.shape != other.D.shape:
        raise ValueError("The two models must have the same numbers of inputs and outputs.")
    for noise in (_noise(model, model), _noise(other, model)):
        if not np.linalg.norm(noise.D, axis=1).all():
            raise ValueError("Every output needs sensor noise, or a few samples tell any models apart.")


def _bhattacharyya(first: Array, second: Array, circular: bool) -> Array:
    """-log of the overlap of two centred Gaussians, from roots of their covariances, or stacks of them."""
    stretch = np.linalg.svd(np.linalg.solve(first, second), compute_uv=False)
    return np.log1p((stretch - 1) ** 2 / (2 * stretch)).sum(axis=-1) / (1 if circular else 2)


def total_variation(model: Model, other: Model, samples: int) -> tuple[float, float]:
    """Lower and upper bounds on the total variation between the two models' records, for unit inputs.

    No test names the right model with a probability above (1 + total variation) / 2. The bounds are
    1 - c and sqrt(1 - c^2), where c is the Bhattacharyya coefficient of the two Gaussians.
    """
    _check_pair(model, other)
    first, second = (_joint_root(each, model, samples) for each in (model, other))
    distance = _bhattacharyya(first, second, np.iscomplexobj(model.A))
    return float(-np.expm1(-distance)), float(np.sqrt(-np.expm1(-2 * distance)))


def twin_bound(model: Model, samples: int, kind: str | None = None, change: Any = 1.0) -> float:
    """Lemmas 9.8, 9.9: under the paper's noise, the `twin`'s total variation <= 9 T^2 (m + p) |u| delta.

    The paper leaves the constant open. It is its 6 times the 3/2 of the usual bound between Gaussians.
    """
    vector, _, kind = hidden_direction(model, kind)
    delta, size = _delta(model, kind, vector, whole_number("samples", samples)), float(np.linalg.norm(change))
    return min(1.0, 9 * samples**2 * sum(model.D.shape) * size * delta) if size else 0.0


def samples_to_distinguish(
    model: Model, other: Model | None = None, *, confidence: float = 0.95, excitation: Any = 1.0
) -> float:
    """About how many samples the best possible test needs to tell `model` from `other`, by default its twin.

    The test is right with probability `confidence`. `excitation` is the white inputs' standard deviation,
    one for all or one for each. The answer is infinite beyond 1e24.

    Where the Bhattacharyya distance between records is b, that test errs with probability near
    Phi(-sqrt(2 b)). b is the length T times an integral over frequency, taken at radius 1 + 1 / T: a record
    cannot resolve finer than that, and poles on the unit circle are then no special case.
    """
    if not 0.5 < confidence < 1:
        raise ValueError(f"confidence must lie between 0.5 and 1, not {confidence!r}.")
    other = twin(model) if other is None else other
    _check_pair(model, other)
    poles = np.append(model.poles, other.poles)
    # A pole outside the circle passes for one on it only until it has grown e-fold.
    growth = max((np.log(abs(each.poles).max()) for each in (model, other) if explosive(each.parts.A)), default=0)
    systems = [
        (Realisation(each.A, each.B * excitation, each.C, each.D * excitation), _noise(each, model))
        for each in (model, other)
    ]

    def shortfall(log_samples: float) -> float:
        radius = max(abs(poles).max(), 1) + max(np.exp(-log_samples), 1e-9)
        cycles, weights = _grid(poles / radius)
        first, second = (_spectral_root(plant, noise, radius, cycles) for plant, noise in systems)
        rate = weights @ _bhattacharyya(first, second, np.iscomplexobj(model.A))
        return float(log_samples + np.log(2 * rate + 1e-300) - 2 * np.log(ndtri(confidence)))

    if shortfall(longest := -np.log(growth) if growth else np.log(1e24)) < 0 or longest < 0:
        if growth:
            raise ValueError("The estimate needs poles on or inside the unit circle. Use total_variation.")
        return np.inf
    return 1.0 if shortfall(0) > 0 else float(np.exp(brentq(shortfall, 0, longest, xtol=1e-3)))


def _grid(poles: Array) -> tuple[Array, Array]:
    """Frequencies around the circle, crowded near the poles that are close to it, and their weights."""
    cycles = [np.linspace(0, 1, 513)]
    for pole in np.unique(poles[abs(poles) > 0.98]):
        offsets = np.geomspace((1 - abs(pole)) / 30, 0.02, 60)
        cycles.append((np.angle(pole) / (2 * np.pi) + np.append(offsets, -offsets)) % 1)
    edges = np.unique(np.concatenate(cycles))
    return (edges[1:] + edges[:-1]) / 2, np.diff(edges)


def _spectral_root(plant: Realisation, noise: Realisation, radius: float, cycles: Array) -> Array:
    """A root of the joint spectrum of inputs and outputs at each frequency."""
    G, H = (Model(A / radius, B / radius, C, D).frequency_response(cycles) for A, B, C, D in (plant, noise))
    return _stacked_root(G, H)


class Generic(NamedTuple):
    """The c for which (A, v) is c-generic, with the unit vectors that show it."""

    c: float
    u: Array
    w: Array


def genericity(A: Any, vector: Any) -> Generic:
    """Definition 9.10: the largest c found with |A| >= c and <u, A w> >= c |A|, for u normal to v and w."""
    A, vector = np.atleast_2d(A), np.ravel(vector)
    if np.iscomplexobj(A) or len(A) < 2 or A.shape != (len(vector),) * 2 or not (A.any() and vector.any()):
        raise ValueError("Genericity needs a real square A of size 2 or more and a vector to match, neither zero.")
    basis, size = sla.null_space(vector[None]), np.linalg.norm(A, 2)

    def pair(x: Array) -> Generic:
        u = basis @ x / np.linalg.norm(x)
        others = sla.null_space(u[None])
        _, values, Vh = np.linalg.svd((u @ A @ others)[None] / size)
        w = others @ Vh[0]
        return Generic(float(values[0]), u, w * np.copysign(1, u @ A @ w))

    starts = np.random.default_rng(0).standard_normal((6, len(A) - 1))
    best = max((pair(minimize(lambda x: -pair(x).c, start).x) for start in starts), key=lambda found: found.c)
    return best._replace(c=min(best.c, float(size)))


class HardPair(NamedTuple):
    """Two systems at least `separation` apart, that no method tells apart in far fewer than `samples`."""

    model: Model
    twin: Model
    separation: float
    samples: float


def hard_pair(A: Any, C: Any) -> HardPair:
    """Theorem 9.11: B = I and B = I + v u', which are c^2 / 10 apart and take 1 / sqrt(delta (m + p)).

    For the uncontrollable case pass the transposes of A and B, and transpose the two systems.
    """
    model = Model(A, np.eye(len(np.atleast_1d(A))), C, process_covariance=1, sensor_covariance=1)
    vector, delta, kind = hidden_direction(model, "unobservable")
    generic = genericity(model.A, vector)
    samples = float((delta * sum(model.D.shape)) ** -0.5) if delta else np.inf
    return HardPair(model, twin(model, kind, generic.u), generic.c**2 / 10, samples)
