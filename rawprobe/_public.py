"""Public classes bear their public path, so that no pickle or traceback names a private one."""

from collections.abc import Callable
from typing import TypeVar

_Class = TypeVar("_Class", bound=type)


def public(module: str = "rawprobe") -> Callable[[_Class], _Class]:
    """Stands at the class, since a call can return one before the package has loaded its name."""

    def decorate(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return decorate
