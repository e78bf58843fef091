"""Process models: beside SciPy's least squares from several starts, and at size."""

import time
import warnings

import numpy as np
from scipy.optimize import least_squares

import statefit as sf
from benchmarks.plant_tests import Path, error, steps
from benchmarks.timing import best

ROWS, PLANTS = 2000, 20


def draw(seed, lags, rows=ROWS, width=1):
    rng = np.random.default_rng(seed)

    def path():
        first = rng.uniform(10, 80)
        return Path(rng.uniform(0.5, 2), rng.uniform(0, 2) * first, [(first / 4**k,) for k in range(lags)])

    paths = [[path() for _ in range(width)] for _ in range(width)]
    u = rng.choice([-1.0, 1.0], (rows // 25, width)).repeat(25, axis=0)
    u[:25] = 0
    y = np.column_stack([sum(one.run(v) for one, v in zip(row, u.T, strict=True)) for row in paths])
    return paths, y + 0.05 * y.std() * rng.standard_normal(y.shape), u


def by_scipy(y, u, lags, starts):
    """What users write: least squares around lfilter, from dead times spread over the range that they may have."""

    def path(v):
        return Path(v[0], abs(v[2]), [(np.exp(np.clip(log, -3, 9)),) for log in v[3:]])

    fits = (
        least_squares(
            lambda v: path(v).run(u[:, 0]) + v[1] - y[:, 0],
            [1, 0, dead, *np.log(30 / 4.0 ** np.arange(lags))],
            method="lm",
        )
        for dead in (np.arange(starts) + 0.5) * 160 / starts
    )
    return path(min(fits, key=lambda fit: fit.cost).x)


def timed(job, cases):
    """The mean seconds, and how many step responses are within 5%."""
    seconds = right = 0
    for paths, y, u in cases:
        truth, start = steps(paths, 500), time.process_time()
        step = job(y, u)
        seconds, right = seconds + time.process_time() - start, right + (error(step(), truth) < 0.05)
    return seconds / len(cases), right


def main():
    warnings.simplefilter("ignore")
    sf.fit(*draw(0, 2)[1:]).pid()

    def ours(**options):
        return lambda y, u: (lambda model: lambda: model.step(500))(sf.fit(y, u, **options))

    print(f"{'job':46}{'seconds':>9}   right of {PLANTS}")
    for lags in 1, 2:
        cases = [draw(seed, lags) for seed in range(PLANTS)]
        jobs = {
            "form given": ours(structure=sf.Process(lags=lags)),
            "form chosen": ours(structure=sf.Process()),
            "no settings": ours(),
        }
        for starts in 1, 2, 4, 8:
            jobs[f"SciPy from {starts} starts"] = lambda y, u, n=starts, lags=lags: (
                lambda path: lambda: steps([[path]], 500)
            )(by_scipy(y, u, lags, n))
        for name, job in jobs.items():
            seconds, right = timed(job, cases)
            print(f"{f'{lags} lags, {ROWS} rows: {name}':46}{seconds:9.3f}   {right}")
    for rows, width in (20_000, 1), (200_000, 1), (2_000_000, 1), (20_000, 4):
        seconds, right = timed(ours(structure=sf.Process()), [draw(0, 1, rows, width)])
        print(f"{f'{width} x {width}, {rows} rows: form chosen':46}{seconds:9.3f}   {right} of 1")
    model = sf.fit(*draw(0, 2)[1:])
    print(f"{'pid':46}{best(model.pid):9.3f}")


if __name__ == "__main__":
    main()
