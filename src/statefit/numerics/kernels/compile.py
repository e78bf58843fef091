"""The one way that kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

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
    with suppress(AttributeError, ImportError):  # a Numba that is laid out otherwise only loads more slowly
        from numba.core.runtime import rtsys

        cache = compiled._cache
        cache.load_overload = partial(_loaded, cache.load_overload, rtsys.initialize)
    return cast(F, compiled)


def _loaded(load: Callable[[Any, Any], Any], start_runtime: Callable[[Any], None], signature: Any, context: Any) -> Any:
    """A kernel from the disk, or None. Numba would first import all that it can compile, which takes as long as
    a small fit. Finished code needs only the runtime."""
    start_runtime(context)
    context.refresh = lambda: None  # Numba holds its compiler's lock meanwhile
    try:
        return load(signature, context)
    finally:
        del context.refresh
