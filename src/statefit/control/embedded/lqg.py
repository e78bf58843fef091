"""An LQG controller as a C header, and whether it still does its job in `float`."""

from __future__ import annotations

from itertools import product

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.document import PathLike
from statefit.control.embedded.header import HeaderChannels, check_resolution, write_header
from statefit.control.multivariable.law import Law
from statefit.control.multivariable.nearest import PIVOTS
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.targets import Targets
from statefit.model.system import System

_MOST_LIMITED = 8  # inputs: the header has a table for each set of them that may be on a limit
_TOLERATED = 0.005  # the change that rounding may make in the closed loop's response, as a share of a step


def write_lqg(
    path: PathLike,
    system: System,
    observer: Observer,
    targets: Targets,
    law: Law,
    setpoint: Array,
    limits: tuple[Array, Array],
    output_scales: Array,
) -> None:
    if system.is_complex:
        raise ValueError("A C header needs a real model, and this one is complex.")
    (manipulated, measured), size = observer.roles, len(observer.A)
    moved, watched = ([system.inputs[j] for j in role] for role in observer.roles)
    levels, noise = np.maximum(abs(setpoint), abs(system.y0)), np.sqrt(system.innovation_covariance.diagonal())
    check_resolution(
        HeaderChannels(system.outputs, levels, noise),
        HeaderChannels(moved, system.u0[manipulated], limits[1] - limits[0]),
    )
    on_readings, on_inputs, constant = observer.settled()
    constants = {
        # As a change, a slow pole keeps its digits.
        "change": observer.A - np.eye(size),
        "B": observer.B,
        "C": observer.C,
        "D": observer.D,
        "K": observer.K,
        "drift": observer.drift,
        "law": law.on_givens,
        "law_on_past": law.on_line,
        "loop": law.loop,
        "direct_B": law.direct_B,
        "direct_D": law.direct_D,
        "ideal_inputs": targets.ideal.inputs,
        "start": np.column_stack([on_readings, on_inputs, constant]),
        "y0": system.y0,
        "u0": system.u0,
        "setpoint": setpoint,
        "low": limits[0],
        "high": limits[1],
        "near": law.near,
        "manipulated": manipulated,
        "measured": measured,
        "first": observer.firsts,
        "length": observer.taps.delay + 1,
        "tap_input": observer.taps.sources,
        "tap_lag": observer.taps.lags,
    }
    limited = targets.nearest.limited
    if len(limited):
        constants |= _limit_tables(targets, law, limited)
    if not size:  # C has no empty arrays, so a plant with no states gets one that does nothing
        constants |= {name: np.insert(constants[name], 0, 0, axis) for axis, names in _STATE_AXES for name in names}
        constants["change"] = np.zeros((1, 1))
    _check_rounding(system, observer, law, output_scales)
    sizes = {"states": size or 1, "outputs": len(setpoint), "moved": len(moved), "watched": len(watched)}
    sizes |= {"taps": len(observer.tap_places), "past": observer.length, "bounded": len(limited)}
    arguments = {"y": system.outputs, "measured": watched, "u": moved}
    write_header(
        path, "lqg", system, arguments, constants, **sizes, wait=law.wait, patience=law.patience, pivots=PIVOTS
    )


_STATE_AXES = (0, ("B", "K", "drift", "direct_B", "start")), (1, ("C", "law", "ideal_inputs"))


def _limit_tables(targets: Targets, law: Law, limited: Array) -> dict[str, Array]:
    """`Binding.wanted` and `Law.at_limits` for each set of binding limits, in the order of its bits."""
    if len(limited) > _MOST_LIMITED:
        raise ValueError(f"A C header can have limits on {_MOST_LIMITED} inputs, and this has them on {len(limited)}.")
    wanted, at_limits = [], []
    for bits in product([False, True], repeat=len(limited)):
        held = np.zeros(len(targets.nearest.low), bool)
        held[limited] = bits[::-1]
        binding = targets.nearest.binding(held)
        wanted.append(binding.wanted[: len(law.loop), limited])
        at_limits.append(law.at_limits(binding)[:, limited])
    return {"limited": limited, "wanted": np.array(wanted), "at_limits": np.array(at_limits)}


def _check_rounding(system: System, observer: Observer, law: Law, scales: Array) -> None:
    """Refuse a design whose closed loop changes when its numbers are off by the rounding error of `float`.

    Rounding in a sum acts as such an error in its terms, so this covers the arithmetic as well as the constants.
    """
    (m, size), p, manipulated = observer.C.shape, len(law.loop), observer.roles.manipulated
    angles = np.geomspace(1e-6, 3.0, 80)
    z = np.exp(1j * angles)[:, None, None]
    plant = system.frequency_response(angles / (2 * np.pi * (system.dt or 1.0)))[:, :, manipulated]
    sources = np.repeat(np.arange(len(observer.firsts)), observer.taps.delay + 1)
    line = z ** -(np.arange(observer.length) - observer.firsts[sources])[:, None] * (sources[:, None] == manipulated)
    acting = line[:, observer.tap_places]

    def closed_loop(change: Array, B: Array, C: Array, D: Array, K: Array, on_givens: Array, on_line: Array) -> Array:
        """From the setpoint and from a disturbance on each output, to the outputs."""
        estimate = [(z - 1) * np.eye(size) - change + K @ C, -(B - K @ D) @ acting - K @ plant]
        inputs = [-z * on_givens[:, :size], z**law.wait * np.eye(p) - on_line @ line]
        driving = np.block([[np.zeros((size, m)), K], [on_givens[:, -m - 1 : -1], np.zeros((p, m))]])
        return plant @ np.linalg.solve(np.block([estimate, inputs]), driving[None])[:, size:]

    exact = observer.A - np.eye(size), observer.B, observer.C, observer.D, observer.K, law.on_givens, law.on_line
    rng, spacing, response = np.random.default_rng(0), float(np.finfo(np.float32).eps), closed_loop(*exact)
    for _ in range(3):
        rounded = closed_loop(*(M * (1 + spacing / 2 * rng.uniform(-1, 1, M.shape)) for M in exact))
        if not (change := abs((rounded - response) / scales[:, None] * np.tile(scales, 2)).max()) < _TOLERATED:
            raise ValueError(
                f"C's float cannot hold this controller: rounding would change the loop's response by {change:.1%}. "
                "Design it on model.modal_form() or a model of lower order, raise R, or sample more slowly."
            )
