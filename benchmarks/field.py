"""The default fit on simulated plant tests, beside least squares that is told the true form and the disturbances."""

import argparse
import time
import warnings

import numpy as np

import statefit as sf
from benchmarks import plant_tests


def judged(recipe, seed):
    """The error over the oracle's, whether that is wrong, and with no warning either; the coverage; the seconds."""
    case = plant_tests.draw(recipe, seed)
    truth = case.truth()
    best = plant_tests.error(plant_tests.steps(plant_tests.oracle(case), len(truth)), truth)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", sf.FitWarning)
        start = time.process_time()
        model = sf.fit(case.y, case.u)
        seconds = time.process_time() - start
    step, band = model.step(len(truth)), 1.96 * model.step_std(len(truth))
    error = plant_tests.error(step, truth)
    wrong = error > max(0.15, 3 * best)
    told = any(w.category is sf.FitWarning for w in caught) or error <= plant_tests.error(truth + band, truth)
    slack = 0.005 * np.sqrt(np.square(truth).mean(axis=(0, 2), keepdims=True))
    ratio = np.clip(error, 0.01, 1) / np.clip(best, 0.01, 1)
    return ratio, wrong, wrong and not told, (abs(step - truth) <= band + slack).mean(), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=1000)
    first = parser.parse_args().first_seed
    judged(plant_tests.Recipe(test="bump"), 0)  # compiles the loops
    groups = {
        "named kinds": [(recipe, first + k) for recipe in plant_tests.KINDS.values() for k in range(10)],
        "mixed": [(plant_tests.mixed(seed), seed) for seed in range(first, first + 150)],
    }
    print(f"{'tests':14}{'cases':>6}{'ratio':>7}{'wrong':>7}{'untold':>8}{'covered':>9}{'median s':>10}")
    for name, cases in groups.items():
        ratio, wrong, untold, covered, seconds = np.array([judged(*case) for case in cases]).T
        print(
            f"{name:14}{len(cases):6}{np.exp(np.log(ratio).mean()):7.2f}{wrong.sum():7.0f}{untold.sum():8.0f}"
            f"{covered.mean():9.0%}{np.median(seconds):10.2f}"
        )


if __name__ == "__main__":
    main()
