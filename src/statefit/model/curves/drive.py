"""What happens to an input before the linear path gets it. Times are in samples."""

from __future__ import annotations

import cmath
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from statefit.basics.arrays import Array
from statefit.model.curves.shape import Shape

_RINGS = 0.8  # the damping below which a pair of lags is a mass on a spring
_STRAIGHT = Shape(-1.0, 1.0)


def store_of(lags: Array) -> complex:
    """The part of a path that losses and friction act on: its slowest lag, which is complex for a pair that rings."""
    lag = complex(lags[0])
    return complex(lag.real, abs(lag.imag)) if lag.real < _RINGS * abs(lag) else complex(lag.real)


class Tangent(NamedTuple):
    """A drive for small moves about one point.

    level: the steady input that the linear path gets. stiffness: the slope of the loss, which divides the store's lag.
    gains: for each input, the change of that level.
    """

    level: float
    stiffness: float
    gains: Array


@dataclass(frozen=True)
class Drive:
    """The input passes a `valve` and fills a store: lag x' = valve(u) + mix @ inputs - loss(x) - friction.

    loss: the outflow, or the spring's force, for each state. It is x itself in a linear plant.
    mix: the share of every input that fills the same store.
    lag_input, lag_range, lag_change: over its range, that input multiplies the loss by 1 - change to 1 + change.
    friction: against x - `standstill` where x is a speed; against the speed of x where the store rings.
    """

    input: int
    valve: Shape | None = None
    loss: Shape | None = None
    mix: tuple[float, ...] = ()
    lag_input: int | None = None
    lag_range: tuple[float, float] = (-1.0, 1.0)
    lag_change: float = 0.0
    friction: float | None = None
    standstill: float = 0.0

    @classmethod
    def from_content(cls, saved: dict[str, Any]) -> Drive:
        """Keys that this release does not know are passed over."""
        values = {field.name: saved[field.name] for field in fields(cls)}
        values |= {name: Shape.from_content(saved[name]) for name in ("valve", "loss")}
        values |= {name: tuple(saved[name]) for name in ("mix", "lag_range")}
        return cls(**values)

    @property
    def has_store(self) -> bool:
        return not (self.loss is None and self.lag_input is None and self.friction is None)

    @property
    def other_inputs(self) -> list[int]:
        """Those that fill its store or set its lag."""
        return [j for j, share in enumerate(self.mix) if share] + ([] if self.lag_input is None else [self.lag_input])

    @property
    def kinds(self) -> list[str]:
        found = {"input": self.valve, "state": self.loss or self.lag_input, "friction": self.friction}
        return [kind for kind, part in found.items() if part is not None]

    def _forces(self, u: Array) -> tuple[Array, Array | float, Array]:
        """What passes the valve, what the other inputs add, and the factor on the loss; for `u` as (input, time)."""
        own = self.valve(u[self.input]) if self.valve else u[self.input]
        rate = np.ones(u.shape[1])
        if self.lag_input is not None:
            low, high = self.lag_range
            rate += self.lag_change * (2 * (np.clip(u[self.lag_input], low, high) - low) / (high - low) - 1)
        return own, np.dot(self.mix, u) if self.mix else 0.0, rate

    def _rest(self, drive: Array, rate: Array, rings: bool) -> Array:
        """The state that balances each steady drive."""
        loss = self.loss or _STRAIGHT
        middle, friction = (loss.low + loss.high) / 2, 0.0 if rings else self.friction or 0.0
        held = np.clip(drive - middle - rate * (loss(self.standstill) - middle), -friction, friction)
        return loss.inverse(middle + (drive - held - middle) / rate)

    def run(self, u: Array, edges: Array, lags: Array, start: float | None = None) -> Array:
        """Two rows: the input that the linear path with these `lags` gets, and the store's state.

        `u` is (input, time). Each experiment starts at rest, unless the store's `start` in the first is given.
        """
        from statefit.numerics.kernels.stores import lag_store, ringing_store

        own, others, rate = self._forces(u)
        if not self.has_store:
            return own[None]
        store, loss, drive, out = store_of(lags), self.loss or _STRAIGHT, own + others, np.empty((2, len(own)))
        starts = self._rest(drive[edges[:-1]], rate[edges[:-1]], bool(store.imag))
        if start is not None:
            starts[0] = start
        curve = loss.table, loss.low, loss.high, self.friction or 0.0
        if store.imag:
            ringing_store(_sampled_pair(store), *curve, np.array(drive), rate, edges, starts, out)
        else:
            lag_store(store.real, *curve, self.standstill, np.array(drive), rate, edges, starts, out)
        out[0] -= others
        return out

    def tangent(self, u: Array, lags: Array) -> Tangent:
        """About rest at these inputs. Friction is taken to slip, so it only shifts the level."""
        own, others, rate = self._forces(u[:, None])
        gains = np.zeros(len(u))
        gains[self.input] = self.valve.slope(u[self.input]) if self.valve else 1.0
        if not self.has_store:
            return Tangent(own.item(), 1.0, gains)
        loss, mix = self.loss or _STRAIGHT, np.array(self.mix or 0.0)
        x = self._rest(own + others, rate, bool(store_of(lags).imag)).item()
        gains += mix
        if self.lag_input is not None and self.lag_range[0] <= u[self.lag_input] <= self.lag_range[1]:
            gains[self.lag_input] -= (
                2 * self.lag_change / np.ptp(self.lag_range) * (loss(x) - (loss.low + loss.high) / 2)
            )
        stiffness = rate.item() * float(loss.slope(x))
        return Tangent(x - float(np.sum(others)), stiffness, gains / stiffness - mix)


def stiffened(lags: Array, stiffness: float) -> Array:
    """A path's time constants when the slope of its store's loss is multiplied by `stiffness`."""
    if stiffness == 1:
        return lags
    if store_of(lags).imag:
        return np.append(np.roots([1, -2 * lags[0].real / stiffness, abs(lags[0]) ** 2 / stiffness]), lags[2:])
    if lags[0].imag:  # a pair that hardly rings counts as two equal lags
        lags = np.append([lags[0].real] * 2, lags[2:])
    return np.append(lags[0] / stiffness, lags[1:])


def _sampled_pair(lag: complex) -> Array:
    """[A B] of the pair with this time constant and unit gain, for its output and that output's speed."""
    pole = -1 / lag
    turn, size = cmath.exp(pole), abs(pole) ** 2
    swing = turn.imag / pole.imag
    stays = turn.real - pole.real * swing
    return np.array([[stays, swing, 1 - stays], [-size * swing, turn.real + pole.real * swing, size * swing]])
