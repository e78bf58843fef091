"""From a fit to the model that users get: matrices in their units, and the error bars of those."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.data.info import Info, Lazy
from statefit.frequency.form import Form
from statefit.frequency.objective import FormFit, Lines, ResponseErrors, regular
from statefit.frequency.response import FrequencyResponse
from statefit.likelihood.refine import sandwich
from statefit.model.continuous.continuous import Continuous
from statefit.model.continuous.equations import stacked
from statefit.numerics.linalg import solve_upper, triangle


@dataclass(frozen=True)
class WorkingUnits:
    """The working units: the highest line in radians per second, and gains of outputs[o] / inputs[i]."""

    rate: float
    outputs: Array
    inputs: Array


def as_continuous(
    fit: FormFit, lines: Lines, scales: WorkingUnits, response: FrequencyResponse, info: Info
) -> Continuous:
    form, (m, p) = fit.plant, response.values.shape[1:]
    whole = frozen(_matrices(fit, lines, scales, _parameters(fit)))
    n = len(whole) - m - 1
    return Continuous(
        A=whole[:n, :n],
        B=whole[:n, n:],
        C=whole[n:-1, :n],
        D=whole[n:-1, n:],
        K=frozen(np.zeros((n, m))),
        drift=frozen(np.zeros(n)),
        innovation_covariance=frozen(np.zeros((m, m))),
        noise_dt=0.0,
        taps=tuple(enumerate(np.broadcast_to(form.delays / scales.rate, p).tolist())),
        disturbance=None,
        u0=frozen(np.zeros(p)),
        y0=frozen(np.zeros(m)),
        outputs=response.outputs,
        inputs=response.inputs,
        units=response.units,
        info=info,
        spread=Lazy(lambda: _spread(fit, lines, scales)),
        band=(float(response.frequency[0]), float(response.frequency[-1])),
    )


def _parameters(fit: FormFit) -> Array:
    """The coordinates of `Steps`, then every group's coefficients."""
    form = fit.plant
    shares = np.zeros(0) if form.participation is None else form.packed(form.participation.T)[form.free_participation]
    return np.concatenate([form.packed(form.poles), form.delays[form.delayed], shares, fit.own.ravel()])


def _matrices(fit: FormFit, lines: Lines, scales: WorkingUnits, parameters: Array) -> Array:
    """`stacked` matrices in the user's units. Each entry is a multiple of one of the parameters, or a constant."""
    form, m, p = fit.plant, len(scales.outputs), len(scales.inputs)
    ends = np.cumsum([form.size, np.count_nonzero(form.delayed), np.count_nonzero(form.free_participation)])
    poles, moved, shares, own = np.split(parameters, ends)
    own, delays = own.reshape(fit.own.shape), form.delays.copy()
    delays[form.delayed] = moved
    # The states of one copy: the real and imaginary part of each pole's complex state, then a chain of integrators.
    A: Array = np.zeros((form.order, form.order))
    A[: form.size, : form.size] = form.times(np.eye(form.size), form.unpacked(poles))
    A[form.size :, form.size :] = np.eye(form.integrators, k=-1)
    fed = np.append(form.packed(np.ones(len(form.poles))), np.eye(1, form.integrators))
    read = np.append(form.packed(np.where(form.poles.imag != 0, 2 - 2j, 1)), np.ones(form.integrators))
    rates = np.append(abs(form.poles)[form.owners], np.zeros(form.integrators)).clip(abs(lines.s[0]))
    if form.participation is None:
        gains = own.reshape(m, p, -1)
        direct, gains = gains[..., form.order :].sum(axis=2), gains[..., : form.order] * read
        copies = min(m, p)
        if p <= m:  # a copy for each input
            A, B, C = np.kron(np.eye(p), A), np.kron(np.eye(p), fed[:, None]), gains.reshape(m, -1)
        else:  # or for each output, transposed
            A, B, C = np.kron(np.eye(m), A.T), gains.swapaxes(1, 2).reshape(-1, p), np.kron(np.eye(m), fed)
        rates = np.tile(rates, copies)
    else:
        A, B, C, direct = _rank_one(form, A, fed, read, shares, own)
        rates = np.append(rates[: form.size], np.tile(rates[form.size :], p))
    # Each state is scaled to about the size of what drives it.
    B, C = B * rates[:, None] * scales.rate / scales.inputs, C / rates * scales.outputs[:, None]
    direct = direct * scales.outputs[:, None] / scales.inputs
    return stacked(A * scales.rate, B, C, direct, np.broadcast_to(delays / scales.rate, p))


def _rank_one(form: Form, A: Array, fed: Array, read: Array, shares: Array, own: Array) -> tuple[Array, ...]:
    """A, B, C and D with the poles' states once, and a chain of integrators for each input."""
    from scipy.linalg import block_diag

    assert form.participation is not None
    size, participation = form.size, form.packed(form.participation.T)
    participation[form.free_participation] = shares
    each, further = np.eye(len(participation)), own[:, size:].reshape(len(own), len(participation), -1)
    return (
        block_diag(A[:size, :size], np.kron(each, A[size:, size:])),
        np.vstack([participation.T, np.kron(each, fed[size:, None])]),
        np.hstack([own[:, :size] * read[:size], further[..., : form.integrators].reshape(len(own), -1)]),
        further[..., form.integrators :].sum(axis=2),
    )


def _spread(fit: FormFit, lines: Lines, scales: WorkingUnits) -> Any:
    """The error of the matrices: that of the poles, which the coefficients follow, and each group's own."""
    from scipy import sparse

    form, first = fit.plant, fit.own.shape[1]
    triangles = [
        R[:-1, :-1] for R in ResponseErrors(lines, fit.noise, fit.weights).triangles(replace(fit, precise=True))
    ]
    R = triangle(np.vstack([each[first:, first:] for each in triangles]))
    at_zero = np.eye(len(R))[np.flatnonzero(form.poles == 0)]
    shared = sandwich(R, R, 1e-9 * np.linalg.norm(R, axis=0) + 1e-100, at_zero) if len(R) else R
    inverses = [solve_upper(root, np.eye(first)).T for root in regular(np.array(triangles)[:, :first, :first])]
    following = [-shared @ each[:first, first:].T @ inverse for each, inverse in zip(triangles, inverses, strict=True)]
    own = sparse.hstack(
        [sparse.csr_array((fit.own.size, len(R))), sparse.block_diag([*map(sparse.coo_array, inverses)])]
    )
    root = sparse.vstack([sparse.csr_array(np.hstack([shared, *following])), own]).tocsr()
    count = root.shape[1]
    # Which parameter each entry is a multiple of, and what multiple.
    probes = np.zeros(count), np.ones(count), np.arange(1.0, count + 1)
    constant, ones, numbered = (_matrices(fit, lines, scales, probe).ravel() for probe in probes)
    entries = np.flatnonzero(multiples := ones - constant)
    owners = np.rint((numbered - constant)[entries] / multiples[entries]).astype(int) - 1
    placing = sparse.csr_array((multiples[entries], (owners, entries)), shape=(count, len(ones)))
    return sparse.csr_array(root @ placing * np.sqrt(_widening(fit, lines)))


def _widening(fit: FormFit, lines: Lines) -> float:
    """The factor on the variance of weighted least squares: for heavy tails, for the share of the lines that the
    parameters used up, and for errors that are alike at neighbouring lines, as a misfit's are."""
    tails, readings = fit.noise.tails, 2 * int(fit.noise.used.sum())
    spare = max(readings - sum(fit.plant.counts(lines.outputs, lines.inputs)), 3)
    return (tails + 4) / (tails + 2) * readings / (spare - 2) * correlation_length(fit)


def correlation_length(fit: FormFit) -> float:
    """How many lines count as one: 1 plus twice the sum of the errors' correlations, up to the first that is 0."""
    errors, count = fit.residual * fit.weights, fit.residual.shape[1]
    covariances = np.fft.ifft(np.square(abs(np.fft.fft(errors, 2 * count))).sum(axis=0)).real[:count]
    correlations = covariances[1:] / max(covariances[0], errors.size)  # the rounding of an exact response is less
    clear = np.append(correlations > 2 / np.sqrt(2 * errors.size), False)
    return float(1 + 2 * correlations[: clear.argmin()].sum())
