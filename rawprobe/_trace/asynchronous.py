"""`aio.trace`."""

from typing import Unpack

from .._keywords import awaited
from .._probing.async_driver import complete
from .._results.path import Trace
from .._targets.types import OneTarget
from . import api
from .tracer import TraceOptions, TraceProtocol, Tracer


@awaited(api.trace)
async def trace(
    target: OneTarget,
    protocol: TraceProtocol = "icmp",
    port: int | None = None,
    **options: Unpack[TraceOptions],
) -> Trace:
    return await complete(Tracer(target, protocol, port, options).steps())
