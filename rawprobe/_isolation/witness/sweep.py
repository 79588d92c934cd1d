"""Sends a SYN or a datagram to many ports of one address, and waits for no reply."""

import errno
import os
import random
import socket
import time
from array import array
from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from ... import _witness
from ..._net import cancellation
from ..._net.addresses import SOCKET_FAMILY, Address
from ..context import Context
from ..policy.port_sets import ALL_PORTS

MAX_WAYS = 8
_PROBES_A_CALL = 1024
_CALLS_A_SECOND = 100
_NAP = 0.001
# Longer than Linux holds packets for a neighbour that does not answer.
_STALL_SECONDS = 2.0


class Way(NamedTuple):
    """How a packet leaves for an address. The kernel chooses what is not given."""

    address: Address
    interface: str = ""
    source: Address | None = None

    @property
    def label(self) -> str | None:
        if self.source:
            return f"source address {self.source}"
        return f"interface {self.interface}" if self.interface else None


def usual_source(address: Address) -> Address:
    """Sends nothing. Raises OSError where there is no route."""
    with socket.socket(SOCKET_FAMILY[address.family], socket.SOCK_DGRAM) as trial:
        trial.connect(address.socket_address(9))
        return Address.from_text(trial.getsockname()[0])


def ways_to(address: Address, context: Context) -> list[Way]:
    """The usual way, each other interface with a route there, and each other source address."""
    if (network := context.network) is None:
        return [Way(address)]
    try:
        usual = usual_source(address)
    except OSError:
        usual = None
    routed = {
        route.interface
        for route in network.routes
        if route.kind == "unicast" and route.destination.family == address.family
        if address.value in route.covered
    }
    links = [link for link in network.interfaces if link.name in routed and not link.is_loopback]
    ways = [Way(address)]
    for link in links:
        own = [e.address for e in link.addresses if e.address.family == address.family]
        own = [each for each in own if not each.needs_zone]
        if usual in own:
            ways += [Way(address, source=each) for each in own if each != usual]
        elif own:
            ways += [Way(address, link.name), *(Way(address, link.name, each) for each in own[1:])]
    return ways[:MAX_WAYS]


def shuffled(ports: Iterable[int]) -> "array[int]":
    """In order, the same ports would meet a limiter's empty bucket in every pass."""
    order = list(ports)
    random.Random(os.urandom(8)).shuffle(order)
    return array("H", order)


@cache
def _all_ports_shuffled() -> "array[int]":
    return shuffled(ALL_PORTS)


def all_ports() -> "array[int]":
    """In another order each time. A cut of the deck is enough for that, and costs nothing."""
    ports = _all_ports_shuffled()
    cut = random.SystemRandom().randrange(len(ports))
    return ports[cut:] + ports[:cut]


class Sweep:
    """`rate` is in probes a second. `sent` counts those that the kernel refused too."""

    def __init__(self, rate: float | None) -> None:
        self.rate = rate
        self.sent = 0
        self.refused = 0
        self.refusal = 0
        """The errno of the last probe that this machine's kernel refused."""
        self._due = 0.0

    def _pace(self, count: int) -> None:
        if self.rate:
            now = time.monotonic()
            cancellation.sleep(self._due - now)
            self._due = max(self._due, now) + count / self.rate
        cancellation.check()

    def send(
        self,
        way: Way,
        protocol: str,
        ports: "array[int]",
        mark: int,
        tag: str,
        then: Callable[[], object] = lambda: None,
    ) -> None:
        """`then` follows the last probe as closely as can be, before any limiter has refilled.

        Raises OSError if probes are neither sent nor refused.
        """
        address, source = way.address.packed, way.source.packed if way.source else b""
        interface = os.fsencode(way.interface)
        engine = _witness.PortSweep(
            protocol == "tcp", address, source, interface, mark, f"{tag}\n".encode()
        )
        size = max(1, int(min(_PROBES_A_CALL, (self.rate or 1e9) / _CALLS_A_SECOND)))
        try:
            for start in range(0, len(ports), size):
                self._pace(len(batch := ports[start : start + size]))
                self._send_batch(engine, way, batch)
            then()
        finally:
            engine.close()
            self.refused += engine.refused
            self.refusal = engine.refusal or self.refusal

    def _send_batch(self, engine: _witness.PortSweep, way: Way, batch: "array[int]") -> None:
        give_up = time.monotonic() + _STALL_SECONDS
        while (done := engine.send(batch)) < len(batch):
            self.sent, batch = self.sent + done, batch[done:]
            if engine.error == errno.EADDRNOTAVAIL and _has_no_source(way.address):
                self.refused, self.refusal = self.refused + len(batch), engine.error
                break
            if done:
                give_up = time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > give_up:
                raise OSError(engine.error, os.strerror(engine.error))
            cancellation.sleep(_NAP)
        self.sent += len(batch)


def _has_no_source(address: Address) -> bool:
    try:
        usual_source(address)
    except OSError as error:
        return error.errno == errno.EADDRNOTAVAIL
    return False
