"""Tests the witness from where `verify` runs, since its silence counts only where it can hear."""

import contextlib
import math
from array import array
from functools import partial

from ..._intervals import Intervals
from ..._net.addresses import Address
from ..._net.resolver import Lookups
from ..._net.streams import run_exchanges
from ..._policy.port_sets import ALL_PORTS, COMMON_PORTS
from ..inside import senders
from ..inside.sweep import Sweep, Way
from ..places import PRIVATE
from ..tokens import ICMP, IP_PROTOCOLS, SWEEP_ROUTE, TCP, new_mark, new_token, tag
from .remote import Heard, Witness, looks

_DIRECT_ROUTE, _ZONE_ROUTE = 1, 2
_ZONE_SECONDS = 5.0
_RATES = (math.inf, 50_000, 10_000)
# Probes between two looks. The least fits Linux's default receive buffer.
_MAX_BURST, _MIN_BURST = 8192, 256
_MARKS_BEYOND_CHANCE = 8
_LAST_TRIES, _LAST_PORTS = 3, 2


class Hearing:
    """What the witness has been shown to hear."""

    def __init__(self, witness: Witness, timeout: float, rate: float | None) -> None:
        self._witness, self._timeout, self._rate = witness, timeout, rate or math.inf
        self._token, self._mark, self._burst = new_token(), new_mark(), _MAX_BURST
        self.ports = {a: dict.fromkeys(COMMON_PORTS, Intervals()) for a in witness.addresses}
        self.ip_protocols: dict[Address, set[int]] = {a: set() for a in witness.addresses}
        self._keeps_marks: set[Address] = set()
        self.hears_zone = False
        self.has_tested_all = False

    def hears(self, address: Address) -> bool:
        return any(self.ports[address].values())

    def _own_syns(self, address: Address, heard: Heard) -> Intervals:
        """A firewall may let strangers in and not this machine. Their SYNs count only where a
        relay here takes the mark off ours, and a token has shown that we get through."""
        if heard.marked.size >= _MARKS_BEYOND_CHANCE:
            self._keeps_marks.add(address)
        if address in self._keeps_marks:
            return heard.marked
        return heard.syns if self.ip_protocols[address] or self.hears(address) else Intervals()

    def _look(self) -> None:
        drops = self._witness.drops
        for address, heard in self._witness.take(self._token, self._mark).items():
            connected = Intervals.of(a.port for a in heard.arrivals if a.protocol == TCP)
            self.ports[address]["tcp"] |= self._own_syns(address, heard) | connected
            self.ports[address]["udp"] |= heard.datagrams
            self.ip_protocols[address] |= {each.protocol for each in heard.arrivals}
            self.hears_zone |= any(each.route == _ZONE_ROUTE for each in heard.arrivals)
        if self._witness.drops > drops:
            self._burst = max(_MIN_BURST, self._burst // 4)

    def _missing(self, wanted: dict[str, Intervals]) -> list[tuple[Address, str, Intervals]]:
        """Where no common port was heard, the others are not tried."""
        return [
            (address, protocol, missing)
            for address, heard in self.ports.items()
            for protocol in wanted
            if wanted is COMMON_PORTS or self.hears(address)
            if (missing := wanted[protocol] - heard[protocol])
        ]

    def _send(self, address: Address, protocol: str, ports: Intervals, rate: float) -> None:
        if protocol == "tcp" and self._witness.problem:
            hello = partial(str.encode, tag(self._token, _DIRECT_ROUTE))
            connects = (senders.converse(address, port, hello, self._timeout) for port in ports)
            with contextlib.suppress(OSError):
                run_exchanges(enumerate(connects), math.inf)
            return
        sweep, left = Sweep(None if rate == math.inf else rate), array("H", ports)
        label = tag(self._token, SWEEP_ROUTE)
        # What cannot be sent is not heard, and is reported as that.
        with contextlib.suppress(OSError):
            while left:
                burst, left = left[: self._burst], left[self._burst :]
                sweep.send(Way(address), protocol, burst, self._mark, label)
                self._look()

    def _test(self, wanted: dict[str, Intervals]) -> None:
        """Goes on, more slowly, for as long as that brings more ports."""
        for rate in _RATES:
            missing = self._missing(wanted)
            for each in missing:
                self._send(*each, min(rate, self._rate))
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
        """On a few of the ports that it heard before."""
        self._look()
        known, self.ports[address] = self.ports[address], dict.fromkeys(COMMON_PORTS, Intervals())
        try:
            for _ in range(_LAST_TRIES):
                for protocol, ports in known.items():
                    few = list(ports & COMMON_PORTS[protocol])[-_LAST_PORTS:]
                    self._send(address, protocol, Intervals.of(few), self._rate)
                for _ in looks(self._timeout):
                    self._look()
                    if self.hears(address):
                        return True
            return False
        finally:
            self.ports[address] = known


class LinkHearing(Hearing):
    """A packet socket hears every port, protocol and query alike, so one datagram tests all."""

    def _hears_test(self, addresses: set[Address]) -> set[Address]:
        heard: set[Address] = set()
        self._witness.take(self._token, self._mark)
        for _ in looks(self._timeout):
            self._witness.call("send_test", tag(self._token, _DIRECT_ROUTE))
            taken = self._witness.take(self._token, self._mark)
            heard |= {address for address in taken if taken[address].arrivals}
            if heard >= addresses:
                break
        return heard

    def test_common_ports(self) -> None:
        for address in self._hears_test(set(self.ports)):
            self.ports[address] = dict.fromkeys(COMMON_PORTS, ALL_PORTS)
            self.ip_protocols[address] = {ICMP, *IP_PROTOCOLS}
        self.hears_zone = self.has_tested_all = True

    def test_zone(self) -> None:
        pass

    def still_hears(self, address: Address) -> bool:
        """A launcher may have put its firewall on the simulated host, whose link nothing else can
        take away."""
        return self._witness.place == PRIVATE or address in self._hears_test({address})
