"""How numerical work is run. NumPy and SciPy each bring BLAS threads, which on small algebra hinder each other."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from statefit.basics.errors import DataError

_lock = threading.Lock()
_limit = ExitStack()
_users = 0


@cache
def _controller() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 - loads SciPy's BLAS, so that the controller finds it

    # Once glibc has freed a block this large, it stops returning smaller ones to the system after every use.
    # Faulting their pages in again takes a fifth of a small fit.
    np.empty(2**21)
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, so it lifts when the last caller leaves."""
    global _users
    with _lock:
        if _users == 0:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if _users == 0:
                _limit.close()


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
