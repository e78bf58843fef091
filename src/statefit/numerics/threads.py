"""How numerical work is run. NumPy and SciPy each bring BLAS threads, which on small algebra hinder each other."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from statefit.basics.errors import DataError

_limiting = threading.Lock()


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that the controller finds it

    # Once glibc has freed a block this large, it stops returning smaller ones to the system after every use.
    # Faulting their pages in again takes a fifth of a small fit.
    np.empty(2**21)
    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread.

    The limit is process-wide, and threadpoolctl lets only the thread that set it lift it. So one caller at a
    time sets and lifts it, and those that come meanwhile run under its limit.
    """
    if not _limiting.acquire(blocking=False):
        yield
        return
    try:
        with ExitStack() as restore:
            for library in _libraries():
                if (count := library.num_threads) != 1:
                    restore.callback(library.set_num_threads, count)
                    library.set_num_threads(1)
            yield
    finally:
        _limiting.release()


@contextmanager
def fitting() -> Iterator[None]:
    """The setting for a fit's algebra. Trial models may overflow; they then cost infinity and are turned down."""
    try:
        with one_thread(), np.errstate(all="ignore"):
            yield
    except np.linalg.LinAlgError as error:
        raise DataError(
            "The fit broke down in rounding errors. That happens when outputs are nearly always saturated or "
            "constant, or span over 13 digits. Look at them with `statefit inspect`, and leave such parts out."
        ) from error
