"""Time every public operation, by function and by command, small and large. Run `python -m benchmarks.operations`.

Each size runs in a new process with nothing compiled, so a first call pays for whatever it is the first to need.
"""

import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import statefit as sf
from benchmarks.timing import seconds

SIZES = {"small": (4, 2, 2000), "large": (20, 5, 100_000)}  # order, inputs and outputs each, samples
METHODS = ["auto", "subspace", "pem", "em", "moments", "sgd", "regression", "prefiltered", "full-state"]


def fitting(data, order):
    for method in METHODS:
        yield f"fit, {method}", partial(sf.fit, data, order=None if method == "full-state" else order, method=method)
    yield "fit, order chosen", partial(sf.fit, data)
    yield "fit, for simulation", partial(sf.fit, data, order=order, focus="simulation")
    yield "Summary and fit", lambda: sf.fit(sf.Summary(len(data.outputs), len(data.inputs)).update(data), order=order)
    yield "stabilisation", partial(sf.stabilisation, data)
    yield "stabilise", partial(sf.stabilise, data, horizon=8)
    yield "markov_estimates, ho_kalman", lambda: sf.ho_kalman(sf.markov_estimates(data, horizon=8), order=order)


def using(model, data):
    hertz = np.linspace(0.01, 4.9, 200)
    yield "print", partial(str, model)
    yield "simulate", partial(model.simulate, data.u)
    yield "predict, 10 steps", partial(model.predict, data, 10)
    yield "compare", partial(sf.compare, model, data)
    yield "validate", partial(sf.validate, model, data)
    yield "filter", partial(model.filter, data)
    yield "smooth", partial(model.smooth, data)
    yield "forecast", partial(model.forecast, data, data.u[:100])
    yield "tracker, 1,000 samples", lambda: list(map(model.tracker().update, data.y[:1000], data.u[:1000]))
    yield "lqr, lqg", lambda: (model.lqr(), model.lqg())
    yield "pid, PI", model.pid
    yield "pid, PID", partial(model.pid, "PID")
    yield "path, the nearest", model.path
    yield "step_std", partial(model.step_std, 100)
    yield "bode", partial(model.bode, hertz)
    yield "modes, poles_std, zeros", lambda: (model.modes(), model.poles_std, model.zeros)
    yield "sample", partial(model.sample, 100)
    yield "reduce, modal_form", lambda: (model.reduce(model.order // 2), model.modal_form())
    yield "to_continuous", model.to_continuous
    yield "to_control, to_scipy", lambda: (model.to_control(), model.to_scipy())
    yield "save", partial(model.save, "model.json")
    yield "load", partial(sf.load, "model.json")
    yield "write_report", partial(sf.write_report, "report.html", model, data, held_out=False)


def commands(data):
    header = ",".join((*data.outputs, *data.inputs))
    np.savetxt("log.csv", np.hstack([data.y, data.u]), "%.6f", ",", header=header, comments="")
    yield "read", partial(sf.read, "log.csv", outputs=data.outputs, inputs=data.inputs)
    fit = f"fit log.csv --outputs {','.join(data.outputs)} --inputs {','.join(data.inputs)}"
    calls = {
        "--help": "--help",
        "inspect": "inspect log.csv",
        "fit": fit,
        "fit --stream": f"{fit} --stream",
        "fit --report": f"{fit} --report report.html",
        "compare": "compare model.json log.csv --dt 0.1",
        "simulate": "simulate model.json log.csv --dt 0.1 --out simulated.csv",
        "demo": "demo",
    }
    for name, call in calls.items():
        words = [sys.executable, "-m", "statefit", *call.split()]
        yield f"statefit {name}", partial(subprocess.run, words, check=True, capture_output=True)


def jobs(order, channels, samples):
    rng = np.random.default_rng(0)
    truth = sf.systems.random_well_behaved(order, channels, channels)
    data = sf.systems.simulate(truth, rng.standard_normal((samples, channels)), process=0.1, sensor=0.3, seed=1)
    data = data.replace(dt=0.1)
    yield from fitting(data, order)
    yield from using(sf.fit(data, order=order), data)
    yield from commands(data)


def main():
    if len(sys.argv) == 1:
        for size in SIZES:
            with TemporaryDirectory() as folder:
                settings = {"NUMBA_CACHE_DIR": folder, "PYTHONPATH": str(Path(__file__).parents[1])}
                words = [sys.executable, "-m", "benchmarks.operations", size]
                subprocess.run(words, cwd=folder, env=os.environ | settings, check=True)
        return
    warnings.simplefilter("ignore")
    order, channels, samples = SIZES[sys.argv[1]]
    print(f"{f'Order {order}, {channels}x{channels}, {samples:,} samples':36}{'first s':>9}{'again s':>9}")
    for name, job in jobs(order, channels, samples):
        print(f"  {name:34}{seconds(job):9.3f}{seconds(job):9.3f}", flush=True)


if __name__ == "__main__":
    main()
