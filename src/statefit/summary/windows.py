"""The summary: a record of any length compressed into one small triangular matrix.

With z[t] = (u[t], y[t]) of width d, it is the R factor of the matrix whose rows are the windows
(1, z[t - L], ..., z[t]). Every regression among lags follows from it, and two summaries merge by a QR.

A direct QR costs T (L d)^2. The Gram matrix costs only T L d^2, by its shift structure, but squares the
data's range: its Cholesky factor fails where an integrator's output is 1e9 times its noise. So, as in
Bakshi, Liu, Moitra and Yau's stabiliser, a short filter first turns z into a bounded signal e. A window is
an invertible triangular map of its first few samples and the e after them. The Gram matrix is formed in that
basis, with no product of two large numbers, and the map is undone on its Cholesky factor.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import as_strided
from scipy.linalg import blas

from statefit.basics.arrays import Array, add_to_rows, any_in_row, frozen, runs
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, merged, solve_upper, triangle, triangular

FLOOR = 1e-8  # in working units, the noise that keeps the factor of exact or repeated signals regular
TAME = 30.0  # in working units, the size of a signal whose Gram matrix is safe as it is
_VAST = 3e11  # the size past which even products with a bounded signal lose too many digits
_BLOCK = 2**16  # numbers handled at once: they stay in cache
_WIDE = 24  # columns of the operands that BLAS is given; wider ones waste products, narrower ones its registers
SMALL = 10**6  # multiply-adds of a product that BLAS does in place, without first copying its operands


@dataclass(frozen=True)
class Windows:
    """R'R is the sum of w w' over `count` windows w = (1, z[t - lags], ..., z[t]), oldest sample first."""

    R: Array
    count: float
    inputs: int
    outputs: int

    @property
    def width(self) -> int:
        return self.inputs + self.outputs

    @property
    def lags(self) -> int:
        return (len(self.R) - 1) // self.width - 1

    def shortened(self, lags: int) -> Windows:
        """The summary of shorter windows, which is a leading block of this one."""
        size = 1 + (lags + 1) * self.width
        return Windows(self.R[:size, :size], self.count, self.inputs, self.outputs)

    def merge(self, other: Windows) -> Windows:
        return Windows(merged(self.R, other.R), self.count + other.count, self.inputs, self.outputs)

    def weighted(self, weight: float) -> Windows:
        return Windows(self.R * np.sqrt(weight), self.count * weight, self.inputs, self.outputs)

    def mapped(self, M: Array, inputs: int) -> Windows:
        """The summary of the signal z M, whose first `inputs` channels are inputs."""
        samples = self.R[:, 1:].reshape(-1, self.width) @ M
        R = np.hstack([self.R[:, :1], samples.reshape(len(self.R), -1)])
        only_scaled = np.array_equal(M, np.diag(M.diagonal()))
        return Windows(R if only_scaled else triangle(R), self.count, inputs, M.shape[1] - inputs)

    def delayed(self, delay: Array) -> Windows:
        """The summary with each input moved later by its delay. The windows get shorter by the longest."""
        lag = np.append(delay, np.zeros(self.outputs, int))
        places = np.arange(lag.max(), self.lags + 1)[:, None] - lag
        columns = np.append(0, 1 + places * self.width + np.arange(self.width))
        return Windows(triangle(self.R[:, columns]), self.count, self.inputs, self.outputs)


def sliding(z: Array, length: int) -> Array:
    """A view whose row t is z[t], ..., z[t + length - 1], flat. `z` is C-contiguous."""
    return frozen(np.ndarray((len(z) - length + 1, length * z.shape[1]), float, z, 0, (z.shape[1] * 8, 8)))


def whole_windows(record: Record, lags: int, skipped: Array | None = None) -> Array:
    """For each row that a window could start at, whether that window is free of gaps, breaks and `skipped` rows."""
    if record.gappy:
        gaps = any_in_row(np.isnan(record.z))
        skipped = gaps if skipped is None else skipped | gaps
    if skipped is None or len(record) <= lags:
        whole = np.ones(max(len(record) - lags, 0), bool)
    else:
        whole, length = ~skipped, 1
        while length <= lags:  # each round doubles the rows that are vouched for
            step = min(length, lags + 1 - length)
            whole, length = whole[:-step] & whole[step:], length + step
    for edge in record.edges[1:-1]:
        whole[max(edge - lags, 0) : edge] = False
    return whole


def summarise(record: Record, lags: int, skipped: Array | None = None) -> Windows:
    """One pass over a real record. Windows with a gap, a break or a row of the mask `skipped` are left out."""
    size = 1 + (lags + 1) * record.z.shape[1]
    whole = whole_windows(record, lags, skipped)
    count = int(np.count_nonzero(whole))
    if count == 0:
        return Windows(np.zeros((size, size)), 0, record.inputs, record.outputs)
    z = np.ascontiguousarray(record.zeroed)
    step = len(z) // 256 | 1
    some = z[::step] if skipped is None else z[::step] * ~skipped[::step, None]
    spread = np.sqrt(np.einsum("ij,ij->j", some, some).max() / len(some))
    try:
        if spread > _VAST:
            R = _directly(z, np.flatnonzero(whole), lags)
        else:
            R = _plainly(z, whole) if spread <= TAME else _stabilised(z, whole, spread, record.outputs)
    except np.linalg.LinAlgError:  # huge signals with no noise at all: e is only rounding
        R = _directly(z, np.flatnonzero(whole), lags)
    return Windows(R, count, record.inputs, record.outputs)


def _plainly(z: Array, whole: Array) -> Array:
    """The factor of a bounded signal, from its own Gram matrix."""
    cross, heads = _sums(z, whole, np.eye(1 + z.shape[1]))
    gram = np.hstack([np.eye(len(cross), 1) * heads, cross])
    gram.ravel()[len(gram) + 1 :: len(gram) + 1] += heads.item() * FLOOR**2
    return cholesky(gram, most=1e-4)


def _stabilised(z: Array, whole: Array, spread: float, outputs: int) -> Array:
    """The factor of a signal of size `spread`, from the Gram matrix in the stabilised basis."""
    d, lags, count = z.shape[1], len(z) - len(whole), np.count_nonzero(whole)
    head, size = min(lags, 4 if outputs == 1 else 3 if d <= 6 else 2), 1 + (lags + 1) * d
    W = _stabiliser(z, whole, head)
    # A leading block of W is the filter with fewer lags, and its diagonal holds the inverse sizes of e.
    # A huge signal needs e as small as it can be.
    tame = abs(W.diagonal()[1:]).reshape(-1, d).min(axis=1) * TAME > max(1, spread / 1e7)
    head = next((fewer for fewer in range(1, head) if tame[fewer]), head)
    W = W[: 1 + (head + 1) * d, : 1 + (head + 1) * d]

    # A ridge of FLOOR on every entry of the window, seen in the stabilised basis, is M'M.
    M = np.zeros((size, size), order="F")
    lead = 1 + head * d
    M[:lead, :lead], M[0, lead:] = W[:lead, :lead], np.tile(W[0, lead:], lags + 1 - head)
    for column in range(lead, size, d):
        M[column - head * d : column + d, column : column + d] = W[1:, lead:]
    cross, heads = _sums(z, whole, W)
    cross[1:] += count * FLOOR**2 * M[1:, lead:]
    heads[1:, 1:] += count * FLOOR**2 * M[1:lead, 1:lead].T @ M[1:lead, 1:lead]
    gram = np.zeros((size, size))
    gram[:lead, :lead], gram[:, lead:] = heads, blas.dtrmm(1.0, M, cross, trans_a=True)
    return blas.dtrsm(1.0, M, cholesky(gram, most=1e-4), side=1)


def _directly(z: Array, starts: Array, lags: int) -> Array:
    """The same factor by QR, a block of windows at a time."""
    windows = sliding(z, lags + 1)
    R = FLOOR * np.sqrt(len(starts)) * np.diag(np.arange(1 + windows.shape[1]) > 0)
    for at in np.array_split(starts, 1 + len(starts) // 4096):
        R = merged(R, triangle(np.column_stack([np.ones(len(at)), windows[at]])))
    return triangular(R)


def _stabiliser(z: Array, whole: Array, head: int) -> Array:
    """The upper-triangular W that whitens (1, z[t - head], ..., z[t]), from a few such windows."""
    size = 1 + (head + 1) * z.shape[1]
    wanted = 200 + 3 * size
    starts = np.arange(0, len(whole), max(1, len(whole) // wanted))
    if not whole[starts].all():
        starts = np.flatnonzero(whole)
        starts = starts[:: max(1, len(starts) // wanted)]
    pilot = np.column_stack([np.ones(len(starts)), sliding(z, head + 1)[starts]]) / np.sqrt(len(starts))
    # The ridge keeps W modest along directions that the pilot happened not to see move.
    ridge = np.diag(1e-4 + 1e-14 * abs(pilot).max(axis=0))
    W = solve_upper(triangle(np.vstack([pilot, ridge])), np.eye(size))
    W[0, 0] = 1
    return W


def _sums(z: Array, whole: Array, W: Array) -> tuple[Array, Array]:
    """The sums over whole windows of (raw window)' (its e), and of the whitened heads' squares.

    Only the part of the first on or above the block diagonal is right, and only that is used. The sums with a window's
    first sample are a correlation. Each other sum is the one a lag before it, but for the two ends of each run of
    whole windows. So a gap or a break costs two windows, however many it spoils.
    """
    d, lags = z.shape[1], len(z) - len(whole)
    sums, heads = np.zeros((1 + (lags + 1) * d, (lags + 1) * d)), np.zeros((len(W) - d, len(W) - d))
    for start in range(0, len(whole), rows := max(_BLOCK // d, 8192)):
        _add_block(z[start : start + rows + lags], whole[start : start + rows], W, sums, heads)
    sums[0] = sums[0].reshape(-1, d).cumsum(axis=0).ravel()
    for row in range(1 + d, len(sums), d):
        sums[row : row + d, d:] += sums[row - d : row, :-d]
    return sums[:, len(heads) - 1 :], heads


def _add_block(z: Array, whole: Array, W: Array, sums: Array, heads: Array) -> None:
    """Add a block's share to `heads`, and to the changes of `sums` from one lag to the next."""
    count, d = len(whole), z.shape[1]
    lags, head = len(z) - count, (len(W) - 1) // d - 1
    broken, lead = np.flatnonzero(~whole), 1 + head * d
    spans = runs(whole) if len(broken) else np.array([[0, count]])
    first, e = z[:count], z
    if len(broken):
        first = first.copy()
        first[broken] = 0
    heads[0, 0] += count - len(broken)
    if head:
        _filter(z, W[: lead + d, lead:], (e := np.zeros(z.shape))[head:])
        whitened = _filter(z, W[:lead, 1:lead], np.empty((count, head * d)))
        whitened[broken] = 0
        heads[0, 1:] += np.ones(count) @ whitened
        heads[1:, 1:] += whitened.T @ whitened
        if len(broken):  # across a gap or a break e is as large as z; no whole window holds such an e
            e[head:][np.convolve(whole, np.ones(lags - head + 1)) == 0] = 0

    sums[0, :d] += whole @ e[:count]
    sums[1 : 1 + d] += _correlation(first, e, lags)
    for start in range(0, len(spans) if lags else 0, 512):
        ends = spans[start : start + 512].ravel()
        change = sliding(e, lags)[ends]
        change[::2] *= -1
        sums[0, d:] += change.sum(axis=0)
        sums[1 + d :, d:] += sliding(z, lags)[ends].T @ change


def _filter(z: Array, weights: Array, out: Array) -> Array:
    """Fill out[t] with (1, z[t], z[t + 1], ...) @ weights."""
    length = (len(weights) - 1) // z.shape[1]
    short = sliding(z, length)[: len(out)]
    for phase in range(length):  # rows this far apart do not overlap, so BLAS reads them in place
        np.matmul(short[phase::length], weights[1:], out=out[phase::length])
    add_to_rows(out, weights[0])
    return out


def products(z: Array, e: Array) -> Array:
    """The sum over t of the window (1, z[t], ..., z[t + lags]), as a column, times e[t]."""
    lags = len(z) - len(e)
    return np.vstack([np.ones(len(e)) @ e, _correlation(np.ascontiguousarray(e), np.ascontiguousarray(z), lags).T])


def _correlation(left: Array, right: Array, lags: int) -> Array:
    """sum_t left[t]' right[t + k] for k = 0..lags, side by side. Rows are taken in groups, as wider operands."""
    (count, m), d = left.shape, right.shape[1]
    widest = max(1, min(_WIDE // d, lags))
    group = min(range(widest, widest * 2 // 3, -1), key=lambda group: group * -(-lags // group) + group)
    shifts = -(-lags // group) + 1
    rows = max(min(count // group, len(right) // group - shifts + 1), 0)
    done, step = rows * group, SMALL // (group**2 * d * m) if group > 1 else count
    grouped = left[:done].reshape(rows, group * m)
    shifted = as_strided(right, (shifts, rows, group * d), (8 * group * d, 8 * group * d, 8))
    sums = np.zeros((shifts, group * m, group * d))
    for at in range(0, rows, step):
        sums += grouped[at : at + step].T @ shifted[:, at : at + step]
    sums = sums.transpose(1, 0, 2).reshape(group, m, -1)
    total = left[done:].T @ sliding(right, lags + 1)[done:count]
    for i in range(group):
        total += sums[i, :, i * d : (i + lags + 1) * d]
    return total
