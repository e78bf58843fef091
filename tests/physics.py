"""Physical plants with known constants, sampled by SciPy's matrix exponential, and their dense Gaussian."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag, expm

import statefit as sf


@dataclass
class Plant:
    """`matrices(**constants)` is [A, B, c] and [C, D, d]. `process` and `sensor` are standard deviations."""

    text: str
    truth: dict
    inputs: list
    outputs: list
    matrices: object
    process: list
    sensor: list

    def steps(self, times, u, linear=False, **constants):
        """For each step: the transition, what the inputs add, and the noise's covariance (Van Loan)."""
        rates = np.array(self.matrices(**self.truth | constants)[0], float)
        n, p = len(rates), u.shape[1]
        M, A = np.zeros((n + 2 * p + 1,) * 2), rates[:, :n]
        M[:n, : n + p + 1], M[n : n + p, n + p + 1 :] = rates, np.eye(p)
        spans = np.diff(times)
        lengths, which = np.unique(spans.round(12), return_inverse=True)
        E = expm(M * lengths[:, None, None])[which, :n]
        V = expm(np.block([[-A, np.diag(np.square(self.process))], [0 * A, A.T]]) * lengths[:, None, None])
        signals = np.c_[u[:-1], np.ones(len(spans)), linear * np.diff(u, axis=0) / spans[:, None]]
        return E[:, :, :n], np.einsum("kij,kj->ki", E[:, :, n:], signals), (V[:, n:, n:].mT @ V[:, :n, n:])[which]

    def sensing(self, **constants):
        return np.array(self.matrices(**self.truth | constants)[1], float)

    def record(self, rng, times, u=None, linear=False, first=None, clock=12):
        """A Data, and the true states."""
        if u is None:
            u = rng.choice([-1.0, 1.0], (len(times) // clock + 1, len(self.inputs))).repeat(clock, axis=0)[: len(times)]
        transitions, pushes, noises = self.steps(times, u, linear)
        values, vectors = np.linalg.eigh(noises)
        pushes = pushes + np.einsum("kij,kj->ki", vectors, np.sqrt(values.clip(0)) * rng.standard_normal(values.shape))
        x = [np.zeros(len(self.process)) if first is None else np.array(first, float)]
        for transition, push in zip(transitions, pushes, strict=True):
            x.append(transition @ x[-1] + push)
        y = np.c_[x, u, np.ones(len(u))] @ self.sensing().T + rng.normal(0, self.sensor, (len(u), len(self.sensor)))
        return sf.Data(y, u, times=times, outputs=self.outputs, inputs=self.inputs), np.array(x)

    def dense(self, data, x0, P0, linear=False):
        """The mean and covariance of all states, their map from the first, and y = H x + known, flattened."""
        n, rows = len(x0), len(data)
        transitions, pushes, noises = self.steps(data.times, data.u, linear)
        spread = np.eye(n * rows)
        for k, transition in enumerate(transitions):
            spread[n * k + n : n * k + 2 * n] += transition @ spread[n * k : n * k + n]
        sensing = self.sensing()
        known = (np.c_[data.u, np.ones(rows)] @ sensing[:, n:].T).ravel()
        mean, covariance = spread @ np.r_[x0, pushes.ravel()], spread @ block_diag(P0, *noises) @ spread.T
        return mean, covariance, spread[:, :n], np.kron(np.eye(rows), sensing[:, :n]), known

    def fit(self, data, start=None, hold="step", disturbed=None, **options):
        """Without warnings."""
        with warnings.catch_warnings(action="error", category=sf.FitWarning):
            structure = sf.GreyBox(self.text, self.truth | (start or {}), hold=hold, disturbed=disturbed)
            return sf.fit(data, structure=structure, **options)

    def misses(self, model):
        """Each constant's error in its standard errors."""
        found = model.parameters
        return np.array([(found[name].value - value) / found[name].std for name, value in self.truth.items()])


def motor():
    text = "i' = (V - R * i - K * w) / L\nw' = (K * i - load) / J\ncurrent = i\nspeed = w + 0.1 * V"

    def matrices(R, L, K, J, load):
        return [[-R / L, -K / L, 1 / L, 0], [K / J, 0, 0, -load / J]], [[1, 0, 0, 0], [0, 1, 0.1, 0]]

    truth = {"R": 1.2, "L": 0.5, "K": 0.7, "J": 0.8, "load": 0.3}
    return Plant(text, truth, ["V"], ["current", "speed"], matrices, [0.0, 0.05], [0.02, 0.03])


def spring(process=0.0):
    def matrices(m, c, k):
        return [[0, 1, 0, 0], [-k / m, -c / m, 1 / m, 0]], [[1, 0, 0, 0]]

    text, truth = "x' = v\nv' = (force - k * x - c * v) / m\ntravel = x", {"m": 2.0, "c": 0.8, "k": 50.0}
    return Plant(text, truth, ["force"], ["travel"], matrices, [0.0, process], [0.002])


def room():
    def matrices(R, C):
        return [[-1 / (R * C), 1 / C, 20 / (R * C)]], [[1, 0, 0]]

    return Plant("T' = ((20 - T) / R + P) / C", {"R": 3.0, "C": 2.0}, ["P"], ["T"], matrices, [0.03], [0.05])


def uneven(rng, rows, step):
    return rng.gamma(2, step / 2, rows).cumsum()
