"""A planned test, as the user gets it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from statefit.basics import tables
from statefit.basics.arrays import Array
from statefit.model.model import Model
from statefit.model.responses.steady import rate_std, steady


@dataclass(frozen=True, eq=False)
class Plan:
    """A test, and the errors to expect once it has been run and fitted. See `plan`.

    u: the inputs, (rows, inputs).
    y: the outputs that the model expects of them, without noise.
    """

    u: Array
    y: Array
    _present: Model
    _expected: Model | None
    _unseen: Array  # the inputs of which nothing is known before or after

    @property
    def model(self) -> Model:
        """The same model with the error bars to expect, for its `bode`, `path`, `pid().doubt` and so on."""
        if self._expected is None:
            raise ValueError(
                "The model has no noise, so there are no errors to expect. Give plan() the sensors' noise=."
            )
        return self._expected

    @property
    def gain_std(self) -> Array:
        """The standard errors to expect of `model.gain`."""
        return np.where(self._unseen, np.inf, self.model.gain_std)

    def step_std(self, count: int) -> Array:
        """The standard errors to expect of `model.step(count)`."""
        return np.where(self._unseen, np.inf, self.model.step_std(count))

    def __repr__(self) -> str:
        model, number = self._present, tables.number
        lasting = f" ({tables.lasting(len(self.u) * model.dt, model.dt)})" if model.dt else ""
        signals = zip((*model.inputs, *model.outputs), np.hstack([self.u, self.y]).T, strict=True)
        rows = [
            ["", tables.labelled(name, model.units), f"{number(x.min(), 4)} to {number(x.max(), 4)}"]
            for name, x in signals
        ]
        text = f"A test of {len(self.u):,} samples{lasting}\n{tables.as_text(rows)}"
        return text if self._expected is None else f"{text}\n\n{tables.as_text(self._errors())}"

    def _errors(self) -> list[list[str]]:
        """Each pair's gain, or its ramp if it integrates, with the standard error now and after the test."""
        model, found = self._present, steady(self._present)
        per_second = (model.dt or 1.0) ** -found.integrations
        models = [model, self.model] if model.parts.uncertainty else [self.model]
        errors = [rate_std(each, found.integrations) * per_second for each in models]
        rows = [["", "gain", *(["std. error now", "after the test"] if len(models) > 1 else ["std. error to expect"])]]
        for i, j in np.argwhere((found.rate != 0) & ~self._unseen):
            ramp = (" per s" if model.dt else " per sample") * int(found.integrations[i, j])
            gain = tables.number(found.rate[i, j] * per_second[i, j], 4) + ramp
            rows.append(
                [f"{model.inputs[j]} -> {model.outputs[i]}", gain, *(tables.number(e[i, j], 2) for e in errors)]
            )
        return rows
