"""The one way that kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., object])


def kernel(function: F) -> F:
    """Compile on first call and keep the result on disk. Multiply-adds may fuse; NaN keeps its meaning."""
    return _compiled(function, {"contract"})


def summing(function: F) -> F:
    """The same for a long sum, whose terms may be added in any order, and so several at a time."""
    return _compiled(function, {"contract", "reassoc"})


def _compiled(function: F, liberties: set[str]) -> F:
    compiled = numba.njit(function, nogil=True, error_model="numpy", fastmath=liberties, no_cfunc_wrapper=True)  # type: ignore[call-overload]
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    with suppress(RuntimeError):  # no folder can be written, so each process compiles for itself
        compiled.enable_caching()
    return cast(F, compiled)
