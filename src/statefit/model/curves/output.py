"""One output of a plant with curves. Inputs are scaled, times are in samples, and the output is in the user's units."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.curves.drive import Drive, stiffened
from statefit.model.curves.shape import Shape
from statefit.model.process.transfer import Transfer

_ROUNDS = 3  # of the search for a store's first state, which then has a hundredth of its range left to miss by
_NUDGE = 1e-5  # of a standard error


@dataclass(frozen=True)
class CurvedPath:
    """A drive, then numerator(s) exp(-dead_time s) / (s^integrates denominator(s)), as in a `Transfer`."""

    drive: Drive
    numerator: tuple[float, ...]
    denominator: tuple[float, ...]
    integrates: bool
    dead_time: float

    @classmethod
    def from_content(cls, saved: dict[str, Any]) -> CurvedPath:
        numerator, denominator = tuple(saved["numerator"]), tuple(saved["denominator"])
        return cls(Drive.from_content(saved["drive"]), numerator, denominator, saved["integrates"], saved["dead_time"])

    @property
    def lags(self) -> Array:
        """The time constants, longest first."""
        lags = -np.roots(self.denominator)
        return lags[np.argsort(-abs(lags), kind="stable")]

    def states(self, signal: Array, before: float, dead_time: float, count: int) -> Array:
        """`count` rows of s^k / denominator(s) times a signal that rested at `before`. k counts from -integrates."""
        from statefit.numerics.kernels.lags import respond

        out, D = np.empty((count, len(signal))), np.array(self.denominator)
        respond(D, self.integrates, dead_time, signal, np.array([before]), np.array([0, len(signal)]), out)
        return out / (D[-1] ** (1 / max(len(D) - 1, 1))) ** (np.arange(count)[:, None] - self.integrates)

    def respond(self, u: Array, start: float | None = None) -> Array:
        """From rest at the first inputs. An integrator starts at zero, and moves unless its input is zero.

        start: the state that a curved loss first sees. The linear part of that start is among the `free_responses`.
        """
        signal = self.drive.run(u, np.array([0, u.shape[1]]), self.lags, start)[0]
        response = np.dot(self.numerator, self.states(signal, signal[0], self.dead_time, len(self.numerator)))
        return response + self.numerator[0] * signal[0] * np.arange(len(signal)) if self.integrates else response

    def free_responses(self, count: int) -> Array:
        """Rows that span what it may add to the output from a start in motion."""
        lags = replace(self, integrates=False).states(np.zeros(count), 1.0, 0.0, max(len(self.denominator) - 1, 1))
        return np.vstack([lags[: len(self.denominator) - 1], np.ones((int(self.integrates), count))])


class Local(NamedTuple):
    """An output for small moves about one point: its transfer from each input, its level, and its slope there."""

    transfers: dict[int, Transfer]
    level: float
    ramp: float


@dataclass(frozen=True)
class CurvedOutput:
    """y = level + ramp t + gain sensor(the sum of the paths)."""

    paths: tuple[CurvedPath, ...]
    sensor: Shape | None
    gain: float
    level: float
    ramp: float

    @property
    def kinds(self) -> list[str]:
        return [kind for path in self.paths for kind in path.drive.kinds] + (["output"] if self.sensor else [])

    def simulate(self, u: Array, y: Array | None = None) -> Array:
        """For `u` as (input, time). From rest at its first values; or from the state that suits the readings `y`."""
        loss = next((path.drive.loss for path in self.paths if path.drive.loss), None)
        if y is None or loss is None:
            return self._run(u, y, None)

        def misfit(start: float | None) -> float:
            return float(np.nansum(np.square(self._run(u, y, start) - y)))

        # The store may begin anywhere in its range. Each round looks more closely around the best of the last.
        best, step = (loss.low + loss.high) / 2, (loss.high - loss.low) / 4
        for _ in range(_ROUNDS):
            best, step = min(best + step * np.arange(-2, 3), key=misfit), step / 4
        return self._run(u, y, min(None, best, key=misfit))

    def _run(self, u: Array, y: Array | None, start: float | None) -> Array:
        inner = sum((path.respond(u, start if path.drive.loss else None) for path in self.paths), np.zeros(u.shape[1]))
        base = self.level + self.ramp * np.arange(len(inner))
        if y is not None and self.paths:
            inner += self._start(inner, (y - base) / self.gain)
        return base + self.gain * (self.sensor(inner) if self.sensor else inner)

    def _start(self, inner: Array, wanted: Array) -> Array:
        """The free response that, added to the sum of the paths, brings the sensor's curve nearest to `wanted`."""
        free, read = np.vstack([path.free_responses(len(inner)) for path in self.paths]).T, ~np.isnan(wanted)
        X, inner, wanted, sensor = free[read], inner[read], wanted[read], self.sensor
        if sensor is None:
            return free @ np.linalg.lstsq(X, wanted - inner, rcond=1e-10)[0]
        from scipy.optimize import least_squares

        # Where the curve is flat it shows no way down, so the search begins from the readings taken back through it.
        slopes = sensor.slope(seen := sensor.inverse(wanted).clip(sensor.low, sensor.high))
        first = np.linalg.lstsq(X * slopes[:, None], (seen - inner) * slopes, rcond=1e-10)[0]
        found = least_squares(
            lambda start: sensor(inner + X @ start) - wanted,
            first,
            lambda start: X * sensor.slope(inner + X @ start)[:, None],
            x_scale="jac",
            max_nfev=20,
        )
        return free @ found.x

    def at(self, u: Array) -> Local:
        tangents = [path.drive.tangent(u, path.lags) for path in self.paths]
        sizes = np.array([path.numerator[0] for path in self.paths])
        integrates = np.array([path.integrates for path in self.paths], bool)
        steady = sizes * [tangent.level for tangent in tangents]
        inner = float(steady[~integrates].sum())
        gain = self.gain * (float(self.sensor.slope(inner)) if self.sensor else 1.0)
        # An input that fills another path's store, or sets its lag, moves the output that way too. That is added to
        # its own path, whose gain is then exact. If it has none, it takes the other path's lags and dead time.
        gains = sizes @ np.reshape([tangent.gains for tangent in tangents], (-1, len(u)))
        routes = {j: k for k, path in enumerate(self.paths) for j in path.drive.other_inputs}
        routes |= {path.drive.input: k for k, path in enumerate(self.paths)}
        transfers = {}
        for j, k in routes.items():
            path = self.paths[k]
            stiffnesses = (other.stiffness for other in (tangents[k], *tangents) if other.gains[j])
            stiffness = next((each for each in stiffnesses if each != 1), 1.0)
            lags = stiffened(path.lags, stiffness) if len(path.denominator) > 1 else path.lags
            numerator = gain * gains[j] / (path.numerator[0] or 1) * np.array(path.numerator)
            denominator = np.atleast_1d(np.poly(-lags)).real
            transfers[j] = Transfer(numerator, denominator, path.integrates, max(path.dead_time, 0))
        level = self.level + self.gain * (float(self.sensor(inner)) if self.sensor else inner)
        return Local(transfers, level, self.ramp + gain * float(steady[integrates].sum()))

    def with_errors_at(self, u: Array, spread: Array) -> Local:
        """The same, with error bars. `spread` is that of `numbers`, as in a `Transfer`."""
        local, numbers = self.at(u), self.numbers
        nudged = [self.with_numbers(numbers + _NUDGE * row).at(u).transfers for row in spread]
        for j, transfer in local.transfers.items():
            changes = [(other[j].parameters - transfer.parameters) / _NUDGE for other in nudged]
            local.transfers[j] = replace(transfer, spread=np.reshape(changes, (-1, len(transfer.parameters))))
        return local

    def content(self) -> dict[str, Any]:
        """For a saved file."""
        return asdict(self)

    @classmethod
    def from_content(cls, saved: dict[str, Any]) -> CurvedOutput:
        paths = tuple(map(CurvedPath.from_content, saved["paths"]))
        return cls(paths, Shape.from_content(saved["sensor"]), saved["gain"], saved["level"], saved["ramp"])

    @property
    def numbers(self) -> Array:
        """All its real numbers, in the order in which `content` has them."""
        found: list[float] = []
        _mapped(self.content(), found.append)
        return np.array(found)

    def with_numbers(self, numbers: Array) -> CurvedOutput:
        left = iter(numbers.tolist())
        return self.from_content(_mapped(self.content(), lambda _: next(left)))


def _mapped(content: Any, change: Any) -> Any:
    """Nested dictionaries and sequences, with each real number changed."""
    if isinstance(content, dict):
        return {name: _mapped(value, change) for name, value in content.items()}
    if isinstance(content, list | tuple):
        return [_mapped(value, change) for value in content]
    return change(content) if isinstance(content, float) else content
