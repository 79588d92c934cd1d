"""The blocking probing functions."""

from ipaddress import IPv4Address, IPv6Address
from typing import TypedDict, Unpack

from .._results.results import Host, Results
from .._targets.ports import Ports
from .._targets.types import OneTarget, Targets
from . import calls
from .run import OnResults
from .steps import complete


class SharedOptions(TypedDict, total=False):
    timeout: float
    count: int
    interval: float
    retries: int
    rate: float | None
    ttl: int | None
    tos: int | None
    source: str | IPv4Address | IPv6Address | None
    interface: str | None
    family: int | str | None
    on_results: OnResults | None


class StreamOptions(SharedOptions, total=False):
    workers: int


class DatagramOptions(StreamOptions, total=False):
    size: int | None
    dont_fragment: bool


def ping(target: OneTarget, **options: Unpack[DatagramOptions]) -> Host:
    """Sends ICMP echo requests to one host, four unless `count` says otherwise.

    Takes the options of `sweep`.
    """
    return complete(calls.ping(target, options))


def sweep(targets: Targets, **options: Unpack[DatagramOptions]) -> Results:
    """Sends an ICMP echo request to each target, on a ping socket or else a raw socket.

    A target is an address, a name, a CIDR block, `first-last`, an `ipaddress` object, or any
    iterable of these. Times are seconds.

    timeout: how long each probe waits (1.0).
    count, interval: how many rounds (1), and how far apart they begin (0.2).
    retries: how often a silent probe is sent again (0).
    rate: probes a second (10,000); None for no limit.
    workers: how many threads send, each on its own sockets, within the one rate (1).
    ttl, tos, size, dont_fragment: fields of the packet; `size` is the payload's (56).
    source, interface: where to send from.
    family: 4 or 6, to choose among a name's addresses.
    on_results: called with each batch of settled probes, as `Results`.
    """
    return complete(calls.sweep(targets, options))


def tcp(
    targets: Targets, ports: Ports, syn: bool = False, **options: Unpack[StreamOptions]
) -> Results:
    """Connects to each port of each target, and hangs up.

    Ports are numbers, text such as "22,8000-8100", or any iterable of these. Takes the options
    of `sweep`, except `size` and `dont_fragment`.

    syn: send only the SYN, from a raw socket, so that no connection opens. Needs CAP_NET_RAW.
    """
    return complete(calls.tcp(targets, ports, syn, options))


def udp(
    targets: Targets, ports: Ports, payload: bytes | None = None, **options: Unpack[DatagramOptions]
) -> Results:
    """Sends a datagram to each port of each target.

    Without a `payload` or `size`, port 53 gets a DNS query and port 123 an NTP request. Takes the
    options of `sweep`.
    """
    return complete(calls.udp(targets, ports, payload, options))
