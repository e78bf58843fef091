"""The one measure by which an excerpt is chosen: how much each signal moves in it, beside the other candidates."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array

_MOVES = 500  # that are measured in an excerpt, so that noise from row to row counts for little
_AS_GOOD = 0.6  # of the best excerpt's liveliness: the first one stands if it has so much


def squared_moves(signals: Array, rows: int) -> tuple[Array, int]:
    """Those of (time, channel) signals, and the rows that each spans, for excerpts of so many rows. Gaps give 0."""
    step = 1 + rows // _MOVES
    return np.nan_to_num(np.square(np.diff(signals[::step], axis=0))), step


def liveliness(sums: Array, totals: Array) -> Array:
    """Of candidates with these sums of squared moves, as (candidate, channel). Each channel counts alike."""
    return np.sqrt(sums / (totals + 1e-300)).sum(axis=1)


def liveliest(signals: Array, rows: int) -> int:
    """Where so many rows begin: at the first, unless the signals hardly move there; then where they move most."""
    if rows >= len(signals) or not signals.size:
        return 0
    moves, step = squared_moves(signals, rows)
    moves = moves.cumsum(axis=0)
    count = min(rows // step, len(moves) - 1)
    shares = liveliness(moves[count:] - moves[:-count], moves[-1])
    if shares[0] >= _AS_GOOD * shares.max():
        return 0
    # The middle of the places that tie has room both before the moves and after them.
    best = np.flatnonzero(shares >= 0.99 * shares.max())
    return step * int(best[len(best) // 2])
