"""Measured records: fit on one part, simulate the other with no help from its outputs but a start."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

Array = np.ndarray
RECORDS = Path(os.environ.get("STATEFIT_DATA", Path(__file__).resolve().parents[2] / "shared" / "data")) / "records"
# By case: the order that the peers were told, and each one's misfit on standardised channels. A case in which none of
# them does a fifth better than a constant is left out.
CASES = json.loads(Path(__file__).with_name("measured_peers.json").read_text())
# Every third plant is kept out of sight while the fit is developed, so that its figure is not a tuned one.
SET_ASIDE = frozenset(sorted({case.partition("/")[0] for case in CASES})[1::3])


@dataclass(frozen=True)
class Split:
    u: Array
    y: Array
    u_test: Array
    y_test: Array


def load(case: str, folder: Path = RECORDS) -> Split:
    """Scored on the source's own test record where it has one, else the last 30%. NAME/back is the other way round."""
    name, _, back = case.partition("/")
    file = np.load(folder / f"{name}.npz")
    u, y = file["u"], file["y"]
    if "u_test" in file:
        return Split(file["u_test"], file["y_test"], u, y) if back else Split(u, y, file["u_test"], file["y_test"])
    cut = round((0.3 if back else 0.7) * len(y))
    return Split(u[cut:], y[cut:], u[:cut], y[:cut]) if back else Split(u[:cut], y[:cut], u[cut:], y[cut:])


def misfit(y: Array, simulated: Array, A: Array, C: Array) -> float:
    """RMS simulation error over each output's spread, averaged; the best initial state is added.

    100 * (1 - misfit) is the usual "fit" percentage. 1, the score of a constant, is the cap.
    """
    spread = y.std(axis=0)
    free, term = np.empty((len(y), *C.shape)), C / spread[:, None]
    with np.errstate(all="ignore"):
        for t in range(len(y)):
            free[t], term = term, term @ A
        basis, miss = free.reshape(y.size, len(A)), ((y - simulated) / spread).ravel()
    if not (np.isfinite(basis).all() and np.isfinite(miss).all()):
        return 1.0
    miss = miss - basis @ np.linalg.lstsq(basis, miss, rcond=None)[0]
    return min(1.0, float(np.sqrt((miss.clip(-1e9, 1e9).reshape(y.shape) ** 2).mean(axis=0)).mean()))
