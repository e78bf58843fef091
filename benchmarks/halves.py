"""Are the error bars honest on measured plants? Two fits to separate halves of a record should agree within them.

python -m benchmarks.halves [--process] [--aside]

The figure is the share of the step responses' points at which the two differ by less than 1.96 times the root of the
sum of their variances. Honest bands give 95%; a plant that changes between the halves gives less.
"""

import argparse
import warnings

import numpy as np

import statefit as sf
from benchmarks import measured

POINTS = 40  # of each step response, evenly spaced on a log scale


def agreement(name, structure):
    file = np.load(measured.RECORDS / f"{name}.npz")
    y, u, half = file["y"], file["u"], len(file["y"]) // 2
    if structure and y.shape[1] > 1:
        return None
    models = [sf.fit(y[rows], u[rows], structure=structure) for rows in (slice(half), slice(half, None))]
    count = min(max(half // 10, 10), 2000)
    rows = np.unique(np.geomspace(1, count - 1, POINTS).astype(int))
    (one, other), bands = ([getattr(model, what)(count)[rows] for model in models] for what in ("step", "step_std"))
    slack = 0.005 * abs(one).max(axis=0)  # a difference that nobody would see in a plot
    return float((abs(one - other) <= 1.96 * np.hypot(*bands) + slack).mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--process", action="store_true", help="ask for a process model, of records with one output")
    parser.add_argument("--aside", action="store_true", help="the records that are kept out of sight in development")
    args = parser.parse_args()
    warnings.simplefilter("ignore", sf.FitWarning)
    shares = []
    for name in sorted({case.partition("/")[0] for case in measured.CASES}) if measured.RECORDS.is_dir() else ():
        wanted = (name in measured.SET_ASIDE) == args.aside
        if wanted and (share := agreement(name, sf.Process() if args.process else None)) is not None:
            shares.append(share)
            print(f"{name:26}{share:6.0%}", flush=True)
    print(f"{len(shares)} records: {np.mean(shares):.0%} agree" if shares else f"No records in {measured.RECORDS}.")


if __name__ == "__main__":
    main()
