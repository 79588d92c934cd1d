"""Keyword options that are listed once, in a TypedDict, for type checkers, `help` and defaults."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., object])


class Keyword(NamedTuple):
    """Stands beside an option's type, as in `Annotated[int, Keyword(1, "how many")]`."""

    default: Any
    doc: str


def defaults_of(options: type) -> dict[str, Any]:
    return {name: hint.__metadata__[0].default for name, hint in options.__annotations__.items()}


def shows_keywords(options: type, **defaults: object) -> Callable[[_Function], _Function]:
    """Spells out a function's `**options` in its signature and docstring."""

    def decorate(function: _Function) -> _Function:
        signature, lines = inspect.signature(function), []
        parameters = list(signature.parameters.values())[:-1]
        for name, hint in options.__annotations__.items():
            default, doc = hint.__metadata__[0]
            parameters.append(
                inspect.Parameter(
                    name,
                    inspect.Parameter.KEYWORD_ONLY,
                    default=defaults.get(name, default),
                    annotation=hint.__origin__,
                )
            )
            lines.append(f"{name}: {doc}.")
        vars(function)["__signature__"] = signature.replace(parameters=parameters)
        function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *lines])
        return function

    return decorate


def awaited(blocking: Callable[..., object]) -> Callable[[_Function], _Function]:
    """Gives a function of `rawprobe.aio` the name, signature and docstring of its blocking form."""

    def decorate(function: _Function) -> _Function:
        functools.update_wrapper(function, blocking, assigned=("__name__", "__qualname__"))
        function.__module__ = "rawprobe.aio"
        function.__doc__ = f"`rawprobe.{blocking.__name__}`, to be awaited.\n\n{blocking.__doc__}"
        return function

    return decorate
