"""Caches that go when their object does."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar, cast
from weakref import WeakMethod

F = TypeVar("F", bound=Callable[..., Any])


def remembering(method: F, size: int | None = None) -> F:
    """A bound method that keeps its latest answers, to be stored on its own object.

    `lru_cache` alone would make a circle of references, and hold a record's arrays until a full garbage collection.
    """
    weak: Any = WeakMethod(method)
    return cast(F, lru_cache(size)(lambda *arguments: weak()(*arguments)))
