"""The one way that kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first call and keep the result on disk. Multiply-adds may fuse; NaN keeps its meaning."""
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath={"contract"})
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
    return cast(F, compiled)
