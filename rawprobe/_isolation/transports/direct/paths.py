"""The ways by which a probe can leave this machine, and whether it did. Nothing here sends."""

import contextlib
import os
import socket
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from ...._evidence.replies import Reply, not_sent
from ...._evidence.requests import UNROUTED, Egress
from ...._intervals import Intervals
from ...._net import routes
from ...._net.addresses import Address
from ...._net.network import FirstHop, Network

MAX_SOURCES = 8
# Each takes an entry in the machine's neighbour table, which the engine does not know to spare.
_MAX_OFF_LINK, _MAX_OFF_LINK_A_TARGET = 128, 8
_BOUND_IF = {socket.AF_INET: (socket.IPPROTO_IP, 25), socket.AF_INET6: (socket.IPPROTO_IPV6, 125)}


def bind(connection: socket.socket, egress: Egress) -> None:
    if egress.source:
        connection.bind(egress.source.socket_address(0))
    if not egress.interface:
        return
    if sys.platform == "darwin":
        index = socket.if_nametoindex(egress.interface)
        connection.setsockopt(*_BOUND_IF[connection.family], index)
    else:
        name = os.fsencode(egress.interface)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name)


def _may_bind(egress: Egress) -> bool:
    """Before Linux 5.7, choosing an interface takes a capability."""
    family = socket.AF_INET6 if egress.source and egress.source.family == 6 else socket.AF_INET
    with contextlib.suppress(OSError), socket.socket(family, socket.SOCK_DGRAM) as trial:
        try:
            bind(trial, egress)
        except OSError:
            return False
    return True


class Paths:
    """Routes are looked up once for each stretch of addresses that no route or rule divides."""

    def __init__(self, network: Network | None) -> None:
        self._is_known = network is not None
        self._network = network = network or Network([], [])
        self.own = network.own_addresses()
        self._links = {link.name: link for link in network.interfaces}
        self._edges = {family: network.edges(family) for family in (4, 6)}
        self._hops: dict[tuple[int, int, str, Egress | None], FirstHop | None] = {}
        self._others: dict[tuple[int, int], list[Egress]] = {}
        self._usable: dict[Egress, bool] = {}
        self._off_link_count = 0
        self._untried: dict[str, None] = {}
        """Interfaces on whose link a bound socket would look for a target that we did not."""
        self._unresolved: set[tuple[str, Address]] = set()
        self._no_carrier = {link.name for link in network.interfaces if not link.has_carrier}

    def _stretch(self, address: Address) -> int:
        return bisect_right(self._edges[address.family], address.value)

    def first_hop(self, address: Address, egress: Egress | None = None) -> FirstHop | None:
        if not self._is_known:
            return None
        key = address.family, self._stretch(address), address.zone, egress
        if key not in self._hops:
            way = egress or Egress()
            self._hops[key] = routes.first_hop(self._network, address, way.interface, way.source)
        return self._hops[key]

    def is_own(self, address: Address) -> bool:
        return address.is_loopback or address in self.own

    def has_link(self, address: Address) -> bool:
        try:
            return bool(address.zone_index())
        except OSError:
            return False

    def is_first_hop(self, address: Address, egress: Egress | None = None) -> bool:
        """Whether no router lies between, and so no firewall but the two ends' own."""
        if self.is_own(address):
            return True
        hop = self.first_hop(address, egress)
        if hop is None or hop.gateway:
            return bool(hop and hop.gateway == address)
        link = self._links.get(hop.interface)
        return bool(link and link.has_neighbours) or address in self._network.gateways()

    @cached_property
    def _sources(self) -> dict[int, list[Address]]:
        found: dict[int, list[Address]] = {4: [], 6: []}
        for entry in (entry for link in self._links.values() for entry in link.addresses):
            address = entry.address
            if not (address.is_loopback or address.zone or entry.is_tentative):
                found[address.family].append(address)
        return {family: list(dict.fromkeys(each)) for family, each in found.items()}

    def _other_ways(self, address: Address) -> Iterator[Egress]:
        usual, covering = self.first_hop(address), self._network.routes_to(address)
        if address.is_loopback or any(route.kind == "local" for route in covering):
            return
        # Also under a blackhole or prohibit route, which a socket bound to an interface skips.
        for name in dict.fromkeys(r.interface for r in covering if r.kind == "unicast"):
            link = self._links.get(name)
            if link and not link.is_loopback and not (usual and usual.interface == name):
                yield Egress(name)
        sources = self._sources[address.family][:MAX_SOURCES]
        # Not every kernel says which source it would choose.
        for source in sources:
            if not usual or (usual.source or sources[0]) != source:
                yield Egress(source=source)

    def _is_usable(self, egress: Egress) -> bool:
        if egress not in self._usable:
            self._usable[egress] = _may_bind(egress)
        return self._usable[egress]

    @cached_property
    def _on_link(self) -> Intervals:
        return self._network.on_link(4)

    def _is_sought_off_link(self, address: Address, interface: str) -> bool:
        """With no usable IPv4 route, Linux has a bound socket ask for the target itself by ARP."""
        link = self._links.get(interface)
        if address.family != 4 or not (link and link.has_neighbours):
            return False
        hop = self.first_hop(address, Egress(interface))
        return bool(hop and not hop.gateway) and address.value not in self._on_link

    def _ways_in_stretch(self, address: Address) -> list[Egress]:
        ways = self._other_ways(address)
        return [e for e in ways if self.first_hop(address, e) and self._is_usable(e)]

    def _few_off_link(self, values: Intervals, interface: str) -> Intervals:
        room = min(_MAX_OFF_LINK_A_TARGET, _MAX_OFF_LINK - self._off_link_count)
        few = Intervals.of(islice(values, room))
        self._off_link_count += few.size
        if few.size < values.size:
            self._untried[interface] = None
        return few

    def other_ways(self, base: Address, values: Intervals) -> dict[Egress, Intervals]:
        """Each way out besides the kernel's choice, with those of the addresses that it serves."""
        found: dict[tuple[Egress, bool], list[tuple[int, int]]] = defaultdict(list)
        edges = self._edges[base.family]
        for first, last in () if base.zone else values.ranges:
            while first <= last:
                address = base._replace(value=first)
                stretch = self._stretch(address)
                end = min(last, edges[stretch] - 1) if stretch < len(edges) else last
                if (key := (base.family, stretch)) not in self._others:
                    self._others[key] = self._ways_in_stretch(address)
                for egress in self._others[key]:
                    is_off_link = self._is_sought_off_link(address, egress.interface)
                    found[egress, is_off_link].append((first, end))
                first = end + 1
        ways: dict[Egress, Intervals] = defaultdict(Intervals)
        for (egress, is_off_link), ranges in found.items():
            served = Intervals(ranges)
            ways[egress] |= self._few_off_link(served, egress.interface) if is_off_link else served
        return {egress: served for egress, served in ways.items() if served}

    def unrouted_ways(self, base: Address, values: Intervals) -> dict[Egress, Intervals]:
        """Linux needs no IPv4 route for a socket that is bound to an interface."""
        if base.family != 4 or sys.platform != "linux":
            return {}
        unrouted = Intervals.of(
            value
            for value in islice(values, _MAX_OFF_LINK)
            if not self._network.routes_to(address := base._replace(value=value))
            if not self.is_own(address)
        )
        usable = [
            Egress(link.name, sender=UNROUTED)
            for link in (self._links.values() if unrouted else ())
            if link.is_up and link.has_carrier and not link.is_loopback
            if self._is_usable(Egress(link.name))
        ]
        ways = {egress: self._few_off_link(unrouted, egress.interface) for egress in usable}
        return {egress: served for egress, served in ways.items() if served}

    def look_at_links(self) -> None:
        """To be called while probes wait. A gateway that is unresolved now has held them back."""
        if self._is_known:
            self._unresolved |= routes.unresolved_neighbours()
            with contextlib.suppress(OSError):
                links = routes.read_network().interfaces
                self._no_carrier |= {link.name for link in links if not link.has_carrier}

    @property
    def has_trouble(self) -> bool:
        return bool(self._no_carrier or self._unresolved)

    def why_unsent(self, address: Address, egress: Egress | None) -> Reply | None:
        """For a probe that met silence. A neighbour that is itself the target is merely dead."""
        hop = self.first_hop(address, egress)
        if hop and hop.interface in self._no_carrier:
            return not_sent("no-carrier", hop.interface)
        if not (hop and hop.gateway) or hop.gateway == address:
            return None
        if (hop.interface, hop.gateway) not in self._unresolved:
            return None
        return not_sent("no-arp" if hop.gateway.family == 4 else "no-ndp", str(hop.gateway))

    def untried(self) -> dict[str, list[str]]:
        """The ways that were left out, by cause."""
        families = sorted({family for family, _ in self._others})
        return {
            "refused": [str(egress) for egress, usable in self._usable.items() if not usable],
            "off-link": list(self._untried),
            "sources": [str(a) for family in families for a in self._sources[family][MAX_SOURCES:]],
        }
