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


class Route(NamedTuple):
    destination: Address
    prefix: int
    kind: str
    gateway: Address | None
    interface: str

    @property
    def covered(self) -> Intervals:
        return Intervals([self.destination.network(self.prefix)])


class Network(NamedTuple):
    interfaces: list[Interface]
    routes: list[Route]

    def own_addresses(self) -> set[Address]:
        return {entry.address for link in self.interfaces for entry in link.addresses}

    def gateways(self) -> list[Address]:
        return list(dict.fromkeys(route.gateway for route in self.routes if route.gateway))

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
