"""Grey-box fits beside statsmodels, from guesses ten times off, and on a long record.

The peer is statsmodels' Kalman filter around an exact discretisation, with L-BFGS and a numerical Hessian.
"""

import sys
import time
import warnings

import numpy as np
from scipy.linalg import expm
from statsmodels.tools.numdiff import approx_hess3
from statsmodels.tsa.statespace.mlemodel import MLEModel

import statefit as sf

PROCESS, SENSOR = 0.02, 0.01  # standard deviations


class Wall:
    """Heat through `layers` in a row, from a heater at the first to the outside air behind the last."""

    def __init__(self, layers, measured, disturbed):
        self.n, self.measured, self.disturbed = layers, measured, disturbed
        self.names = [f"{letter}{i}" for letter in "RC" for i in range(layers)]
        self.truth = np.random.default_rng(1).uniform(1, 3, 2 * layers)
        nodes = [*(f"T{i}" for i in range(layers)), "outside"]
        flows = ["heater", *(f"({nodes[i]} - {nodes[i + 1]}) / R{i}" for i in range(layers))]
        self.text = "\n".join(f"T{i}' = ({flows[i]} - {flows[i + 1]}) / C{i}" for i in range(layers))

    def sampled(self, values, process, steps):
        """[A, B] and Q for each step."""
        n, (R, C) = self.n, np.split(values, 2)
        drops = np.eye(n, n + 2) - np.eye(n, n + 2, 1)
        M, L, h = np.zeros((n + 2, n + 2)), np.zeros((2 * n, 2 * n)), steps[:, None, None]
        M[:n] = (np.outer(np.eye(n)[0], np.eye(n + 2)[-1]) - drops[:, :n].T @ (drops / R[:, None])) / C[:, None]
        L[:n, :n], L[n:, n:] = -M[:n, :n], M[:n, :n].T
        L[self.disturbed, n + np.array(self.disturbed)] = np.square(process)
        V = expm(L * h)
        return expm(M * h)[:, :n], V[:, n:, n:].mT @ V[:, :n, n:]

    def record(self, rows, uneven=False, gaps=0.0):
        rng = np.random.default_rng(3)
        steps = rng.integers(250, 750, rows) / 1000 if uneven else np.full(rows, 0.5)
        u = np.column_stack([rng.choice([-1.0, 1.0], rows // clock + 1).repeat(clock)[:rows] for clock in (37, 29)])
        lengths, which = np.unique(steps, return_inverse=True)
        (E, Q), x = self.sampled(self.truth, PROCESS, lengths), np.zeros((rows + 1, self.n))
        roots = np.linalg.cholesky(Q + 1e-18 * np.eye(self.n))
        for k, j in enumerate(which):
            x[k + 1] = E[j] @ np.concatenate([x[k], u[k]]) + roots[j] @ rng.standard_normal(self.n)
        y = x[:-1, self.measured] + rng.normal(0, SENSOR, (rows, len(self.measured)))
        y[rng.random(y.shape) < gaps] = np.nan
        names = {"outputs": [f"T{i}" for i in self.measured], "inputs": ["outside", "heater"]}
        return sf.Data(y, u, times=steps.cumsum() - steps, **names)

    def ours(self, data, start, **options):
        box = sf.GreyBox(
            self.text, dict(zip(self.names, start, strict=True)), disturbed=[f"T{i}" for i in self.disturbed]
        )
        found = sf.fit(data, structure=box, **options).parameters
        return np.array([(each.value, each.std) for each in found.values()]).T

    def alone(self, data, start):
        """The peer's model: no dead time and no disturbance is looked for."""
        return self.ours(data, start, delay=0, disturbances=False)

    def peer(self, data, start):
        steps, which = np.unique(np.diff(data.times, append=data.times[-1] + 0.5).round(9), return_inverse=True)
        wall, n, k, q = self, self.n, len(start), len(self.disturbed)

        class Peer(MLEModel):
            def update(self, logs, **_):
                values = np.exp(logs.real)
                E, Q = wall.sampled(values[:k], values[k : k + q], steps)
                rows = which if len(steps) > 1 else [0]
                self["transition"], self["state_cov"] = (M[rows].transpose(1, 2, 0) for M in (E[:, :, :n], Q))
                self["state_intercept"] = np.einsum("kij,kj->ik", E[which, :, n:], data.u)
                self["obs_cov"] = np.diag(values[k + q :] ** 2)

        model = Peer(np.array(data.y), k_states=n)
        model["design"], model["selection"] = np.eye(n)[self.measured], np.eye(n)
        model.ssm.initialize_known(np.zeros(n), 1e4 * np.eye(n))
        logs = np.log([*start, *[PROCESS] * q, *[SENSOR] * len(self.measured)])
        logs = model.fit(logs, disp=False, maxiter=1000, maxfun=10**5, epsilon=1e-6, factr=1e6, return_params=True)
        covariance = np.linalg.pinv(-approx_hess3(logs, model.loglike, epsilon=1e-3))
        return np.exp(logs[:k]) * [np.ones(k), np.sqrt(abs(covariance.diagonal()[:k]))]


def timed(fit, *arguments):
    began = time.process_time()
    return fit(*arguments), time.process_time() - began


def beside_statsmodels():
    print(f"{'record':44}{'default s':>12}{'alone s':>9}{'peer s':>9}{'apart':>8}{'errors':>8}")
    two, four = Wall(2, [0], [1]), Wall(4, [0, 2], [1, 3])
    for label, wall, data in (
        ("2 states, 300 rows", two, two.record(300)),
        ("2 states, 10,000 rows", two, two.record(10_000)),
        ("2 states, 1,000 rows, uneven stamps", two, two.record(1000, uneven=True)),
        ("4 states, 2 outputs, 2,000 rows, 5% gaps", four, four.record(2000, gaps=0.05)),
    ):
        start = wall.truth * np.resize([1.5, 0.7, 0.7], len(wall.truth))
        wall.ours(data, start)  # which may compile
        default = timed(wall.ours, data, start)[1]
        ((value, std), own), ((other, other_std), theirs) = (timed(fit, data, start) for fit in (wall.alone, wall.peer))
        apart, errors = abs((value - other) / other_std).max(), np.exp(abs(np.log(std / other_std)).max())
        print(f"{label:44}{default:12.3f}{own:9.3f}{theirs:9.3f}{apart:8.2f}{errors:8.2f}", flush=True)


def from_far():
    wall, rng = Wall(2, [0], [1]), np.random.default_rng(0)
    data, starts = wall.record(300), wall.truth * 10.0 ** rng.choice([-1, 1], (16, 4))
    best, std = wall.alone(data, wall.truth)
    for label, fit in ("statefit", wall.alone), ("statsmodels", wall.peer):
        found = 0
        for start in starts:
            try:
                found += (abs(fit(data, start)[0] - best) < std).all()
            except np.linalg.LinAlgError:
                continue
        print(f"{label} finds the optimum from {found} of {len(starts)} starts ten times off", flush=True)


def long_records():
    wall = Wall(10, [0, 3, 6, 9], list(range(10)))
    for label, options in ("even", {}), ("1% gaps", {"gaps": 0.01}), ("uneven stamps", {"uneven": True}):
        data, start = wall.record(100_000, **options), wall.truth * np.resize([3, 1 / 3, 1 / 3], 20)
        (value, std), seconds = timed(wall.ours, data, start)
        worst = abs((value - wall.truth) / std).max()
        print(
            f"10 states, 20 constants, 100,000 rows, {label}: {seconds:.1f} s, worst miss {worst:.1f} errors",
            flush=True,
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for part in beside_statsmodels, from_far, long_records:
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
