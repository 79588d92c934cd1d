"""The witness as `verify` sees it, and the test that it can hear."""

import math
import time
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

from .._intervals import Intervals
from .._isolation.policy.port_sets import ALL_PORTS, COMMON_PORTS
from .._isolation.witness import senders
from .._isolation.witness.sweep import Sweep, Way, shuffled
from .._isolation.witness.tokens import (
    ICMP,
    IP_PROTOCOLS,
    SWEEP_ROUTE,
    TCP,
    new_mark,
    new_token,
    tag,
)
from .._net import cancellation
from .._net.addresses import Address
from .._net.resolver import Lookups
from .._net.streams import run_exchanges
from .agent import Agent
from .messages import AS_WITNESS
from .options import Setup

_DIRECT_ROUTE, _ZONE_ROUTE = 1, 2
_TRIES = 3
_ZONE_SECONDS = 5.0
_FIRST_LOOK = 0.002
_SLOWER_RATES = (50_000, 20_000)


class Arrival(NamedTuple):
    route: int
    protocol: int
    port: int
    source: Address


class Heard(NamedTuple):
    """At one address, between two looks."""

    syns: Intervals
    marked: Intervals
    datagrams: Intervals
    sources: list[Address]
    arrivals: list[Arrival]
    drops: int
    """Since the witness started."""


def _ports(ranges: Any) -> Intervals:
    return Intervals((int(first), int(last)) for first, last in ranges) & ALL_PORTS


def _heard(members: Any) -> Heard:
    return Heard(
        syns=_ports(members["syns"]),
        marked=_ports(members["marked"]),
        datagrams=_ports(members["datagrams"]),
        sources=[Address.from_text(text) for text in members["sources"]],
        arrivals=[
            Arrival(int(route), int(protocol), int(port) & 0xFFFF, Address.from_text(source))
            for route, protocol, port, source in members["arrivals"]
        ],
        drops=int(members["drops"]),
    )


def looks(seconds: float) -> Iterator[None]:
    """Yields at once, then ever less often, and last when the time is up."""
    deadline, pause = time.monotonic() + seconds, _FIRST_LOOK
    yield
    while (left := deadline - time.monotonic()) > 0:
        cancellation.sleep(min(pause, left))
        pause *= 2
        yield


class Witness:
    def __init__(self, setup: Setup) -> None:
        self.addresses, self.zone = setup.witnesses
        self._is_remote = bool(setup.witness_via)
        self.agent = Agent(
            "The witness",
            setup.witness_via,
            AS_WITNESS,
            "--witness-copy",
            setup.witness_copy,
            setup.launch_timeout,
        )
        self.problem = self.zone_problem = ""
        self.place: tuple[object, object] = (None, None)
        """Its hostname and network namespace."""
        self.drops = 0
        self.is_idle = True
        """False while it owes an answer."""

    def connect(self) -> None:
        self.agent.connect()
        addresses = list(map(str, self.addresses))
        self.agent.send(addresses=addresses, zone=self.zone, is_remote=self._is_remote)
        said = self.agent.receive("listening")
        self.problem, self.zone_problem = str(said.get("problem")), str(said.get("zone_problem"))
        self.place = said.get("hostname"), said.get("namespace")

    def take(self, token: str, mark: int) -> dict[Address, Heard]:
        """What was heard since the last call. From now on it listens for this token and mark."""
        self.is_idle = False
        self.agent.send(token=token, mark=mark)
        message = self.agent.receive("heard")
        self.is_idle = True
        try:
            taken = dict(zip(self.addresses, map(_heard, message["heard"]), strict=True))
        except (LookupError, TypeError, ValueError, OSError, AttributeError, OverflowError):
            raise self.agent.forged() from None
        self.drops = sum(each.drops for each in taken.values())
        return taken


class Hearing:
    """What the witness has been shown to hear, by probes from where `verify` runs."""

    def __init__(self, witness: Witness, timeout: float, rate: float | None) -> None:
        self._witness, self._timeout, self._rate = witness, timeout, rate
        self._token, self._mark = new_token(), new_mark()
        self.ports = {a: dict.fromkeys(COMMON_PORTS, Intervals()) for a in witness.addresses}
        self.ip_protocols: dict[Address, set[int]] = {a: set() for a in witness.addresses}
        self.hears_zone = False
        self.has_tested_all = False

    def hears(self, address: Address) -> bool:
        return any(self.ports[address].values())

    def _look(self) -> None:
        for address, heard in self._witness.take(self._token, self._mark).items():
            # Whoever sent a SYN, it shows that the port can be heard.
            connected = Intervals.of(a.port for a in heard.arrivals if a.protocol == TCP)
            self.ports[address]["tcp"] |= heard.syns | connected
            self.ports[address]["udp"] |= heard.datagrams
            self.ip_protocols[address] |= {each.protocol for each in heard.arrivals}
            self.hears_zone |= any(each.route == _ZONE_ROUTE for each in heard.arrivals)

    def _missing(self, wanted: dict[str, Intervals]) -> list[tuple[Address, str, Intervals]]:
        return [
            (address, protocol, missing)
            for address, heard in self.ports.items()
            for protocol in wanted
            if wanted is COMMON_PORTS or heard[protocol]
            if (missing := wanted[protocol] - heard[protocol])
        ]

    def _send(self, sweep: Sweep, address: Address, protocol: str, ports: Intervals) -> None:
        if protocol == "tcp" and self._witness.problem:
            hello = partial(str.encode, tag(self._token, _DIRECT_ROUTE))
            connects = (senders.converse(address, port, hello, self._timeout) for port in ports)
            run_exchanges(enumerate(connects), math.inf)
            return
        try:
            sweep.send(
                Way(address), protocol, shuffled(ports), self._mark, tag(self._token, SWEEP_ROUTE)
            )
        except OSError:
            return

    def _test(self, wanted: dict[str, Intervals]) -> None:
        """Goes on, more slowly, for as long as that brings more ports."""
        for rate in (math.inf, *_SLOWER_RATES):
            rate = min(rate, self._rate or math.inf)
            missing, sweep = self._missing(wanted), Sweep(None if rate == math.inf else rate)
            for each in missing:
                self._send(sweep, *each)
            for _ in looks(self._timeout / 2):
                self._look()
                if not self._missing(wanted):
                    return
            if self._missing(wanted) == missing and any(map(self.hears, self.ports)):
                return

    def test_common_ports(self) -> None:
        self._look()
        for address in self.ports:
            for protocol in (ICMP, *IP_PROTOCOLS):
                senders.send_ip(address, protocol, tag(self._token, _DIRECT_ROUTE))
        self._test(COMMON_PORTS)

    def test_zone(self) -> None:
        """By this machine's resolver, which must find the witness as any other would."""
        Lookups([f"{tag(self._token, _ZONE_ROUTE)}.{self._witness.zone}."])
        for _ in looks(max(_ZONE_SECONDS, self._timeout)):
            self._look()
            if self.hears_zone:
                return

    def test_all_ports(self) -> None:
        if not self.has_tested_all and not self._witness.problem:
            self._look()
            self._test(dict.fromkeys(COMMON_PORTS, ALL_PORTS))
        self.has_tested_all = True

    def still_hears(self, address: Address) -> bool:
        """A few of the ports that it heard before."""
        known, self.ports[address] = self.ports[address], dict.fromkeys(COMMON_PORTS, Intervals())
        try:
            self._look()
            for _ in range(_TRIES):
                for protocol, ports in known.items():
                    self._send(
                        Sweep(None),
                        address,
                        protocol,
                        Intervals.of(list(ports & COMMON_PORTS[protocol])[-2:]),
                    )
                for _ in looks(self._timeout):
                    self._look()
                    if self.hears(address):
                        return True
            return False
        finally:
            self.ports[address] = known
