"""Transfers drawn from their spreads."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from statefit.model.process.transfer import Transfer, Transfers

_TRIES = 200  # draws of one output before its own transfers are taken


def drawn(transfers: Transfers, rng: np.random.Generator) -> Transfers:
    """One draw. A lag that may be zero cannot be negative, so a draw that turns a stable path unstable is redone."""
    return [_drawn_row(row, rng) for row in transfers]


def _drawn_row(row: Sequence[Transfer | None], rng: np.random.Generator) -> list[Transfer | None]:
    count = max((len(each.spread) for each in row if each and each.spread is not None), default=0)
    for _ in range(_TRIES):
        normal = rng.standard_normal(count)
        moved = [e.moved(e.parameters + normal @ e.spread) if e and e.spread is not None else e for e in row]
        if all(new.stable or not old.stable for old, new in zip(row, moved, strict=True) if old and new):
            return moved
    return [each and each.certain() for each in row]
