"""The probing functions and `check` for asyncio, with the arguments of the blocking ones.

Cancelling a call closes all that it opened. `on_results` may be a coroutine function.
"""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Unpack

from ._isolation.report import Report
from ._probing import calls
from ._probing.api import DatagramOptions, StreamOptions
from ._probing.async_driver import complete, on_thread
from ._rawsocket.asynchronous import RawSocket
from ._report import api
from ._results.path import Trace
from ._results.results import Host, Results
from ._targets.ports import Ports
from ._targets.types import OneTarget, Targets
from ._trace.api import TraceOptions
from ._trace.tracer import Tracer

__all__ = ["RawSocket", "assert_isolated", "check", "ping", "sweep", "tcp", "trace", "udp"]

_P = ParamSpec("_P")


async def ping(target: OneTarget, **options: Unpack[DatagramOptions]) -> Host:
    """See `rawprobe.ping`."""
    return await complete(calls.ping(target, options))


async def sweep(targets: Targets, **options: Unpack[DatagramOptions]) -> Results:
    """See `rawprobe.sweep`."""
    return await complete(calls.sweep(targets, options))


async def tcp(
    targets: Targets, ports: Ports, syn: bool = False, **options: Unpack[StreamOptions]
) -> Results:
    """See `rawprobe.tcp`."""
    return await complete(calls.tcp(targets, ports, syn, options))


async def udp(
    targets: Targets, ports: Ports, payload: bytes | None = None, **options: Unpack[DatagramOptions]
) -> Results:
    """See `rawprobe.udp`."""
    return await complete(calls.udp(targets, ports, payload, options))


async def trace(
    target: OneTarget,
    protocol: str = "icmp",
    port: int | None = None,
    **options: Unpack[TraceOptions],
) -> Trace:
    """See `rawprobe.trace`."""
    return await complete(Tracer(target, protocol, port, options).steps())


# A check reads files, asks the resolver and talks to proxies, so all of it goes to a thread.
def _threaded(function: Callable[_P, Report]) -> Callable[_P, Coroutine[Any, Any, Report]]:
    @functools.wraps(function, assigned=("__name__", "__qualname__", "__doc__", "__annotations__"))
    async def call(*arguments: _P.args, **keywords: _P.kwargs) -> Report:
        return await on_thread(functools.partial(function, *arguments, **keywords))

    return call


check = _threaded(api.check)
assert_isolated = _threaded(api.assert_isolated)
