"""The blocking probing functions."""

from typing import Unpack

from .._keywords import shows_keywords
from .._net.steps import complete
from .._results.results import Host, Results, single_results
from .._targets.types import Endpoints, OneTarget, Ports, Targets
from . import calls, singles
from .hub import THREADS
from .options import Options, StreamOptions


@shows_keywords(Options, count=calls.LONE_TARGET_COUNT)
def ping(target: OneTarget, **options: Unpack[Options]) -> Host:
    """Sends ICMP echo requests to one host, and sums them up. The result is true if any came back.

    >>> host = ping("198.18.0.9", count=3)
    >>> host.loss, host.avg_rtt
    """
    if call := singles.PING.call(THREADS, target, 0, None, options):
        return Host(call)
    return complete(calls.ping(THREADS, target, options))


@shows_keywords(Options)
def sweep(targets: Targets, **options: Unpack[Options]) -> Results:
    """Sends an ICMP echo request to each target, on a ping socket or else a raw socket.

    A target is an address, a name, a CIDR block, `first-last`, an `ipaddress` object, or any
    iterable of these.

    >>> [probe.address for probe in sweep("198.18.0.0/24").where("answered")]
    >>> sweep("198.18.0.0/24", count=3, exclude="198.18.0.1").hosts("answered")
    """
    return complete(calls.sweep(THREADS, targets, options))


@shows_keywords(StreamOptions)
def tcp(
    targets: Endpoints,
    ports: Ports | None = None,
    syn: bool = False,
    **options: Unpack[StreamOptions],
) -> Results:
    """Connects to each port of each target, and hangs up.

    Ports are numbers, text such as "22,8000-8100", or any iterable of these. An endpoint, which is
    "host:port" or a pair, is probed on its own port instead. With `syn`, only the SYN is sent, from
    a raw socket, so that no connection opens; that needs CAP_NET_RAW.

    >>> tcp("198.18.0.9", "22,80").counts()
    >>> tcp([("198.18.0.9", 80), "db.example:5432"])
    """
    if not syn and (call := singles.TCP.call(THREADS, targets, ports, None, options)):
        return single_results(call)
    return complete(calls.tcp(THREADS, targets, ports, syn, options))


@shows_keywords(Options)
def udp(
    targets: Endpoints,
    ports: Ports | None = None,
    payload: bytes | None = None,
    **options: Unpack[Options],
) -> Results:
    """Sends a datagram to each port of each target.

    Ports and endpoints are as for `tcp`. Without a `payload` or `size`, port 53 gets a DNS query,
    123 an NTP request and 443 a QUIC Initial.

    >>> udp("198.18.0.9", 53)[0].outcome
    """
    if call := singles.UDP.call(THREADS, targets, ports, payload, options):
        return single_results(call)
    return complete(calls.udp(THREADS, targets, ports, payload, options))
