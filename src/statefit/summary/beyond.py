"""A quick test of whether anything beyond the summary's window foretells the high-order ARX model's errors."""

from __future__ import annotations

import numpy as np

from statefit.basics.arrays import Array
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, solve_upper
from statefit.summary.arx import Arx, significant
from statefit.summary.whitening import correlate
from statefit.summary.windows import whole_windows

_BLOCKS_BACK = range(4, 8)  # at each rate; so each takes over where the one of half its block ends
_FEWEST = 32  # blocks at the slowest rate
_LEVEL = 1e-4  # a false alarm costs only a closer look


def foretold_from_afar(arx: Arx, record: Record) -> bool:
    """Whether block sums of the errors follow those of the inputs, or their own, long before.

    The blocks double in length from a third of the window, so all time scales together cost less than one pass
    over the samples. The inputs should be near white, and `record` has no gaps.
    """
    sums, gain, freedom, m = _block_sums(arx, record, max(arx.lags // 3, 1)), 0.0, 0, record.outputs
    while (count := sums.shape[1]) >= _FEWEST:
        root = cholesky(sums @ sums.T)
        for back in _BLOCKS_BACK:
            products = solve_upper(root, sums[:, :-back] @ sums[:m, back:].T, transposed=True)
            gain += count * np.square(solve_upper(root[:m, :m], products.T, transposed=True)).sum()
            freedom += products.size
        if significant(gain, freedom, _LEVEL):
            return True
        sums = sums[:, : count - 1 : 2] + sums[:, 1::2]
    return False


def _block_sums(arx: Arx, record: Record, block: int) -> Array:
    """(errors, then inputs; block), less their means. Blocks that hold a break are zero."""
    lags, d, p, m = arx.lags, record.z.shape[1], record.inputs, record.outputs
    taps, own = np.zeros((lags + block, d, d)), arx.whitener[1:].reshape(-1, d, m)
    for row in range(block):
        taps[row : row + lags + 1, :, :m] += own
    taps[lags:, :p, m:] = np.eye(p)
    whole, sums = whole_windows(record, lags + block - 1)[::block], correlate(record.z, taps, every=block).T.copy()
    sums *= whole
    return (sums - sums.sum(axis=1, keepdims=True) / max(np.count_nonzero(whole), 1)) * whole
