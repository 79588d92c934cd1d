"""`ping`, `sweep`, `tcp` and `udp`."""

import itertools
from collections.abc import Mapping, Sequence
from ipaddress import IPv4Address, IPv6Address
from typing import Any, TypedDict, Unpack

from .._errors import OptionError, TargetError
from .._text import quoted
from .driver import OnResults, Run
from .names import look_up
from .options import MAX_PAYLOAD, Options
from .payloads import ANY_PORT
from .plan import NO_PORTS
from .ports import Ports, parse_ports
from .results import Host, Results
from .target_types import OneTarget, Targets
from .targets import parse_targets
from .wanted import collect

LONE_TARGET_COUNT = 4


class StreamOptions(TypedDict, total=False):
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


class DatagramOptions(StreamOptions, total=False):
    size: int | None
    dont_fragment: bool


def _payloads(payload: object, size: int | None) -> dict[int, bytes] | None:
    if payload is None:
        return None if size is None else {ANY_PORT: bytes(size)}
    if size is not None:
        raise OptionError("give a payload or a size, not both")
    if not isinstance(payload, bytes | bytearray | memoryview):
        raise OptionError(f"payload must be bytes, not {quoted(payload)}")
    if len(data := bytes(payload)) > MAX_PAYLOAD:
        raise OptionError(f"a payload of {len(data):,} bytes is over the limit of {MAX_PAYLOAD:,}")
    return {ANY_PORT: data}


def prepare(
    protocol: str,
    targets: object,
    ports: Sequence[int],
    given: Mapping[str, Any],
    payload: object = None,
) -> Run:
    """Checks everything, looks up the names and opens the sockets. Sends no probe."""
    known = (StreamOptions if protocol == "tcp" else DatagramOptions).__annotations__
    if unknown := sorted(given.keys() - known.keys()):
        raise OptionError(f"{protocol} has no option {unknown[0]!r}; it takes {', '.join(known)}")
    on_results = given.get("on_results")
    if on_results is not None and not callable(on_results):
        raise OptionError(f"on_results must be callable, not {quoted(on_results)}")
    options = Options(**{name: value for name, value in given.items() if name != "on_results"})
    payloads = _payloads(payload, options.size) if protocol == "udp" else {}
    source = options.source_address()
    family = options.only_family(source)
    zone = options.interface or ""
    wanted = collect(protocol, targets, ports, rounds=options.count, family=family, zone=zone)
    plan = wanted.plan(look_up(wanted.names, options.timeout))
    run = Run(
        plan, options, source=source, payloads=payloads, on_results=on_results, notes=wanted.notes
    )
    run.require_icmp_socket()
    return run


def ping(target: OneTarget, **options: Unpack[DatagramOptions]) -> Host:
    """Sends ICMP echo requests to one host, four unless `count` says otherwise.

    Takes the options of `sweep`.
    """
    given = list(itertools.islice(parse_targets(target, options.get("interface") or ""), 2))
    if len(given) != 1 or given[0].size != 1:
        raise TargetError(f"ping takes one host, not {quoted(target)}; use sweep for several")
    return Host(prepare("icmp", given, NO_PORTS, {"count": LONE_TARGET_COUNT, **options}).wait())


def sweep(targets: Targets, **options: Unpack[DatagramOptions]) -> Results:
    """Sends an ICMP echo request to each target, on a ping socket or else a raw socket.

    A target is an address, a name, a CIDR block, `first-last`, an `ipaddress` object, or any
    iterable of these. Times are seconds.

    timeout: how long each probe waits (1.0).
    count, interval: how many rounds (1), and how far apart they begin (0.2).
    retries: how often a silent probe is sent again (0).
    rate: probes a second (10,000); None for no limit.
    ttl, tos, size, dont_fragment: fields of the packet; `size` is the payload's (56).
    source, interface: where to send from.
    family: 4 or 6, to choose among a name's addresses.
    on_results: called with each batch of settled probes, as `Results`.
    """
    return prepare("icmp", targets, NO_PORTS, options).wait()


def tcp(
    targets: Targets, ports: Ports, syn: bool = False, **options: Unpack[StreamOptions]
) -> Results:
    """Connects to each port of each target, and hangs up.

    Ports are numbers, text such as "22,8000-8100", or any iterable of these. Takes the options
    of `sweep`, except `size` and `dont_fragment`. SYN probes are not available, so `syn` must be
    False.
    """
    if syn:
        raise OptionError("this release has no SYN probes; leave out `syn` to use full connects")
    return prepare("tcp", targets, parse_ports(ports), options).wait()


def udp(
    targets: Targets, ports: Ports, payload: bytes | None = None, **options: Unpack[DatagramOptions]
) -> Results:
    """Sends a datagram to each port of each target.

    Without a `payload` or `size`, port 53 gets a DNS query and port 123 an NTP request. Takes the
    options of `sweep`.
    """
    return prepare("udp", targets, parse_ports(ports), options, payload).wait()
