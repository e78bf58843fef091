"""The one way that kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
from numba import NumbaError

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
    compiled.compile = partial(_compiled_afresh, compiled.compile, compiled.recompile)
    return cast(F, compiled)


def _compiled_afresh(compile: Callable[[Any], Any], forget_cache: Callable[[], None], signature: Any) -> Any:
    """A kernel for these types. If its file on the disk is damaged, as by a full disk or a power cut, it is remade."""
    try:
        return compile(signature)
    except NumbaError:
        raise
    except Exception:  # a damaged pickle may raise anything
        forget_cache()
        return compile(signature)
