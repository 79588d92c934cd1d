"""This machine's place in the network, and what follows from it. No I/O."""

from typing import NamedTuple

from .._intervals import Intervals
from .addresses import Address


class InterfaceAddress(NamedTuple):
    address: Address
    prefix: int
    peer: Address
    """The far end of a point-to-point link, and otherwise the address itself."""
    is_tentative: bool


class Interface(NamedTuple):
    name: str
    is_up: bool
    is_loopback: bool
    has_neighbours: bool
    addresses: list[InterfaceAddress]
    has_carrier: bool = True


class Route(NamedTuple):
    destination: Address
    prefix: int
    kind: str
    gateway: Address | None
    interface: str
    metric: int = 0

    @property
    def covered(self) -> Intervals:
        return Intervals([self.destination.network(self.prefix)])


class FirstHop(NamedTuple):
    """How a packet leaves. With no gateway, its destination is on the link."""

    interface: str
    gateway: Address | None
    source: Address | None


class Network(NamedTuple):
    interfaces: list[Interface]
    routes: list[Route]
    rule_prefixes: tuple[tuple[Address, int], ...] = ()
    """The destinations that routing rules single out."""

    def own_addresses(self) -> set[Address]:
        return {entry.address for link in self.interfaces for entry in link.addresses}

    def gateways(self) -> list[Address]:
        return list(dict.fromkeys(route.gateway for route in self.routes if route.gateway))

    def stand_in_gateways(self) -> list[Address]:
        """Gateways outside every attached subnet. Often no host owns one, as under Calico."""
        subnets = [
            (entry.peer.family, *entry.peer.network(entry.prefix))
            for link in self.interfaces
            for entry in link.addresses
        ]
        return [
            gateway
            for gateway in self.gateways()
            if not gateway.zone
            and not any(f == gateway.family and a <= gateway.value <= b for f, a, b in subnets)
        ]

    def edges(self, family: int) -> list[int]:
        """The addresses at which the choice of a route can change, ascending."""
        prefixes = [*((r.destination, r.prefix) for r in self.routes), *self.rule_prefixes]
        blocks = (first.network(prefix) for first, prefix in prefixes if first.family == family)
        return sorted({0, *(edge for first, last in blocks for edge in (first, last + 1))})

    def routes_to(self, address: Address) -> list[Route]:
        """The best first."""
        found = [
            route
            for route in self.routes
            if route.destination.family == address.family
            and route.destination.network(route.prefix) == address.network(route.prefix)
        ]
        return sorted(found, key=lambda route: (-route.prefix, route.metric))

    def first_hop(self, address: Address, interface: str = "") -> FirstHop | None:
        """By the longest prefix, for where the kernel cannot be asked. None if nothing leaves."""
        routes = [route for route in self.routes_to(address) if interface in ("", route.interface)]
        if not routes or routes[0].kind != "unicast":
            return None
        links = (link for link in self.interfaces if link.name == routes[0].interface)
        own = (entry.address for link in links for entry in link.addresses)
        source = next((a for a in own if a.family == address.family and not a.zone), None)
        return FirstHop(routes[0].interface, routes[0].gateway, source)

    def subnet_firsts(self) -> list[Address]:
        """The first address of each attached subnet, where its host usually is."""
        firsts = []
        for link in self.interfaces:
            for entry in link.addresses if link.is_up and not link.is_loopback else ():
                first, last = entry.peer.network(entry.prefix)
                values = (first, last) if last - first < 2 else (first + 1,)
                firsts += [entry.peer._replace(value=value) for value in values]
        return list(dict.fromkeys(firsts))

    def has_way_out(self) -> bool:
        loopbacks = {link.name for link in self.interfaces if link.is_loopback}
        return any(r.kind == "unicast" and r.interface not in loopbacks for r in self.routes)

    def on_link(self, family: int) -> Intervals:
        """The addresses that this machine would look for with ARP or neighbour discovery."""
        shared_media = {link.name for link in self.interfaces if link.has_neighbours}
        found = Intervals()
        for route in sorted(self.routes, key=lambda route: route.prefix):
            if route.destination.family != family:
                continue
            is_direct = route.kind == "unicast" and route.gateway is None
            if is_direct and route.interface in shared_media:
                found |= route.covered
            else:
                found -= route.covered
        return found
