"""Redraw the figures of docs/methods.md and docs/theory.md: `python -m benchmarks.figures [NAME ...]`."""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.special import ndtr, ndtri

import statefit as sf
from statefit import systems, theory
from statefit.basics.files import atomic_write
from statefit.data.record import Record
from statefit.numerics.threads import one_thread

FOLDER = Path(__file__).resolve().parents[1] / "docs" / "figures"
METHODS = ("auto", "subspace", "pem", "em", "moments", "prefiltered", "regression", "sgd")
STYLES = {name: {"color": f"C{i}", "marker": "osD^v<>x"[i], "markersize": 4} for i, name in enumerate(METHODS)}
NOISE = {"process_covariance": 0.09, "sensor_covariance": 1}
TERMS = 25


def error(truth, data, method):
    """The relative error of the first Markov parameters."""
    response = truth.markov(TERMS)
    found = sf.fit(data, order=truth.order, method=method).markov(TERMS)
    return np.linalg.norm(found - response) / np.linalg.norm(response)


def median_errors(truth, method, lengths, seeds, tails=None):
    records = [systems.simulate(truth, max(lengths), tails=tails, seed=seed) for seed in range(seeds)]
    return [np.median([error(truth, data[:length], method) for data in records]) for length in lengths]


def cramer_rao(truth, samples):
    """The Gaussian bound on the root mean square of `error`, for one output, from the predictor's slopes."""
    data, n = systems.simulate(truth, samples), truth.order
    signals = np.hstack([data.u, data.y])
    theta = np.block([[truth.A, truth.B, truth.K], [truth.C, truth.D, np.zeros((1, 1))]])

    def outcome(M):
        A, B, K, C, D = M[:n, :n], M[:n, n:-1], M[:n, -1:], M[n:, :n], M[n:, n:-1]
        predictor = sf.Model(A - K @ C, np.hstack([B - K @ D, K]), C, np.hstack([D, [[0]]]))
        return np.append(predictor.simulate(signals), sf.Model(A, B, C, D).markov(TERMS))

    steps = 1e-20j * np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = np.array([outcome(theta + step).imag / 1e-20 for step in steps]).T
    spread = slopes[samples:] @ np.linalg.pinv(slopes[:samples], rcond=1e-11)
    return np.linalg.norm(spread) * truth.innovation_covariance.item() ** 0.5 / np.linalg.norm(truth.markov(TERMS))


def convergence(figure):
    lengths = [500, 2000, 8000, 32_000]
    stable, drifting = (systems.random_well_behaved(3, integrators=k, seed=1).replace(**NOISE) for k in (0, 1))
    panels = {"Stable": (stable, None), "Integrating": (drifting, None), "Stable, Student-t(2.5) noise": (stable, 2.5)}
    for axes, (title, (truth, tails)) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for method in METHODS[: -1 if truth is drifting else None]:  # sgd refuses data that drifts
            errors = median_errors(truth, method, lengths, 15, tails)
            axes.loglog(lengths, errors, label=method, linewidth=1, **STYLES[method])
        axes.loglog(lengths, [cramer_rao(truth, length) for length in lengths], "k--", label="Gaussian\nCramér-Rao")
        axes.set(title=title, xlabel="samples")
    figure.axes[0].set_ylabel("median error of the impulse response")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)


def naive(figure):
    lengths = [1000, 4000, 16_000, 64_000, 256_000]
    double = systems.random_well_behaved(4, 2, 2, integrators=2).replace(**NOISE)
    panels = {"Random walk (Lemma A.1)": systems.random_walk(), "Double integrator": double, "Radar": systems.radar()}
    variants = {"naive": {"stabiliser": "none"}, "as printed": {"gap": 40}, "default": {}}
    for axes, (title, truth) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        records, response = ([systems.simulate(truth, lengths[-1], seed=seed) for seed in range(9)], truth.markov(9))
        for label, settings in variants.items():
            found = [
                [sf.markov_estimates(data[:length], horizon=4, **settings)[:9] for data in records]
                for length in lengths
            ]
            errors = np.linalg.norm((found - response).reshape(len(lengths), len(records), -1), axis=2)
            axes.loglog(lengths, np.median(errors, axis=1) / np.linalg.norm(response), "o-", markersize=4, label=label)
        axes.set(title=title, xlabel="samples")
    figure.axes[0].set_ylabel("median error of 9 Markov parameters")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)


def twins(figure):
    model = sf.Model(np.diag([0.8, -0.5]), [1, 1], [1, 0.04], **NOISE)
    pair = model, theory.twin(model)
    responses = [each.markov(TERMS).ravel() for each in pair]
    left, right = figure.subplots(1, 2)
    for each, response, style in zip(pair, responses, ("o-", "x--"), strict=True):
        left.plot(response, style, markersize=4, label="B = ({:.2f}, {:.2f})".format(*each.B.ravel()))
    left.set(title="Two systems, almost one response", xlabel="lag", ylabel="impulse response")
    left.legend(frameon=False)

    def is_right(method, length, trial):
        data = systems.simulate(pair[trial % 2], length, seed=trial)
        found = sf.fit(data, order=2, method=method).markov(TERMS).ravel()
        return np.argmin([np.linalg.norm(found - response) for response in responses]) == trial % 2

    lengths = [200, 800, 3200, 12_800]
    for method in ("auto", "subspace", "moments", "regression"):
        shares = [np.mean([is_right(method, length, trial) for trial in range(200)]) for length in lengths]
        right.semilogx(lengths, shares, label=method, linewidth=1, **STYLES[method])
    grid = np.geomspace(lengths[0], lengths[-1])
    best = ndtr(ndtri(0.95) * np.sqrt(grid / theory.samples_to_distinguish(*pair)))
    right.semilogx(grid, best, "k--", label="best possible test")
    chance = 2 * np.sqrt(best * (1 - best) / 200)
    right.fill_between(grid, best - chance, best + chance, color="0.9", label="its scatter over 200 records")
    right.set(
        title="Is the fit nearer the true twin?", xlabel="samples", ylabel="share of 200 records", ylim=(0.4, 1.02)
    )
    right.legend(frameon=False, loc="lower right")


def descent(figure):
    variants = {
        "plain": (20, {"projection": False, "clip": None}),
        "clipped": (20, {"projection": False}),
        "projected": (20, {"clip": None}),
        "60 extra states": (80, {"projection": False, "clip": None}),
        "all three (default)": (80, {}),
    }
    data = systems.simulate(systems.random_roots(20, 0.95), 50_000)
    record = Record(np.hstack([data.u, data.y]), 1, np.array([0, len(data)]))
    for step, axes in zip((0.05, 0.15, 0.4), figure.subplots(1, 3, sharey=True), strict=True):
        for label, (states, settings) in variants.items():
            losses = sf.SGD(step=step, steps=1000, alpha=0.99, **settings).descend(record, states).losses
            shown = np.median(losses.clip(max=1e3).reshape(-1, 20), axis=1)
            axes.semilogy(np.arange(0, 1001, 20), [1, *shown], "k:" if label == "plain" else "-", label=label)
        axes.set(title=f"First step size {step}", xlabel="step", ylim=(1e-9, 1e2))
    figure.axes[0].set_ylabel("loss over output variance")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)


def main():
    drawings = {draw.__name__: draw for draw in (convergence, naive, twins, descent)}
    if unknown := set(sys.argv[1:]) - set(drawings):
        sys.exit(f"There is no figure {min(unknown)!r}. Choose from: {', '.join(drawings)}.")
    warnings.simplefilter("ignore", sf.FitWarning)
    for name in sys.argv[1:] or drawings:
        start, figure = time.process_time(), Figure((11, 3.6), dpi=80, layout="constrained")
        with one_thread():
            drawings[name](figure)
        with atomic_write(FOLDER / f"{name}.png") as file:
            figure.savefig(file, format="png", metadata={"Software": None})
        print(f"{name}.png: {time.process_time() - start:.0f} s of CPU")


if __name__ == "__main__":
    main()
