"""The options of `fit`, checked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from statefit.basics.errors import DataError, choices, whole_number

MAX_ORDER, MAX_INPUTS, MAX_OUTPUTS, MAX_LAGS = 100, 50, 1000, 500
MOST_CHOSEN = 60  # the highest order that is tried unasked
MAX_ENTRIES = 6000  # of a window: (lags + 1) times channels
MAX_PARAMETERS = 8000
_FOCUSES = ("auto", "prediction", "simulation")
_INITIALS = ("auto", "rest", "free")


@dataclass(frozen=True)
class Traits:
    """What a method needs, and what biases it.

    from_summary: it can do without the samples.
    mends: it works on the mended record, with spikes set aside and dead time found.
    constrains: it honours `integrators`, `stable` and `focus`.
    open_loop_only: feedback biases it.
    takes_complex: it takes complex signals.
    outputs_are_states: its state is the outputs, so it needs them all and has no order to choose.
    """

    from_summary: bool = False
    mends: bool = False
    constrains: bool = False
    open_loop_only: bool = False
    takes_complex: bool = False
    outputs_are_states: bool = False


@dataclass(frozen=True)
class Options:
    """`feedthrough` is None for "auto"; `delay` and `u_before` are as given, until the number of inputs is known.

    method: its name, for messages. lags, start: the summary's length and a Model to refine, where it gives them.
    """

    order: int | None
    method: str
    traits: Traits
    focus: str
    feedthrough: bool | None
    integrators: int
    stable: bool
    delay: Any
    lags: int | None = None
    start: Any = None
    initial: str = "auto"
    u_before: Any = None
    disturbances: bool = True
    curves: bool = True

    @property
    def free_to_choose(self) -> bool:
        """Whether the default may use any estimator: nothing is asked of the poles, or of the errors minimised."""
        return self.method == "auto" and not (self.integrators or self.stable or self.focus == "simulation")

    @property
    def at_rest(self) -> bool | None:
        """Whether each experiment begins at rest; None if that is left to the data."""
        return {"rest": True, "free": False}.get(self.initial)

    @classmethod
    def checked(
        cls,
        order: Any,
        method: Any,
        focus: Any,
        feedthrough: Any,
        integrators: Any,
        stable: Any,
        delay: Any,
        initial: Any,
        u_before: Any,
        disturbances: Any,
        curves: Any,
    ) -> Options:
        order = None if order is None else whole_number("order", order)
        if (start := method.first_model()) is not None:
            if order not in (None, method.start.order, start.order):
                raise ValueError(f"The start has order {method.start.order}, not {order}. Leave the order out.")
            if not 0 < start.order <= MAX_ORDER:
                raise ValueError(
                    f"The start has {start.order} states, and the free form takes 1 to {MAX_ORDER}. Leave start out."
                )
            order, delay = start.order, start.delay if delay is None else delay
        if order and order > MAX_ORDER:
            raise ValueError(f"order is {order}, and the limit is {MAX_ORDER}. Dead time needs no states: see delay=.")
        if focus not in _FOCUSES:
            raise ValueError(f"There is no focus {focus!r}. {choices(focus, _FOCUSES)}")
        if initial not in _INITIALS:
            raise ValueError(f"There is no initial {initial!r}. {choices(initial, _INITIALS)}")
        if u_before is not None and initial == "free":
            raise ValueError("u_before says that the plant was at rest, and initial='free' that it was not. Give one.")
        if not isinstance(feedthrough, bool | np.bool_) and feedthrough != "auto":
            raise ValueError(f"feedthrough must be True, False or 'auto', not {feedthrough!r}.")
        for name, value in {"stable": stable, "disturbances": disturbances, "curves": curves}.items():
            if not isinstance(value, bool | np.bool_):
                raise ValueError(f"{name} must be True or False, not {value!r}.")
        integrators = whole_number("integrators", integrators, 0)
        if integrators > (order or MAX_ORDER):
            raise ValueError(f"{integrators} integrators need an order of at least {integrators}. Raise the order.")
        if integrators and stable:
            raise ValueError("An integrator is not stable. Give either integrators or stable=True.")
        if (integrators or stable or focus != "auto") and not method.traits.constrains:
            raise ValueError(
                f"Method {method.name!r} cannot honour integrators, stable or focus. Use method='auto' or 'pem'."
            )
        through = None if isinstance(feedthrough, str) else bool(feedthrough)
        lags = getattr(method, "lags", None) if method.traits.mends else None
        return cls(
            order,
            method.name,
            method.traits,
            focus,
            through,
            integrators,
            bool(stable),
            delay,
            lags,
            start,
            "rest" if u_before is not None else initial,
            u_before,
            bool(disturbances),
            bool(curves),
        )


def check_channels(rows: float, outputs: int, inputs: int) -> None:
    if max(outputs, inputs) > max(rows, 2):
        raise DataError(
            f"There are {outputs} outputs and {inputs} inputs but only {rows} samples. Signals are "
            "(time, channel): transpose an array that is (channel, time)."
        )
    if outputs > MAX_OUTPUTS or inputs > MAX_INPUTS:
        raise DataError(
            f"There are {outputs} outputs and {inputs} inputs; the limits are {MAX_OUTPUTS} and {MAX_INPUTS}. "
            "Choose fewer channels, or reduce them to their principal components first."
        )


def parameter_count(order: int, outputs: int, inputs: int) -> int:
    """About how many numbers a refinement of the free state-space form moves."""
    return (order + outputs) * (2 * outputs + inputs + 2)


def check_size(order: int, outputs: int, inputs: int, lags: int) -> None:
    """Refuse a job whose matrices would take more than a few gigabytes."""
    if lags > MAX_LAGS or (lags + 1) * (outputs + inputs) > MAX_ENTRIES:
        raise DataError(
            f"A window of {lags} lags and {outputs + inputs} channels is too large: the limits are {MAX_LAGS} lags "
            f"and {MAX_ENTRIES} numbers in all. Use fewer lags or channels, or a lower order."
        )
    if (count := parameter_count(order, outputs, inputs)) > MAX_PARAMETERS:
        raise DataError(
            f"Order {order} with {outputs} outputs and {inputs} inputs has {count} parameters, and the limit is "
            f"{MAX_PARAMETERS}. Lower the order, or fit fewer channels."
        )
