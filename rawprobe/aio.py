"""The probing functions and `check` for asyncio, with the arguments of the blocking ones.

Cancelling a call closes all that it opened. `on_results` may be a coroutine function.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Unpack

from ._keywords import awaited
from ._probing import api, calls, singles
from ._probing.async_driver import complete
from ._probing.loop_hub import LOOPS
from ._probing.options import Options, StreamOptions
from ._results.results import Host, Results, single_results
from ._targets.types import Endpoints, OneTarget, Ports, Targets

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

if TYPE_CHECKING:
    from ._isolation.asynchronous import assert_isolated, check
    from ._monitor.asynchronous import Monitor
    from ._rawsocket.asynchronous import RawSocket
    from ._trace.asynchronous import trace
else:
    # These load on first use, as in the package, since most programs here only probe.
    _HOMES = {
        "Monitor": "_monitor",
        "RawSocket": "_rawsocket",
        "assert_isolated": "_isolation",
        "check": "_isolation",
        "trace": "_trace",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = import_module(f".{_HOMES[name]}.asynchronous", __package__)
        globals()[name] = value = getattr(home, name)
        return value

    def __dir__():
        return __all__


@awaited(api.ping)
async def ping(target: OneTarget, **options: Unpack[Options]) -> Host:
    if call := singles.PING.call(LOOPS, target, 0, None, options):
        try:
            await call
        finally:
            call.release()
        return Host(call)
    return await complete(calls.ping(LOOPS, target, options))


@awaited(api.sweep)
async def sweep(targets: Targets, **options: Unpack[Options]) -> Results:
    return await complete(calls.sweep(LOOPS, targets, options))


@awaited(api.tcp)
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


@awaited(api.udp)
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
