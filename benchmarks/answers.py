"""What `fit` answers on plant tests, rigs and measured records, and how that differs between commits.

python -m benchmarks.answers                            this checkout
python -m benchmarks.answers main .                     a commit beside this checkout
python -m benchmarks.answers --sets rigs --process      only the rigs, by process models
python -m benchmarks.answers --only pi- --out a.json    the cases whose names hold "pi-", recorded in a file
python -m benchmarks.answers a.json b.json              two recorded runs

The sets are `plants` (linear plant tests, beside least squares that is told the true form), `rigs` (curved plants,
routine logs and servos, judged by the true loop), `measured` (public records, beside the best of five peers) and
`aside` (the third of those that is kept out of sight during development).
"""

import argparse
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import measured, plant_tests, rigs

ROOT = Path(__file__).resolve().parents[1]
DRAWN = ROOT / "build" / "cases"  # simulated cases and their oracles, which take longer than the fits
FLOOR = 0.01  # errors under 1% of the step response count as 1%


def remembered(name, make):
    file = DRAWN / f"{name}.pickle"
    if not file.exists():
        DRAWN.mkdir(parents=True, exist_ok=True)
        (part := file.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(make()))
        part.replace(file)
    return pickle.loads(file.read_bytes())


def plant_test(kind, seed):
    """A record, and the function that judges its model."""

    def drawn():
        case = plant_tests.draw(plant_tests.KINDS.get(kind) or plant_tests.mixed(seed), seed)
        truth = case.truth()
        return case, truth, plant_tests.error(plant_tests.steps(plant_tests.oracle(case), len(truth)), truth)

    case, truth, best = remembered(f"plant {kind} {seed}", drawn)

    def judge(sf, model, caught):
        step, band = model.step(len(truth)), 1.96 * model.step_std(len(truth))
        error, slack = plant_tests.error(step, truth), FLOOR / 2 * np.sqrt((truth**2).mean(axis=(0, 2), keepdims=True))
        wrong = error > max(0.15, 3 * best)
        misleading = wrong and not caught and error > plant_tests.error(truth + band, truth)
        return {
            "ratio": np.clip(error, FLOOR, 1) / np.clip(best, FLOOR, 1),
            "covered": (abs(step - truth) <= band + slack).mean(),
            "marks": ["wrong"] * wrong + ["misleading"] * misleading,
        }

    return [(case.y, case.u)], judge


def rig(kind, seed):
    def drawn():
        case = rigs.draw(kind, seed)
        return case, rigs.best_settings(case.truths, case.controller)

    case, (kc, ti, _) = remembered(f"rig {kind} {seed}", drawn)

    def judge(sf, model, caught):
        try:
            pid = model.pid(case.controller)
        except ValueError:
            return {"marks": ["timid", "refused"]}
        peak = rigs.peak(np.array([rigs.response(path) for path in case.truths]), pid.kc, pid.ti, pid.td).item()
        action, unsafe = pid.kc / pid.ti / (kc / ti), peak > rigs.UNSAFE_PEAK
        marks = ["unsafe"] + ["dangerous"] * (not caught) if unsafe else ["timid"] * bool(action < rigs.TIMID_SHARE)
        return {"peak": min(peak, 99), "action": action, "marks": marks}

    return case.logs, judge


def record(case):
    split = measured.load(case)
    best = min(value for peer, value in measured.CASES[case].items() if peer != "order")

    def judge(sf, model, caught):
        n = model.order
        linear = curved = measured.misfit(split.y_test, model.simulate(split.u_test), model.A[:n, :n], model.C[:, :n])
        if curves := getattr(model, "curves", None):
            left = sf.compare(curves, sf.Data(split.y_test, split.u_test)).output - split.y_test
            curved = min(1.0, np.sqrt(np.nanmean((left / split.y_test.std(axis=0)) ** 2, axis=0)).mean())
        marks = ["far behind"] * (linear > 1.5 * best) + ["harmed"] * bool(not curved < 1.2 * linear)
        return {"ratio": linear / best, "with curves": curved / best, "marks": marks}

    return [(split.y, split.u)], judge


def cases(sets, seeds):
    """The set, the name and the maker of each case."""
    for seed in seeds if "plants" in sets else ():
        for kind in plant_tests.KINDS:
            yield "plants", f"{kind} {seed}", partial(plant_test, kind, seed)
        for other in range(5 * seed, 5 * seed + 5):
            yield "plants", f"mixed {other}", partial(plant_test, "mixed", other)
    for seed in seeds if "rigs" in sets else ():
        for kind in rigs.KINDS:
            yield "rigs", f"{kind} {seed}", partial(rig, kind, seed)
    for case in measured.CASES if measured.RECORDS.is_dir() else ():
        if (group := "aside" if case.partition("/")[0] in measured.SET_ASIDE else "measured") in sets:
            yield group, case, partial(record, case)


def answers(args):
    import statefit as sf

    for recipe in plant_tests.Recipe(test="bump"), plant_tests.Recipe(trouble="drift"):  # loads the compiled loops
        sf.fit((case := plant_tests.draw(recipe, 0)).y, case.u).step_std(5)
    for group, name, make in cases(args.sets, range(args.first_seed, args.first_seed + args.seeds)):
        if not re.search(args.only, name):
            continue
        logs, judge = make()
        if args.process and group != "plants" and np.size(logs[0][0]) > len(logs[0][0]):
            continue
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", sf.FitWarning)
            start = time.process_time()
            try:
                model = sf.fit([sf.Data(y, u) for y, u in logs], structure=sf.Process() if args.process else None)
                answer = {"seconds": time.process_time() - start} | judge(sf, model, caught)
            except Exception as failure:
                yield name, {"set": group, "form": repr(failure)[:80], "marks": ["failed"]}
                continue
        form = model.info.candidates[0].label if model.info.candidates else f"order {model.order}"
        form += "".join(f" + {kind} curve" for kind in getattr(getattr(model, "curves", None), "kinds", ()))
        yield name, {"set": group, "form": form} | answer


def of_version(version, arguments):
    """The answers in a file, or those of a commit's source; "." is this checkout."""
    if version.endswith(".json"):
        return json.loads(Path(version).read_text())
    with tempfile.TemporaryDirectory() as folder:
        if version != ".":
            archive = subprocess.check_output(["git", "archive", version, "src"], cwd=ROOT)
            subprocess.run(["tar", "-xC", folder], input=archive, check=True)
        environment = os.environ | {"PYTHONPATH": str(Path(ROOT if version == "." else folder) / "src")}
        command = [sys.executable, "-m", "benchmarks.answers", f"--out={folder}/run.json", *arguments]
        subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, check=True)
        return json.loads(Path(folder, "run.json").read_text())


def figures(row):
    return [row[key] for key in ("ratio", "with curves", "peak", "action") if key in row]


def summary(rows):
    words = [f"{len(rows)} cases"]
    for key in "ratio", "with curves", "seconds":
        if values := [row[key] for row in rows if key in row]:
            words.append(f"{key} {np.exp(np.log(values).mean()):.3f}")
    words.append(f"in all {sum(row.get('seconds', 0) for row in rows):.0f} s")
    if covered := [row["covered"] for row in rows if "covered" in row]:
        words.append(f"covered {np.mean(covered):.1%}")
    marks = [mark for row in rows for mark in row["marks"]]
    return ", ".join(words + [f"{marks.count(mark)} {mark}" for mark in sorted(set(marks))])


def show(runs, labels, apart):
    """Each case that has a mark or whose figures differ by the share `apart`; then geometric means and counts."""
    names = [name for name in runs[0] if all(name in run for run in runs)]
    for name in names:
        rows, first = [run[name] for run in runs], figures(runs[0][name])
        same = all(len(figures(row)) == len(first) and np.allclose(figures(row), first, apart, 0) for row in rows)
        if rows[0]["set"] != "aside" and (not same or not apart or any(row["marks"] for row in rows)):
            for title, row in zip([name] + [""] * len(rows), rows, strict=False):
                numbers = "".join(f"{value:7.2f}" for value in figures(row))
                print(f"{title:26}{numbers:14}{row.get('seconds', 0):6.2f} s  {row['form'][:90]}", *row["marks"])
    for group in dict.fromkeys(runs[0][name]["set"] for name in names):
        for label, run in zip(labels, runs, strict=True):
            print(f"{group}, {label}: {summary([run[name] for name in names if run[name]['set'] == group])}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("versions", nargs="*", help='commits or recorded runs to compare; "." is this checkout')
    parser.add_argument("--sets", nargs="+", default=["plants", "rigs", "measured"])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--only", default="", help="a regular expression for the names of cases")
    parser.add_argument("--process", action="store_true", help="ask for a process model")
    parser.add_argument("--apart", type=float, default=0.1, help="list cases that differ by this share; 0 lists all")
    parser.add_argument("--out", help="a .json file to record this checkout's answers in")
    args = parser.parse_args()
    passed = [f"--first-seed={args.first_seed}", f"--seeds={args.seeds}", f"--only={args.only}", "--sets", *args.sets]
    runs = [of_version(one, passed + ["--process"] * args.process) for one in args.versions] or [dict(answers(args))]
    if args.out:
        Path(args.out).write_text(json.dumps(runs[-1], default=float))
    show(runs, args.versions or ["."], args.apart)


if __name__ == "__main__":
    main()
