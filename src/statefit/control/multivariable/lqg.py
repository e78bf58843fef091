"""LQG control: state feedback on a Kalman estimate, about a steady target. `embedded/lqg.h.jinja` is the same in C."""

from __future__ import annotations

from typing import Any

import numpy as np

from statefit.basics.arrays import Array, frozen
from statefit.basics.document import PathLike
from statefit.control.arguments import checked_limits, per_channel
from statefit.control.embedded.lqg import write_lqg
from statefit.control.multivariable.law import Law, linear_export
from statefit.control.multivariable.lqr import Feedback, feedback
from statefit.control.multivariable.observer import Observer
from statefit.control.multivariable.roles import input_roles
from statefit.control.multivariable.running import Running
from statefit.control.multivariable.targets import Targets
from statefit.control.scales import reach, timing
from statefit.model.checks import checked_covariance
from statefit.model.hidden import channel_scales
from statefit.model.system import System
from statefit.numerics.kalman import root_of
from statefit.numerics.threads import one_thread


def plant_gain(system: System, gains: Feedback) -> Array:
    """The gain of `Model.lqr`, which is zero on the disturbance's states."""
    gain = gains.gain.copy()
    gain[:, system.order : len(system._joined.A)] = 0
    return gain


class Controller(Running):
    """An LQG controller: state feedback on the model's steady-state Kalman estimate. See `Model.lqg`.

    gain: the state feedback, as from `Model.lqr`.
    """

    @one_thread()
    def __init__(
        self, system: System, Q: Any, R: Any, setpoint: Any, disturbance: Any, limits: Any, wait: bool, manipulated: Any
    ) -> None:
        roles, m = input_roles(system, manipulated), len(system.outputs)
        names = [system.inputs[j] for j in roles.manipulated]
        limits, loads = (
            checked_limits("limits", limits, names),
            abs(per_channel("disturbance", disturbance, names, 0.0)),
        )
        if not np.isfinite(loads).all():
            raise ValueError(f"disturbance must be finite, not {disturbance!r}.")
        if system.is_complex and np.isfinite(limits).any():
            raise ValueError("The inputs of a complex model can have no limits.")
        gains = feedback(system, roles, Q, R)
        observer = Observer(system, roles, system.innovation_covariance, loads, np.zeros(m))
        on_estimate, on_line = _on_memory(system, observer, gains, wait)

        times = timing(system)
        rows, columns = channel_scales(reach(system, times.dead_time + times.lag + 2)[:, roles.manipulated])
        u0 = system.u0.real[roles.manipulated]
        low, high = np.append(limits[0] - u0, np.full(m, -np.inf)), np.append(limits[1] - u0, np.full(m, np.inf))
        targets = Targets(
            observer,
            (on_estimate[:, : system.order], np.add.reduceat(on_line, observer.firsts, axis=1)),
            (root_of(_output_weights(system, Q)), root_of(np.asarray(checked_covariance("R", R, len(names))))),
            np.concatenate([1 / columns, rows]),
            (low, high),
        )
        super().__init__(system, observer, targets, limits, setpoint)
        self.gain, self._output_scales = frozen(plant_gain(system, gains)), rows
        watched = len(names) > 1 and len(targets.nearest.limited) and not times.runs_on.any()
        patience = 2 * int(times.settling.max() + 1) if watched else 0
        spans = (limits[1] - limits[0]) * columns
        scales = spans[np.isfinite(spans)].min(initial=np.inf) / columns  # as far in effect as the narrowest range
        self._law = Law(observer, targets, (on_estimate, on_line), wait, patience, scales)
        self._astray, self._holding = 0, 0

    @property
    def state(self) -> Array:
        """The estimate of the model's whole state for the next sample, followed by that of any loads on the inputs."""
        own, loads = np.split(self._estimate, [len(self._system._joined.A)])
        return np.concatenate([own, np.delete(self._line, self._observer.firsts), loads])

    def update(self, y: Any, measured: Any = None) -> Array:
        """Take one sample's readings and measured inputs, with NaN for any missing; return the inputs to apply."""
        law, rows = self._law, self._measured_rows(measured)
        read = self._observe(y, rows[0])
        last = self._line[self._moved]
        if not self._started:
            return self._in_units(last)
        givens = self._givens()
        inputs = law.on_givens @ givens + law.on_line @ self._line
        if bound := self._targets.bound(givens):
            # What pushes an input beyond its limit must not reach the others through `loop`.
            inputs = self._limited(inputs + law.at_limits(bound[0]) @ bound[1])
        inputs = last + law.loop @ (inputs - last)
        if law.patience:
            target = self._targets.ideal.inputs @ givens + (bound[0].wanted[: len(last)] @ bound[1] if bound else 0)
            inputs = self._supervised(inputs, self._limited(target), bool(bound))
        inputs = self._limited(inputs)
        if not law.wait:
            move = inputs - last
            self._estimate += law.direct_B @ move - self._observer.K @ (read * (law.direct_D @ move))
            self._line[self._moved] = inputs
        self._advance()
        self._line[self._moved] = inputs
        return self._in_units(inputs)

    def _supervised(self, inputs: Array, target: Array, bound: bool) -> Array:
        """The law's inputs, or the target's if the law has lost its way; see `Law`. `bound`: the target is limited."""
        law, within = self._law, self._limited(inputs)
        if self._holding:
            self._holding = law.patience if bound else self._holding - 1
            return target
        astray = (bound or (within != inputs).any()) and (abs(within - target) > law.near).any()
        self._astray = max(self._astray + (1 if astray else -1), 0)
        if self._astray > law.patience:
            self._astray, self._holding = 0, law.patience
        return inputs

    def to_control(self) -> Any:
        """A python-control system from y, then any measured inputs, to -u: close the loop by negative feedback.

        It has no limits, and its signals are deviations from the operating point.
        """
        return linear_export(self._system, self._observer, self._law).to_control()

    def to_scipy(self) -> Any:
        """As `to_control`, but a discrete `scipy.signal.StateSpace`."""
        return linear_export(self._system, self._observer, self._law).to_scipy()

    def to_c(self, path: PathLike) -> None:
        """Write this controller, as it is before its first reading, as one C99 header in `float`.

        For "tank.h" it has `tank_state`, `tank_init(&state)` and `tank_update(&state, y, measured, u)`.
        """
        parts = self._system, self._observer, self._targets, self._law
        write_lqg(path, *parts, self.setpoint, self._limits, self._output_scales)


def _on_memory(system: System, observer: Observer, gains: Feedback, wait: bool) -> tuple[Array, Array]:
    """The feedback as gains on the estimate for the next sample, and on the line in this one.

    Wander and loads get none: they are met in full, through the target. Tones and coloured noise are met as far as
    Q and R say.
    """
    roles = observer.roles
    gain, n = gains.gain if wait else gains.next_gain, len(system._joined.A)
    on_estimate = np.pad(gain[:, :n], [(0, 0), (0, len(observer.A) - n)])
    on_line = np.insert(gain[:, n:], np.cumsum(system.delay), 0, axis=1)  # the oldest values have had their effect
    if not wait:
        # The estimate and the line hold the last inputs in place of those to be chosen, so take those out.
        direct = observer.taps.onto_present(observer.B)[:, roles.manipulated]
        on_line[:, observer.firsts[roles.manipulated]] = -on_estimate @ direct
    return on_estimate - on_estimate @ observer.lasting, on_line


def _output_weights(system: System, Q: Any) -> Array:
    """W, if Q is C'WC. Otherwise the outputs' errors count equally, in their own units."""
    equal = np.eye(len(system.outputs))
    if np.ndim(Q) < 2:
        return equal
    Q = np.asarray(Q)
    C = system.C[:, : len(Q)]
    sizes = np.linalg.norm(C, axis=1) + 1e-300
    inverse = np.linalg.pinv(C / sizes[:, None]) / sizes
    W = inverse.conj().T @ Q @ inverse
    return W if W.any() and np.allclose(C.conj().T @ W @ C, Q, 1e-6, 1e-9 * abs(Q).max()) else equal
