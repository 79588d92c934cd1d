"""`aio.check` and `aio.assert_isolated`."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec

from .._keywords import awaited
from .._probing.async_driver import on_thread
from .._report.model import Report
from . import api

_P = ParamSpec("_P")


# A check reads files, asks the resolver and talks to proxies, so all of it goes to a thread.
def _threaded(function: Callable[_P, Report]) -> Callable[_P, Coroutine[Any, Any, Report]]:
    @awaited(function)
    async def call(*arguments: _P.args, **keywords: _P.kwargs) -> Report:
        return await on_thread(functools.partial(function, *arguments, **keywords))

    return call


check = _threaded(api.check)
assert_isolated = _threaded(api.assert_isolated)
