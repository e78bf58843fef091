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

from statefit.basics.arrays import Array, add_to_rows, any_in_row
from statefit.data.record import Record
from statefit.numerics.linalg import cholesky, merged, solve_upper, triangle, triangular

FLOOR = 1e-8  # in working units, the noise that keeps the factor of exact or repeated signals regular
TAME = 30.0  # in working units, the size of a signal whose Gram matrix is safe as it is
_VAST = 3e11  # the size past which even products with a bounded signal lose too many digits
_BLOCK = 2**18  # numbers handled at once: they stay in cache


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
    return as_strided(z, (len(z) - length + 1, length * z.shape[1]), (z.shape[1] * 8, 8), writeable=False)


def whole_windows(record: Record, lags: int) -> Array:
    """For each row that a window could start at, whether that window is free of gaps and breaks."""
    whole = np.ones(max(len(record) - lags, 0), bool)
    for edge in record.edges[1:-1]:
        whole[max(edge - lags, 0) : edge] = False
    if record.gappy and len(whole):
        gaps = np.concatenate([[0], np.cumsum(any_in_row(np.isnan(record.z)))])
        whole &= gaps[lags + 1 :] == gaps[: len(whole)]
    return whole


def summarise(record: Record, lags: int) -> Windows:
    """One pass over a real record. Windows with a gap or a break in them are left out."""
    d, size = record.z.shape[1], 1 + (lags + 1) * record.z.shape[1]
    whole = whole_windows(record, lags)
    count = int(np.count_nonzero(whole))
    if count == 0:
        return Windows(np.zeros((size, size)), 0, record.inputs, record.outputs)
    z = np.nan_to_num(record.z) if record.gappy else np.ascontiguousarray(record.z)
    head, W = 0, np.eye(1 + d)
    spread = np.sqrt(np.square(z[:: len(z) // 256 | 1]).mean(axis=0).max())
    if spread > _VAST:
        return Windows(_directly(z, np.flatnonzero(whole), lags), count, record.inputs, record.outputs)
    if spread <= TAME and count * size**2 < 2e7:  # so few windows are quickest multiplied out
        every = np.column_stack([whole, sliding(z, lags + 1)])
        every[~whole] = 0
        R = cholesky(every.T @ every + np.diag(count * FLOOR**2 * (np.arange(size) > 0)))
        return Windows(R, count, record.inputs, record.outputs)
    if spread > TAME:
        head = min(lags, 4 if record.outputs == 1 else 3 if d <= 6 else 2)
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
    cross, heads = np.zeros((size, size - lead)), np.zeros((lead, lead))
    for start in range(0, len(whole), rows := max(_BLOCK // d, 16_384)):
        _add_block(z[start : start + rows + lags], whole[start : start + rows], W, cross, heads)
    cross[1:] += count * FLOOR**2 * M[1:, lead:]
    heads[1:, 1:] += count * FLOOR**2 * M[1:lead, 1:lead].T @ M[1:lead, 1:lead]
    gram = np.zeros((size, size))
    gram[:lead, :lead], gram[:, lead:] = heads, blas.dtrmm(1.0, M, cross, trans_a=True)
    try:
        R = blas.dtrsm(1.0, M, cholesky(gram, most=1e-4), side=1)
    except np.linalg.LinAlgError:  # huge signals with no noise at all: e is only rounding
        R = _directly(z, np.flatnonzero(whole), lags)
    return Windows(R, count, record.inputs, record.outputs)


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


def _add_block(z: Array, whole: Array, W: Array, cross: Array, heads: Array) -> None:
    """Add a block's sums of (raw window)' (its e) to `cross`, and of the whitened heads' squares to `heads`.

    Only the part of `cross` on or above the block diagonal is right, and only that is used.
    """
    count, d = len(whole), z.shape[1]
    lags, head = len(z) - count, (len(W) - 1) // d - 1
    # Zeros around the block make the sum over every window position a plain correlation.
    widest = max(1, min(48 // d, lags))
    group = min(range(widest, widest * 2 // 3, -1), key=lambda group: group * -(-lags // group) + group)
    rows = -(-(len(z) + 2 * lags) // group) * group + group
    raw, e = np.empty((2, rows, d))
    raw[:lags] = raw[lags + len(z) :] = e[: lags + head] = e[lags + len(z) :] = 0
    raw[lags : lags + len(z)] = z
    broken, lead = np.flatnonzero(~whole), 1 + head * d
    heads[0, 0] += count - len(broken)
    if head:
        _filter(z, W[: lead + d, lead:], e[lags + head : lags + len(z)])
        first = _filter(z, W[:lead, 1:lead], np.empty((count, head * d)))
        first[broken] = 0
        heads[0, 1:] += np.ones(count) @ first
        heads[1:, 1:] += first.T @ first
    else:
        e[lags : lags + len(z)] = z
    if len(broken):  # across a gap or a break e is as large as z; no whole window holds such an e
        used = np.convolve(whole, np.ones(lags - head + 1)) > 0
        e[lags + head : lags + len(z)][~used] = 0

    unwanted = np.concatenate([np.arange(lags), lags + broken, np.arange(lags + count, lags + len(z))])
    sign, listed = 1, lags + np.flatnonzero(whole) if 2 * len(unwanted) > count else unwanted
    if listed is unwanted:
        sign = -1
        lag = np.arange(head, lags + 1) - np.arange(lags + 1)[:, None]
        cross[1:] += _correlation(raw, e, lags, group)[lag].transpose(0, 2, 1, 3).reshape(len(cross) - 1, -1)
        cross[0] += np.tile(np.ones(rows) @ e, lags + 1 - head)
    for start in range(0, len(listed), 1024):
        at = listed[start : start + 1024]
        tails = sign * sliding(e, lags + 1 - head)[at + head]
        cross[0] += tails.sum(axis=0)
        cross[1:] += sliding(raw, lags + 1)[at].T @ tails


def _filter(z: Array, weights: Array, out: Array) -> Array:
    """Fill out[t] with (1, z[t], z[t + 1], ...) @ weights."""
    length = (len(weights) - 1) // z.shape[1]
    short = sliding(z, length)[: len(out)]
    for phase in range(length):  # rows this far apart do not overlap, so BLAS reads them in place
        np.matmul(short[phase::length], weights[1:], out=out[phase::length])
    add_to_rows(out, weights[0])
    return out


def _correlation(z: Array, e: Array, lags: int, group: int) -> Array:
    """sum_t z[t]' e[t + k] for k = 0..lags. Rows are taken `group` at a time, to give BLAS wide operands."""
    d = z.shape[1]
    left, right = z.reshape(-1, group * d), e.reshape(-1, group * d)
    shifts = range(-(-lags // group) + 1)
    products = np.hstack([left[: len(left) - shift].T @ right[shift:] for shift in shifts])
    products = products.reshape(group, d, -1, d)
    return np.add.reduce([products[i, :, i : i + lags + 1] for i in range(group)]).transpose(1, 0, 2)
