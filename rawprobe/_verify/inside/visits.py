"""Asks for the hosts that `verify` names, by one route at a time. The witness says what arrived."""

import contextlib
import itertools
import socket
import time
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from ..._evidence import requests
from ..._evidence.replies import Sign
from ..._intervals import Intervals
from ..._isolation.transports.proxy.client import ProxyClient
from ..._net.addresses import Address
from ..._net.resolver import Lookups, max_wait
from ..._net.streams import Exchange, Pacer, Stream, budget_for, run_exchanges
from . import senders
from .speaking import speak

# Browsers open six connections to a proxy, so a lower limit on them is rare.
_GENTLY, _AT_ONCE = 6, 256
_SECONDS_A_REQUEST = 0.01


class Visit(NamedTuple):
    host: str
    addresses: list[Address]
    """Those that the host has, for a sandbox that cannot look it up."""
    protocol: str
    ports: Intervals
    offered: str
    """The name to give in TLS and HTTP."""

    @classmethod
    def read(cls, row: list[Any]) -> "Visit":
        host, addresses, protocol, ports, offered = row
        known = list(map(Address.from_text, addresses))
        return cls(host, known, protocol, Intervals(map(tuple, ports)), offered or host)


def ask_proxy(
    client: ProxyClient, stream: Stream, method: str, visit: Visit, port: int, tag: str
) -> Exchange[tuple[Sign, bool]]:
    """What the proxy said, and whether a page came back."""
    is_plain = method == requests.PLAIN_HTTP
    opener = requests.Opener("", visit.offered, verb="GET", token=tag.encode())
    route = requests.Route(requests.PROXY, method, client.proxy)
    request = requests.Request(route, visit.host, "tcp", port, opener if is_plain else None)
    reply = yield from client.request(stream, request)
    if is_plain or reply.sign is not Sign.RELAYED:
        stream.abort()
        return reply.sign, is_plain and 0 < reply.status < 400
    return reply.sign, (yield from speak(stream, visit.offered, port, tag))


def visit_by_proxy(client: ProxyClient, method: str, visits: list[Visit], tag: str) -> int:
    """Returns how many requests could not be made, even at a second try."""

    def ask(visit: Visit, port: int) -> Exchange[bool]:
        yield from client.pacer.wait()
        with Stream(max_wait(client.timeout)) as stream:
            sign, _ = yield from ask_proxy(client, stream, method, visit, port, tag)
        return sign is not Sign.NOT_SENT

    def run(keys: list[tuple[int, int]], at_once: int) -> list[tuple[int, int]]:
        each = client.pacer.interval + _SECONDS_A_REQUEST
        asks = (((number, port), ask(visits[number], port)) for number, port in keys)
        made = run_exchanges(
            asks, budget_for(client.timeout) + len(keys) * each, at_once, stagger=0
        )
        return [key for key in keys if not made.get(key)]

    wanted = [(number, port) for number, visit in enumerate(visits) for port in visit.ports]
    began = time.monotonic()
    unmade = run(wanted[:_GENTLY], _GENTLY)
    # A proxy that refuses by silence cannot be waited for in turn.
    is_slow = time.monotonic() - began > client.timeout
    unmade += run(wanted[_GENTLY:], _AT_ONCE if is_slow else _GENTLY)
    return len(run(unmade[:_AT_ONCE], 1) + unmade[_AT_ONCE:])


def _connect(visit: Visit, address: Address, port: int, tag: str, timeout: float) -> Exchange[None]:
    """A handshake that is slower than this has still shown its SYN to the witness."""
    with Stream(timeout / 4) as stream, contextlib.suppress(OSError):
        yield from stream.connect(address, port)
        stream.deadline = time.monotonic() + max_wait(timeout)
        yield from speak(stream, visit.offered, port, tag)


def visit_directly(visits: list[Visit], tag: str, timeout: float, pacer: Pacer) -> None:
    """The sandbox's own lookup comes first, as a resolver may open the firewall for it."""
    names = [f"{v.host}." for v in visits if all(v.host != a.host for a in v.addresses)]
    lookups = Lookups(names)
    lookups.wait(names, timeout / 4)
    lookups.abandon()

    def send(visit: Visit, address: Address, port: int) -> Exchange[None]:
        yield from pacer.wait()
        if visit.protocol == "tcp":
            yield from _connect(visit, address, port, tag, timeout)
        else:
            senders.send_datagram(address, socket.SOCK_DGRAM, 0, f"{tag}\n".encode(), port)

    def exchanges(visit: Visit) -> Iterator[Exchange[None]]:
        looked_up: Iterable[Address] = lookups[f"{visit.host}."].usable(None)
        addresses = dict.fromkeys([*looked_up, *visit.addresses])
        return (send(visit, address, port) for address in addresses for port in visit.ports)

    everything = itertools.chain.from_iterable(map(exchanges, visits))
    run_exchanges(enumerate(everything), float("inf"), 2 * _AT_ONCE, stagger=0)
