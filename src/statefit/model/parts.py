"""What a model is built from, and what must follow when one of those things is changed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.data.data import sample_time
from statefit.data.info import Info, Lazy
from statefit.model.chart import Uncertainty
from statefit.model.checks import checked_covariance
from statefit.model.curves.curves import CurvedPlant
from statefit.model.disturbance import Disturbance
from statefit.model.physical.physics import Physics
from statefit.model.process.transfer import Transfers

Rivals = Sequence[tuple[float, Any]]  # (weight, Model)


@dataclass(frozen=True)
class Parts:
    """The constructor's arguments, checked. Noise not given is None.

    The matrices have the plant's states only, and B and D a column for each tap. `process_covariance` has the
    disturbance's states too. `taps` is None where each input has one column, and `delay` is each input's longest lag.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float | None
    K: Array | None
    innovation_covariance: Array | None
    process_covariance: Array | None
    sensor_covariance: Array | None
    u0: Array
    y0: Array
    drift: Array
    delay: Array
    taps: Array | None
    disturbance: Disturbance | None
    transfers: Transfers | None
    physics: Physics | None
    curves: CurvedPlant | None
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]
    units: Mapping[str, str]
    info: Info
    uncertainty: Lazy[Uncertainty] | None
    rivals: Lazy[Rivals] | None

    def changed(self, changes: dict[str, Any]) -> dict[str, Any]:
        """The constructor's arguments with these changes, and without whatever they make untrue."""
        arguments = {field.name: getattr(self, field.name) for field in fields(self)}
        transfers, n = self.transfers, len(self.A)
        if changes.keys() & set("ABCD"):
            arguments |= {"uncertainty": None, "info": self.info.of_the_record()}
        if changes.keys() & {*"ABCD", "delay", "taps"}:
            arguments["rivals"], arguments["curves"], transfers = None, None, None
        if changes.keys() & {*"ABCD", "taps", "u0", "y0", "drift"} or changes.get("dt", self.dt) != self.dt:
            arguments["physics"] = None
        if changes.get("taps") is not None:
            arguments["delay"] = None
        if changes.keys() & {"process_covariance", "sensor_covariance"}:
            arguments |= {"K": None, "innovation_covariance": None}
        if "disturbance" in changes and self.process_covariance is not None:
            arguments["process_covariance"] = self.process_covariance[:n, :n]
        if changes.get("uncertainty", True) is None:
            arguments["rivals"] = None
            transfers = transfers and [[each and each.certain() for each in row] for row in transfers]
        if transfers and "dt" in changes:
            factor = (sample_time(changes["dt"]) or 1.0) / (self.dt or 1.0)
            transfers = [[each and each.stretched(factor) for each in row] for row in transfers]
        return arguments | {"transfers": transfers} | changes

    def joined(self) -> Parts:
        """The same, with the disturbance's states counted among the plant's. It has no error bars."""
        if (extra := self.disturbance) is None:
            return self
        (A, C), count = extra.beside(self.A, self.C), len(extra.A)
        K = self.K
        if K is not None or self.process_covariance is None:
            K = frozen(np.vstack([0 * self.C.T if K is None else K, extra.K]))
        B, drift = frozen(np.pad(self.B, [(0, count), (0, 0)])), frozen(np.pad(self.drift, (0, count)))
        gone: dict[str, Any] = dict.fromkeys(("disturbance", "transfers", "physics", "curves", "uncertainty", "rivals"))
        return replace(self, A=frozen(A), B=B, C=frozen(C), K=K, drift=drift, **gone)


def checked_disturbance(disturbance: Disturbance | None, outputs: int) -> Disturbance | None:
    """None for one that has no states."""
    if disturbance is None or not len(disturbance.A):
        return None
    if len(disturbance.C) != outputs:
        raise ValueError(f"The disturbance has {len(disturbance.C)} outputs, but the model has {outputs}.")
    return disturbance


def checked_process_noise(value: Any, order: int, disturbance: Disturbance | None) -> Array | None:
    """The covariance of w for the plant's and the disturbance's states. It may leave out the second."""
    extra = len(disturbance.A) if disturbance else 0
    if np.ndim(value) and len(value) == order:
        return frozen(np.pad(np.asarray(checked_covariance("process_covariance", value, order)), (0, extra)))
    return checked_covariance("process_covariance", value, order + extra)


def checked_rivals(rivals: Rivals | Lazy[Rivals] | None, outputs: int, inputs: int) -> Lazy[Rivals] | None:
    """Those that are not built yet are taken on trust."""
    if isinstance(rivals, Lazy) or not rivals:
        return rivals if isinstance(rivals, Lazy) else None
    weights = [float(weight) for weight, _ in rivals]
    if not (min(weights) >= 0 and sum(weights) < 1):
        raise ValueError(f"The weights of rivals must be positive and sum to less than 1, not {weights}.")
    if any((len(rival.outputs), len(rival.inputs)) != (outputs, inputs) for _, rival in rivals):
        raise ValueError("Each of the rivals must have the model's own outputs and inputs.")
    return Lazy.of(tuple(zip(weights, (rival for _, rival in rivals), strict=True)))
