"""`trace`, apart from the other probing functions so that they load without it."""

from typing import Unpack

from .._probing.api import SharedOptions
from .._probing.steps import complete
from .._results.path import Trace
from .._targets.types import OneTarget
from .tracer import Tracer


class TraceOptions(SharedOptions, total=False):
    size: int | None
    dont_fragment: bool
    flows: int
    mtu: bool
    reverse_dns: bool


def trace(
    target: OneTarget,
    protocol: str = "icmp",
    port: int | None = None,
    **options: Unpack[TraceOptions],
) -> Trace:
    """Finds the hops on the way to one host, by "icmp", "udp" (port 33434) or "tcp" (port 80).

    ttl: the highest TTL, and so the most hops (30).
    count, interval: how many probes a hop and flow (3), and how far apart (0: together).
    flows: how many flows to follow, up to 32, to find the branches of a load balancer (1).
    mtu: also find the path MTU.
    reverse_dns: look up the names of the hops afterwards.

    Takes the other options of `sweep`, except `workers`.
    """
    return complete(Tracer(target, protocol, port, options).steps())
