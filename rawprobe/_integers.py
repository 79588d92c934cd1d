"""Integers from callers, who may have them from numpy or pandas."""

import operator
from typing import Any


def as_integer(value: Any) -> int | None:
    """The plain `int` of anything with `__index__`, but for a bool. Otherwise None."""
    try:
        return None if isinstance(value, bool) else int(operator.index(value))
    except TypeError:
        return None
