"""What goes wrong, and how it is said."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from numbers import Integral


class DataError(ValueError):
    """The data cannot give a model. The message names the channel or row, the cause and the remedy."""


class FitWarning(UserWarning):
    """The model may mislead. `model.info.notes` holds the same message."""


def choices(given: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, then all of them."""
    known = list(known)
    near = difflib.get_close_matches(str(given), known, n=1)
    return "".join(f"Did you mean {name!r}? " for name in near) + f"Choose from: {', '.join(known)}."


def whole_number(name: str, value: object, least: int = 1) -> int:
    """`value` as an int, or a ValueError that names the option."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)
