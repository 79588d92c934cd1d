"""The probing functions and `check` for asyncio, with the arguments of the blocking ones.

Cancelling a call closes all that it opened. `on_results` may be a coroutine function.
"""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar, Unpack

from ._isolation import api as checks
from ._monitor.asynchronous import Monitor
from ._probing import api, calls, singles
from ._probing.async_driver import complete, on_thread
from ._probing.loop_hub import LOOPS
from ._probing.options import Options, StreamOptions
from ._rawsocket.asynchronous import RawSocket
from ._report.model import Report
from ._results.path import Trace
from ._results.results import Host, Results, single_results
from ._targets.types import Endpoints, OneTarget, Ports, Targets
from ._trace import api as traces
from ._trace.tracer import TraceOptions, TraceProtocol, Tracer

__all__ = [
    "Monitor",
    "RawSocket",
    "assert_isolated",
    "check",
    "ping",
    "sweep",
    "tcp",
    "trace",
    "udp",
]

_P = ParamSpec("_P")
_Function = TypeVar("_Function", bound=Callable[..., object])


def _documented_as(blocking: Callable[..., object]) -> Callable[[_Function], _Function]:
    def decorate(function: _Function) -> _Function:
        functools.update_wrapper(function, blocking, assigned=("__name__", "__qualname__"))
        function.__doc__ = f"`rawprobe.{blocking.__name__}`, to be awaited.\n\n{blocking.__doc__}"
        return function

    return decorate


@_documented_as(api.ping)
async def ping(target: OneTarget, **options: Unpack[Options]) -> Host:
    if call := singles.PING.call(LOOPS, target, 0, None, options):
        try:
            await call
        finally:
            call.release()
        return Host(call)
    return await complete(calls.ping(LOOPS, target, options))


@_documented_as(api.sweep)
async def sweep(targets: Targets, **options: Unpack[Options]) -> Results:
    return await complete(calls.sweep(LOOPS, targets, options))


@_documented_as(api.tcp)
async def tcp(
    targets: Endpoints,
    ports: Ports | None = None,
    syn: bool = False,
    **options: Unpack[StreamOptions],
) -> Results:
    if not syn and (call := singles.TCP.call(LOOPS, targets, ports, None, options)):
        try:
            await call
        finally:
            call.release()
        return single_results(call)
    return await complete(calls.tcp(LOOPS, targets, ports, syn, options))


@_documented_as(api.udp)
async def udp(
    targets: Endpoints,
    ports: Ports | None = None,
    payload: bytes | None = None,
    **options: Unpack[Options],
) -> Results:
    if call := singles.UDP.call(LOOPS, targets, ports, payload, options):
        try:
            await call
        finally:
            call.release()
        return single_results(call)
    return await complete(calls.udp(LOOPS, targets, ports, payload, options))


@_documented_as(traces.trace)
async def trace(
    target: OneTarget,
    protocol: TraceProtocol = "icmp",
    port: int | None = None,
    **options: Unpack[TraceOptions],
) -> Trace:
    return await complete(Tracer(target, protocol, port, options).steps())


# A check reads files, asks the resolver and talks to proxies, so all of it goes to a thread.
def _threaded(function: Callable[_P, Report]) -> Callable[_P, Coroutine[Any, Any, Report]]:
    @_documented_as(function)
    async def call(*arguments: _P.args, **keywords: _P.kwargs) -> Report:
        return await on_thread(functools.partial(function, *arguments, **keywords))

    return call


check = _threaded(checks.check)
assert_isolated = _threaded(checks.assert_isolated)
