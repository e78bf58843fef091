"""The free state-space form as a yardstick for a model from equations."""

from __future__ import annotations

from dataclasses import dataclass

from statefit.basics.arrays import Array
from statefit.basics.tables import counted, score_label
from statefit.model.system import System


@dataclass(frozen=True, eq=False, repr=False)
class FreeFormScore:
    """model: the free form, fitted to the same record.

    shares: for each output, its root mean square error over that of the equations, `horizon` steps ahead or simulated.
    better: whether it wins by more than its further parameters explain, and by enough to matter.
    """

    model: System
    outputs: tuple[str, ...]
    shares: Array
    horizon: int | None
    better: bool

    def __repr__(self) -> str:
        free = f"free state-space model of order {self.model.order}"
        if not self.better:
            return f"A {free} does not fit clearly better than the equations."
        lag = int(self.model.delay.max(initial=0))
        free += f" with a dead time of {counted(lag, 'sample')}" * bool(lag)
        return (
            f"A {free} fits clearly better: the errors "
            f"of its {score_label(self.horizon)} of {self.outputs[self.shares.argmin()]!r} are "
            f"{1 - self.shares.min():.0%} smaller. So the equations miss something, such as a state, an input, an "
            "offset or a dead time, and their constants may be off by more than their error bars."
        )
