"""The paths that have one part more or less than a given one, each started near it."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from statefit.structures.process.path import MOST_LAGS, Path


def other_paths(path: Path, span: float) -> Iterator[Path]:
    """`span` is the length of the record."""
    j, dead, zeros, integrates, lags = path.input, path.dead, path.zeros, path.integrates, path.lags
    sizes = abs(lags) if len(lags) else np.array([2.0])
    yield from (path._replace(zeros=other) for other in (zeros - 1, zeros + 1) if 0 <= other < path.order)
    if len(lags) < MOST_LAGS:
        # A lag that was missing has been standing in the dead time, or in another lag.
        small = np.clip(dead / 2, sizes[-1] / 8, sizes[-1] / 2)
        yield Path.of(j, max(dead - small, 0.3 * dead), [*lags, small], zeros, integrates)
        if len(lags):
            for lag in sizes[-1] / 20, sizes[-1] / 2, sizes[0] * 5:
                yield Path.of(j, dead, [*lags, lag], path.order if lag > sizes[0] else zeros + 1, integrates)
    if path.order > 1 and len(lags):
        real = lags.imag == 0
        if not real.all():  # a pair becomes one lag, or goes
            yield Path.of(j, dead + sizes[~real][0] / 2, [*lags[real], sizes[~real][0]], max(zeros - 1, 0), integrates)
            yield from [Path.of(j, dead, lags[real], 0, integrates)] * bool(real.any() or integrates)
        for gone in np.flatnonzero(real):
            fastest = gone == len(lags) - 1
            if zeros:
                yield Path.of(j, dead, np.delete(lags, gone), zeros - 1, integrates)
            if fastest:
                yield Path.of(j, dead + sizes[gone], np.delete(lags, gone), zeros, integrates)
    if integrates and len(lags) < MOST_LAGS:
        yield Path.of(j, dead, [*lags, span / 3], zeros)
    elif not integrates and lags[0].imag == 0 and sizes[0] > span / 20:
        yield Path.of(j, dead, lags[1:], zeros, True)
    if sizes[-1] < 2:  # with a lag this short, the likelihood has a ridge at each whole sample
        yield from (path._replace(dead=dead + shift) for shift in (-1, 1) if dead + shift >= 0)


def with_ring(path: Path, ring: Path) -> Path | None:
    """The path's slowest lag, or its integrator, beside a resonance."""
    real = [lag for lag in path.lags if lag.imag == 0]
    if len(real) < len(path.times):
        return None
    return Path.of(path.input, path.dead, [*real[:1], *ring.lags], MOST_LAGS, path.integrates)
