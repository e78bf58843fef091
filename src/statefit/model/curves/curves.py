"""A plant with its curves: what `model.curves` is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array, frozen
from statefit.basics.document import to_array
from statefit.data.data import Data
from statefit.data.info import Info
from statefit.model.checks import checked_matrix
from statefit.model.curves.describing import rows
from statefit.model.curves.output import CurvedOutput, Local
from statefit.model.process.realisation import realised
from statefit.model.process.transfer import Transfer
from statefit.numerics.kalman import last_known

if TYPE_CHECKING:
    from statefit.model.system import System

KINDS = ("input", "output", "state", "friction")
_BALANCED = 0.02  # of an input's range: so near to its balance an integrator counts as at rest


@dataclass(frozen=True, eq=False)
class CurvedPlant:
    """What a model keeps of its curves. The outputs take the inputs `(u[used] - level) / scale`.

    spreads: for each output, the error of its `numbers`. points: rows of the user's inputs that span the range visited.
    """

    outputs: tuple[CurvedOutput, ...]
    spreads: tuple[Array, ...]
    used: Array
    level: Array
    scale: Array
    points: Array

    def scaled(self, u: Array) -> Array:
        """The user's inputs, on the last axis, as the outputs take them."""
        return (u[..., self.used] - self.level) / self.scale

    def unscaled(self, local: Local, step: float) -> dict[int, Transfer]:
        """An output's transfers from each of the user's inputs, in the user's units. `step` is the sample time."""
        return {
            int(self.used[j]): transfer.scaled(1 / self.scale[j]).stretched(step)
            for j, transfer in local.transfers.items()
        }

    def content(self) -> dict[str, Any]:
        """For a saved file."""
        return vars(self) | {"outputs": [output.content() for output in self.outputs]}

    @classmethod
    def from_content(cls, saved: dict[str, Any]) -> CurvedPlant:
        outputs = tuple(map(CurvedOutput.from_content, saved["outputs"]))
        pairs = zip(outputs, saved["spreads"], strict=True)
        spreads = tuple(to_array(spread).reshape(-1, len(output.numbers)) for output, spread in pairs)
        level, scale, points = (to_array(saved[name]) for name in ("level", "scale", "points"))
        return cls(outputs, spreads, np.array(saved["used"], int), level, scale, points)


class Curves:
    """The same plant as the linear model, with the static curves that were found around it.

    kinds: "input" (a valve, saturation or dead band), "output" (a sensor), "state" (a loss or spring that depends on
        the output, or a lag that depends on an input) and "friction".
    points: rows of inputs that span the range that the record visited.

    Outside that range each curve goes on straight.
    """

    def __init__(self, plant: CurvedPlant, linear: System) -> None:
        self._plant, self._linear = plant, linear
        self.outputs, self.inputs, self.units, self.dt = linear.outputs, linear.inputs, linear.units, linear.dt
        found = {kind for output in plant.outputs for kind in output.kinds}
        self.kinds = tuple(kind for kind in KINDS if kind in found)
        # Scaling leaves an input of zero as rounding error.
        self.points = frozen(np.where(abs(plant.points) < 1e-12 * abs(plant.points).max(axis=0), 0.0, plant.points))

    @property
    def _settles(self) -> bool:
        """Whether a simulation is a fair test. It may be so even where the linear model has an integrator."""
        return not any(path.integrates for output in self._plant.outputs for path in output.paths)

    def simulate(self, u: Any) -> Array:
        """The noise-free outputs as (time, outputs), from rest at the first inputs. `u` is (time, inputs) or a Data."""
        if isinstance(u, Data):
            data = self._linear._matched(u, own_rows=True)
            if data.times is not None:
                raise ValueError("Curves are simulated on an even grid, and these stamps are uneven. Pass data.even().")
            return np.concatenate([self.simulate(data.u[span]) for span in data.spans])
        scaled = np.ascontiguousarray(self._plant.scaled(self._linear._checked_inputs(u)).T)
        if not scaled.size:
            return np.empty((0, len(self.outputs)))
        return np.column_stack([output.simulate(scaled) for output in self._plant.outputs])

    def _free_run(self, data: Data) -> Array:
        """A simulation of an even record, from the first state that suits each experiment best.

        An input is held through its gaps.
        """
        missing, out = np.isnan(data.u), np.empty(data.y.shape)
        u = np.take_along_axis(data.u, np.maximum(last_known(missing), missing.argmin(axis=0)), axis=0)
        for span in data.spans:
            scaled = np.ascontiguousarray(self._plant.scaled(u[span]).T)
            pairs = zip(self._plant.outputs, data.y[span].T, strict=True)
            out[span] = np.column_stack([output.simulate(scaled, y) for output, y in pairs])
        return out

    def at(self, u: Any) -> Any:
        """An ordinary Model, with error bars, for small moves about rest at these inputs. Friction is taken to slip.

        Raises ValueError if the plant does not come to rest there.
        """
        point = checked_matrix("u", u, (len(self.inputs),))
        plant, scaled = self._plant, self._plant.scaled(point)
        locals_ = [output.at(scaled) for output in plant.outputs]
        spans = np.ptp(plant.scaled(plant.points), axis=0)
        for name, local in zip(self.outputs, locals_, strict=True):
            reach = sum(abs(path.numerator[0]) * spans[j] for j, path in local.transfers.items() if path.integrates)
            if abs(local.ramp) > _BALANCED * reach:
                balance = ", ".join(map(tables.number, self._linear.u0))
                raise ValueError(
                    f"{name!r} integrates, and does not rest at these inputs: it moves by "
                    f"{tables.number(local.ramp / (self.dt or 1.0))} per {'s' if self.dt else 'sample'}. Give inputs "
                    f"that balance it, such as the linear model's u0 of {balance}."
                )
        return self._with_errors(point)

    def _with_errors(self, point: Array) -> Any:
        pairs = zip(self._plant.outputs, self._plant.spreads, strict=True)
        return self._model(
            point, [output.with_errors_at(self._plant.scaled(point), spread) for output, spread in pairs]
        )

    def over_range(self) -> list[Any]:
        """The linear model at each of `points`, without error bars. An integrator need not be in balance there."""
        plant = self._plant
        return [self._model(u, [output.at(plant.scaled(u)) for output in plant.outputs]) for u in self.points]

    def _model(self, point: Array, locals_: list[Local]) -> Any:
        linear, by_output = self._linear, [self._plant.unscaled(local, self.dt or 1.0) for local in locals_]
        table = [[row.get(j) for j in range(len(self.inputs))] for row in by_output]
        integrates = [any(each and each.integrates for each in row) for row in table]
        y0 = np.where(integrates, linear.y0, [local.level for local in locals_])
        kept: dict[str, Any] = {"dt": self.dt, "outputs": self.outputs, "inputs": self.inputs, "units": self.units}
        kept |= {"disturbance": linear.disturbance, "innovation_covariance": linear.innovation_covariance}
        info = Info("curves", samples=linear.info.samples)
        return type(linear)(**realised(table, self.dt), u0=point, y0=y0, info=info, **kept)

    def plot(self, **keywords: Any) -> Any:
        """Level, gain and lag against each input, as a Matplotlib figure. See `statefit.plot.curves`."""
        from statefit.plot.curves import curves

        return curves(self, **keywords)

    @property
    def _title(self) -> str:
        return f"Curves around a linear plant: {', '.join(self.kinds)}"

    def __repr__(self) -> str:
        return f"{self._title}\n" + tables.as_text([["", *row] for row in rows(self)])

    def _repr_html_(self) -> str:
        return tables.as_html(rows(self), self._title)
