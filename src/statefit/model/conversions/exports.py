"""A model as an object of python-control or scipy.signal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.filters.setup import as_real
from statefit.numerics.kalman import root_of


class Export(NamedTuple):
    """Matrices and names, ready to hand over. `dt` is 0 in continuous time and True where it is unknown."""

    A: Array
    B: Array
    C: Array
    D: Array
    dt: float | bool
    outputs: tuple[str, ...]
    inputs: tuple[str, ...]

    def with_noise(self, K: Array, covariance: Array) -> Export:
        """With one more input per output: the white noise of unit variance that makes the innovations."""
        # Each part of a complex noise becomes an input of its own, and carries half the variance.
        L = root_of(covariance).conj().T / np.sqrt(1 + np.iscomplexobj(self.A))
        inputs = (*self.inputs, *(f"noise{i + 1}" for i in range(len(L))))
        return self._replace(B=np.hstack([self.B, K @ L]), D=np.hstack([self.D, L]), inputs=inputs)

    def to_control(self) -> Any:
        try:
            import control
        except ImportError:
            raise ImportError("to_control needs python-control: pip install 'statefit[control]'.") from None
        real = self._real()
        names = {"outputs": _signal_names(real.outputs), "inputs": _signal_names(real.inputs)}
        return control.ss(*map(np.array, real[:4]), self.dt, **names)

    def to_scipy(self) -> Any:
        from scipy.signal import StateSpace

        return StateSpace(*map(np.array, self._real()[:4]), **({"dt": self.dt} if self.dt else {}))

    def _real(self) -> Export:
        """Neither library simulates complex matrices. So each complex signal becomes two: real, then imaginary."""
        if not any(np.iscomplexobj(M) for M in self[:4]):
            return self
        A, B, C, D = (as_real(M) for M in self[:4])
        outputs, inputs = (tuple(f"{n}_{part}" for n in side for part in ("real", "imag")) for side in self[5:])
        return Export(A, B, C, D, self.dt, outputs, inputs)


def _signal_names(names: Sequence[str]) -> list[str]:
    """python-control keeps the dot for "system.signal", so a name's own dots become underscores."""
    allowed: list[str] = []
    for name in names:
        changed = name.replace(".", "_")
        while changed in allowed or (changed != name and changed in names):
            changed += "_"
        allowed.append(changed)
    return allowed
