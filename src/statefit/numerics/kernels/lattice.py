"""A chain of all-pass filters, whose states are an orthonormal memory of a signal."""

from __future__ import annotations

from statefit.basics.arrays import Array
from statefit.numerics.kernels.compile import kernel


@kernel
def remember(sections: Array, z: Array, state: Array, out: Array) -> None:
    """Row t of `out` becomes (1, the state before z[t], z[t]). `state` is (2 sections, channels), and is advanced.

    A section is the sines and cosines (k1, c1, k2, c2) of a normalised lattice (Gray and Markel, 1975).
    """
    d = z.shape[1]
    for t in range(len(z)):
        out[t, 0] = 1.0
        for i in range(d):
            passed = z[t, i]
            out[t, 1 + state.size + i] = passed
            for s in range(len(sections)):
                k1, c1, k2, c2 = sections[s, 0], sections[s, 1], sections[s, 2], sections[s, 3]
                first, second = state[2 * s, i], state[2 * s + 1, i]
                out[t, 1 + 2 * s * d + i], out[t, 1 + (2 * s + 1) * d + i] = first, second
                inner = c2 * passed - k2 * second
                passed = k2 * passed + c2 * second
                state[2 * s, i], state[2 * s + 1, i] = c1 * inner - k1 * first, k1 * inner + c1 * first
