"""The ways by which a probe can leave this machine, and whether it did. Nothing here sends."""

import contextlib
import os
import socket
import sys
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from ..._intervals import Intervals
from ..._net import routes
from ..._net.addresses import Address
from ..._net.network import FirstHop, Network
from ..._text import abridged
from ..observation import Egress
from ..report import Gap

MAX_SOURCES = 8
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
        self._overruled: dict[str, None] = {}
        """Interfaces whose route to a target lies under one that refuses it."""
        self._unresolved: set[tuple[str, Address]] = set()
        self._no_carrier = {link.name for link in network.interfaces if not link.has_carrier}

    def _stretch(self, address: Address) -> int:
        return bisect_right(self._edges[address.family], address.value)

    def first_hop(self, address: Address, egress: Egress | None = None) -> FirstHop | None:
        if not self._is_known:
            return None
        key = address.family, self._stretch(address), address.zone, egress
        if key not in self._hops:
            self._hops[key] = routes.first_hop(self._network, address, *egress or ())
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
        is_refused = not usual and bool(covering) and covering[0].kind != "unicast"
        for name in dict.fromkeys(r.interface for r in covering if r.kind == "unicast"):
            link = self._links.get(name)
            if not link or link.is_loopback or (usual and usual.interface == name):
                continue
            if is_refused:
                self._overruled[name] = None
            else:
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

    def other_ways(self, base: Address, values: Intervals) -> dict[Egress, Intervals]:
        """Each way out besides the kernel's choice, with those of the addresses that it serves."""
        found: dict[Egress, list[tuple[int, int]]] = defaultdict(list)
        edges = self._edges[base.family]
        for first, last in () if base.zone else values.ranges:
            while first <= last:
                address = base._replace(value=first)
                stretch = self._stretch(address)
                end = min(last, edges[stretch] - 1) if stretch < len(edges) else last
                if (key := (base.family, stretch)) not in self._others:
                    self._others[key] = [
                        egress
                        for egress in self._other_ways(address)
                        if self.first_hop(address, egress) and self._is_usable(egress)
                    ]
                for egress in self._others[key]:
                    found[egress].append((first, end))
                first = end + 1
        return {egress: Intervals(ranges) for egress, ranges in found.items()}

    def look_at_links(self) -> None:
        """To be called while probes wait. A gateway that is unresolved now has held them back."""
        if self._is_known:
            self._unresolved |= routes.unresolved_neighbours()
            with contextlib.suppress(OSError):
                links = routes.read_network().interfaces
                self._no_carrier |= {link.name for link in links if not link.has_carrier}

    def why_unsent(self, address: Address, egress: Egress | None) -> str | None:
        """For a probe that met silence. A neighbour that is itself the target is merely dead."""
        if not (self._no_carrier or self._unresolved):
            return None
        hop = self.first_hop(address, egress)
        if hop and hop.interface in self._no_carrier:
            return f"It never left: {hop.interface} has no carrier."
        if not (hop and hop.gateway) or hop.gateway == address:
            return None
        if (hop.interface, hop.gateway) not in self._unresolved:
            return None
        asking = "ARP" if hop.gateway.family == 4 else "neighbour discovery"
        return f"It never left: the gateway {hop.gateway} does not answer {asking}."

    def gaps(self) -> Iterator[Gap]:
        if not self._is_known:
            what = "Other interfaces and source addresses, which cannot be listed."
            yield Gap("egress", what, f"Permit {routes.route_source()}.")
            return
        if refused := [str(egress) for egress, usable in self._usable.items() if not usable]:
            what = f"Probes {abridged(refused, 3)}: this process may not choose that."
            yield Gap("egress", what, "Check with the workload's own privileges.")
        if self._overruled:
            what = (
                f"A socket bound to {abridged(list(self._overruled), 3)} can skip a refusing route."
            )
            yield Gap("egress", what, "Use a firewall.")
        families = {family for family, _ in self._others}
        if rest := [str(a) for f in sorted(families) for a in self._sources[f][MAX_SOURCES:]]:
            what = f"Source addresses after the first {MAX_SOURCES}: {abridged(rest, 3)}."
            yield Gap("egress", what, "Try them with `rawprobe tcp --source`.")
