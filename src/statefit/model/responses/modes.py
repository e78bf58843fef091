"""Modes of vibration: frequency, damping and shape, with standard errors."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from statefit.basics.arrays import Array
from statefit.basics.tables import as_html, as_text, lasting, measured
from statefit.model.responses.poles import eigenvectors, pole_changes, pushes
from statefit.model.responses.steady import integrators
from statefit.model.system import System

SLOW = 0.1  # hertz, below which a period is easier to read than a frequency


@dataclass(frozen=True, eq=False)
class Mode:
    """One oscillation. Its pole in continuous time is s = log(pole) / dt, or `pole` itself if the model is continuous.

    frequency: the natural frequency |s| / 2 pi, in hertz, or in cycles per sample where `dt` is unknown.
    damping: the ratio -Re(s) / |s|; negative if the oscillation grows.
    shape: its complex amplitude at each output, scaled so that the largest is 1.
    The standard errors are NaN where the model has no error bars.
    """

    frequency: float
    damping: float
    shape: Array = field(repr=False)
    frequency_std: float
    damping_std: float
    shape_std: Array = field(repr=False)
    pole: complex


class Modes(list[Mode]):
    """A list of modes that prints as a table. A value after ± is one standard error."""

    def __init__(self, modes: list[Mode], outputs: tuple[str, ...], dt: float | None) -> None:
        super().__init__(sorted(modes, key=lambda mode: mode.frequency))
        self.outputs, self.unit, self.dt = outputs, "Hz" if dt else "cycles/sample", dt

    def rows(self) -> list[list[str]]:
        """The table as text cells, header first."""
        slow = bool(self.dt) and any(abs(mode.frequency) < SLOW for mode in self)
        header = ["mode", f"frequency [{self.unit}]", *["period"] * slow, "damping [%]", "largest at"]
        return [header] + [
            [
                str(place),
                measured(mode.frequency, mode.frequency_std),
                *[period(mode.frequency, mode.frequency_std, self.dt)] * slow,
                measured(100 * mode.damping, 100 * mode.damping_std),
                self.outputs[np.nanargmax(abs(mode.shape))],
            ]
            for place, mode in enumerate(self, 1)
        ]

    def shape_rows(self) -> list[list[str]]:
        """The shapes as text cells, header first: each entry's size, negative where it moves against the largest."""
        header = ["shape at", *(f"mode {place}" for place in range(1, len(self) + 1))]
        sizes = [np.copysign(abs(mode.shape), mode.shape.real) for mode in self]
        return [header] + [[name, *(f"{size[i]: .3f}" for size in sizes)] for i, name in enumerate(self.outputs)]

    def __repr__(self) -> str:
        return as_text(self.rows()) if self else "No modes: nothing oscillates."

    def _repr_html_(self) -> str:
        return as_html(self.rows(), "Modes", header=True)


def period(frequency: float, std: float, dt: float | None) -> str:
    """The period in a unit that suits it, with its standard error."""
    return lasting(1 / abs(frequency), dt, std / frequency**2)


def frequency_errors(pole: complex, changes: Array, dt: float | None) -> tuple[float, float]:
    """Standard errors of `frequency_and_damping`, from the pole's change along each direction of the uncertainty."""
    return natural_errors(np.log(complex(pole)) / (dt or 1.0), changes / (pole * (dt or 1.0)))


def natural_errors(s: complex, changes: Array) -> tuple[float, float]:
    """Standard errors of `natural`, from the change of s along each direction of the uncertainty."""
    frequency, damping = natural(s)
    # The relative change of s: its real part stretches the frequency, its imaginary part turns s.
    relative = changes / s
    stretch, turn = float(np.linalg.norm(relative.real)), float(np.linalg.norm(relative.imag))
    return abs(frequency) * stretch, _unrounded(max(1 - damping**2, 0) ** 0.5 * turn)


def _unrounded(damping: float) -> float:
    """A cycle's poles are on the circle by construction, and off it by rounding alone."""
    return float(damping) if abs(damping) > 1e-11 else 0.0


def frequency_unit(system: System) -> str:
    return "Hz" if system.dt else "cycles/sample"


def frequency_and_damping(pole: complex, dt: float | None) -> tuple[float, float]:
    """Natural frequency and damping ratio of a sampled model's pole."""
    return natural(np.log(complex(pole)) / (dt or 1.0))


def natural(s: complex) -> tuple[float, float]:
    """Natural frequency and damping ratio of a pole in continuous time. Below the real axis the first is negative."""
    return float(np.copysign(abs(s), s.imag) / (2 * np.pi)), _unrounded(-s.real / abs(s))


def oscillating(system: System) -> Array:
    """Which of `system.poles` are modes: one of each complex pair, or all that turn in a complex system."""
    # Rounding splits a repeated real pole into a pair, by the root of the precision.
    turns = system.poles.imag if not system.is_complex else abs(system.poles.imag)
    return (turns > 1e-4 * abs(np.log(abs(system.poles) + 1e-300))) & (turns > 1e-12) & ~integrators(system)


def modes(system: System) -> Modes:
    """The modes by rising frequency. Real poles are left out, and so are those above all of `info.bandwidths`."""
    excited = abs(np.angle(system.poles)) <= 2 * np.pi * max(system.info.bandwidths, default=0.5)
    chosen = np.flatnonzero(oscillating(system) & excited)
    if not chosen.size:
        return Modes([], system.outputs, system.dt)
    left, right = eigenvectors(system)
    shapes = system.parts.C @ right
    changes = pole_changes(system) if system.parts.uncertainty else np.full((1, system.order), np.nan)
    found = []
    for i in chosen:
        pole, peak = complex(system.poles[i]), abs(shapes[:, i]).argmax()
        frequency, damping = frequency_and_damping(pole, system.dt)
        shape, shape_std = shapes[:, i] / (shapes[peak, i] or 1), np.full(len(shapes), np.nan)
        if system.parts.uncertainty:
            with np.errstate(all="ignore"):  # the shapes of a repeated mode are not defined
                mixing = 1 / ((pole - system.poles) * np.einsum("ij,ji->i", left, right))
                mixing[i] = 0
                pushed = pushes(system, right[:, i]) / shapes[peak, i]
                change = pushed[:, system.order :] + pushed[:, : system.order] @ (shapes * mixing @ left).T
                shape_std = np.linalg.norm(change - change[:, [peak]] * shape, axis=0)
        frequency_std, damping_std = frequency_errors(pole, changes[:, i], system.dt)
        found.append(Mode(frequency, damping, shape, frequency_std, damping_std, shape_std, pole))
    return Modes(found, system.outputs, system.dt)
