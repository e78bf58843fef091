"""What the default fit answers on measured records and simulated plant tests, and how that differs between commits.

python -m benchmarks.answers                    this checkout
python -m benchmarks.answers main HEAD          two commits, side by side
python -m benchmarks.answers main . --only pi   a commit and this checkout, on the cases whose names hold "pi"
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import plant_tests

ROOT = Path(__file__).resolve().parents[1]
RECORDS = Path(os.environ.get("STATEFIT_DATA", ROOT.parent / "shared" / "data")) / "records"


def measured(sf, file):
    """The model of a record's first 70%, and the misfit of its simulation of the rest."""
    data = sf.Data(file["y"], file["u"])
    train, test = (data, sf.Data(file["y_test"], file["u_test"])) if "u_test" in file else data.split(0.7)
    return train, lambda model: 1 - sf.compare(model, test).fit.mean() / 100


def simulated(sf, recipe, seed):
    """A plant test, and the error of a model's step response."""
    case = plant_tests.draw(recipe, seed)
    truth = case.truth()
    return sf.Data(case.y, case.u), lambda model: plant_tests.error(model.step(len(truth)), truth)


def cases(sf, seeds):
    for path in sorted(RECORDS.glob("*.npz")):
        file = np.load(path)
        if "u" in file and file["u"].size and file["y"].shape[1] <= 12 and "breaks" not in file:
            yield path.stem, partial(measured, sf, file)
    for seed in seeds:
        for kind, recipe in (plant_tests.KINDS | {"mixed": plant_tests.mixed(seed)}).items():
            yield f"{kind} {seed}", partial(simulated, sf, recipe, seed)


def answers(seeds, only):
    import statefit as sf

    warnings.simplefilter("ignore")
    sf.fit(simulated(sf, plant_tests.Recipe(test="bump"), 0)[0]).step(5)  # compiles the loops
    for name, make in cases(sf, seeds):
        if only in name:
            data, judge = make()
            start = time.process_time()
            model = sf.fit(data)
            seconds = time.process_time() - start
            yield name, {"error": judge(model), "order": model.order, "delay": model.delay.tolist(), "s": seconds}


def of_commit(commit, arguments):
    """The answers of a commit's source, or of this checkout for ".", from a process of their own."""
    with tempfile.TemporaryDirectory() as folder:
        if commit != ".":
            archive = subprocess.check_output(["git", "archive", commit, "src"], cwd=ROOT)
            subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        environment = os.environ | {"PYTHONPATH": str(Path(ROOT if commit == "." else folder) / "src")}
        command = [sys.executable, "-m", "benchmarks.answers", "--json", *arguments]
        return json.loads(subprocess.check_output(command, cwd=ROOT, env=environment))


def cells(row):
    return f"{row['error']:9.4f}{row['order']:6}  {','.join(map(str, row['delay'])):12}{row['s']:8.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("commits", nargs="*", help='commits to compare; "." is this checkout')
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", default="")
    parser.add_argument("--json", action="store_true")
    args = parser.parse_args()
    passed = [f"--first-seed={args.first_seed}", f"--seeds={args.seeds}", f"--only={args.only}"]
    seeds = range(args.first_seed, args.first_seed + args.seeds)
    runs = [of_commit(commit, passed) for commit in args.commits] or [dict(answers(seeds, args.only))]
    if args.json:
        print(json.dumps(runs[0]))
        return
    print(f"{'case':22}" + f"{'error':>9}{'order':>6}  {'dead time':12}{'seconds':>8}" * len(runs))
    for name, first in runs[0].items():
        same = all(cells(run[name] | {"s": 0}) == cells(first | {"s": 0}) for run in runs)
        print(f"{name:22}" + "".join(cells(run[name]) for run in runs) + "  differs" * (not same))
    for label, run in zip(args.commits or ["."], runs, strict=True):
        errors, seconds = np.array([(row["error"], row["s"]) for row in run.values()]).T
        mean = np.exp(np.log(errors.clip(0.01, 1)).mean())
        print(f"{label}: geometric mean error {mean:.4f}; {seconds.sum():.1f} s, median {np.median(seconds):.2f} s")


if __name__ == "__main__":
    main()
