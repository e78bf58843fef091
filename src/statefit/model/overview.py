"""What `print(model)` says: a title and a few labelled rows, however large the model is."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import counted, labelled, measured, number, score_label
from statefit.model.responses.modes import frequency_and_damping, frequency_unit, oscillating
from statefit.model.responses.steady import integrators, rate_std, steady
from statefit.model.system import System

_LISTED = 6  # channels that are named before the rest are only counted
_POLES = 12
_GAINS = 9


def title(system: System) -> str:
    info = system.info
    origin = f", fitted by {info.method!r} to {counted(info.samples, 'sample')}" if info.samples else ""
    step = f"dt {system.dt:.6g} s" if system.dt else "dt unknown"
    return f"{'Complex model' if system.is_complex else 'Model'} of order {system.order}{origin}, {step}"


def overview(system: System) -> list[list[str]]:
    """Rows of text cells; the first cell names the section that a row opens."""
    poles = pole_rows(system)
    if len(poles) > _POLES + 1:
        poles[_POLES:] = [[f"and {len(poles) - _POLES} that die out sooner: see .poles and .modes()"]]
    sections = {
        "outputs": [[listed([labelled(name, system.units) for name in system.outputs])]],
        "inputs": [[listed([labelled(name, system.units) for name in system.inputs]) or "none"]],
        "dead time": [[dead_time(system)]] if system.delay.any() else [],
        "poles": poles,
        "gain": gain_rows(system) if system.D.size <= _GAINS else [[f"{system.D.size} entries: see .gain"]],
        "fit": _fit_rows(system),
        "notes": [[str(note)] for note in system.info.notes],
    }
    return [[name * (i == 0), *row] for name, rows in sections.items() for i, row in enumerate(rows)]


def listed(items: Sequence[str]) -> str:
    shown = items if len(items) <= _LISTED else [*items[: _LISTED - 2], f"and {len(items) - _LISTED + 2} more"]
    return ", ".join(shown)


def duration(samples: float, dt: float | None) -> str:
    return f"{number(samples * dt)} s" if dt else f"{number(samples)} samples"


def dead_time(system: System) -> str:
    return listed(
        [
            f"{name}: {counted(lag, 'sample')}" + (f" ({duration(lag, system.dt)})" if system.dt else "")
            for name, lag in zip(system.inputs, system.delay, strict=True)
            if lag
        ]
    )


def pole_rows(system: System, std: Array | None = None) -> list[list[str]]:
    """Each pole or pair with its meaning, slowest first; and its standard error, if those are given."""
    at_one, turning, real = integrators(system), oscillating(system), not system.is_complex
    rows = []
    for i, pole in enumerate(system.poles):
        if real and (turning & (system.poles == pole.conjugate())).any():
            continue
        digits = int(np.clip(2 - np.log10(abs(1 - abs(pole)) + 1e-300), 3, 6)) + 1
        value = f"{pole.real:.{digits}g}"
        if turning[i] or (at_one[i] and abs(pole.imag) > 1e-7):
            sign = "±" if real and turning[i] else "-" if pole.imag < 0 else "+"
            value += f" {sign} {abs(pole.imag):.4g}j"
        meaning = "integrator" if at_one[i] else _meaning(system, pole, turning[i])
        if at_one[i] and abs(pole - 1) * system.info.samples > 1:
            meaning += ", as far as the data can tell"
        rows.append([value, meaning] if std is None else [value, number(std[i], 2), meaning])
    return rows


def _meaning(system: System, pole: complex, turning: bool) -> str:
    if abs(pole) < 1e-7:
        return "one sample of delay"
    decay = -np.log(abs(pole))
    if turning:
        frequency, damping = frequency_and_damping(pole, system.dt)
        words = [f"{number(frequency, 4)} {frequency_unit(system)}"]
        words += ["undamped" if abs(decay) < 1e-7 else f"damping {number(damping)}"]
    else:
        words = ["changes sign each sample"] if pole.real < 0 else []
        words += [f"time constant {duration(1 / decay, system.dt)}"] if decay > 0 else []
    if decay < -1e-7 or not words:
        words.append(f"unstable: doubles in {duration(np.log(2) / -decay, system.dt)}")
    return ", ".join(words)


def gain_rows(system: System, arrow: str = "->") -> list[list[str]]:
    """The steady-state gain from each input to each output; for an integrator, how fast it ramps."""
    if not system.inputs:
        return []
    _, integrations, rate = steady(system)
    std = rate_std(system, integrations) if system.parts.uncertainty else np.zeros(rate.shape)
    rows = []
    for (i, j), k in np.ndenumerate(integrations):
        scale = (system.dt or 1.0) ** k
        value = measured(rate[i, j].item() / scale, std[i, j] / scale)
        if k:
            times = {1: "", 2: " twice"}.get(k, f" {k} times")
            value = f"integrates{times}: {value} per {'s' if system.dt else 'sample'}" + f"^{k}" * int(k > 1)
        rows.append([f"{system.inputs[j]} {arrow} {system.outputs[i]}", value])
    return rows


def _fit_rows(system: System) -> list[list[str]]:
    if (score := system.info.score) is None:
        return []
    pairs = [(fit, name) for fit, name in zip(score.fit, system.outputs, strict=True) if not np.isnan(fit)]
    if len(pairs) > _LISTED:
        (low, worst), (high, best) = min(pairs), max(pairs)
        middle = np.median([fit for fit, _ in pairs])
        fits = f"median {middle:.1f}%, from {low:.1f}% ({worst}) to {high:.1f}% ({best})"
    else:
        fits = ", ".join(f"{name} {fit:.1f}%" for fit, name in pairs)
    return [[f"{fits} ({score_label(score.horizon)}, on the training data)"]] if pairs else []
