"""The blocking `trace`."""

from typing import Unpack

from .._keywords import shows_keywords
from .._net.steps import complete
from .._results.path import Trace
from .._targets.types import OneTarget
from .tracer import DEFAULTS, TraceOptions, TraceProtocol, Tracer


@shows_keywords(TraceOptions, **DEFAULTS)
def trace(
    target: OneTarget,
    protocol: TraceProtocol = "icmp",
    port: int | None = None,
    **options: Unpack[TraceOptions],
) -> Trace:
    """Finds the hops on the way to one host, by "icmp", "udp" (port 33434) or "tcp" (port 80).

    `ttl` is the highest TTL, and so the most hops. `count` is how many probes each hop and flow
    get, and an `interval` of 0 sends them together.

    >>> for hop in trace("198.18.0.9", "tcp", port=443).hops:
    ...     print(hop.ttl, hop.address, hop.loss)
    """
    return complete(Tracer(target, protocol, port, options).steps())
