"""Ways out at the link, for a packet socket: round this machine's routes and firewall."""

import socket
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from . import neighbours
from .addresses import Address
from .neighbours import ETHERNET, ETHERTYPE, Neighbour, packet_socket
from .network import Interface, Network

# PPP, raw IP, IP in IP three ways, and none as for tun and WireGuard.
_WITHOUT_ADDRESSES = (512, 519, 768, 769, 776, 0xFFFE)
_MAX_ROUTERS = 4  # an interface
_MAX_ASKED = 256  # targets an interface
_QDISC_BYPASS = (263, 20)


class Link(NamedTuple):
    interface: str
    source: Address
    next_hop: bytes
    """Its hardware address; empty on a link that has none."""

    def __str__(self) -> str:
        return f"{self.interface} to {self.next_hop.hex(':')}" if self.next_hop else self.interface

    def send(self, *packets: bytes) -> None:
        """Sends whole IP packets of the source's family, as they are."""
        peer = self.interface, ETHERTYPE[self.source.family], 0, 0, self.next_hop.ljust(8, b"\0")
        with packet_socket() as sender:
            sender.setsockopt(*_QDISC_BYPASS, 1)
            for packet in packets:
                sender.sendto(packet, socket.MSG_DONTWAIT, peer)


def packet_socket_refusal() -> int | None:
    """The errno for which this process gets no packet socket, or None if it does."""
    try:
        packet_socket().close()
    except OSError as error:
        return error.errno
    return None


def source_on(interface: Interface, peer: Address) -> Address | None:
    """The interface's best address for talking to `peer`: in its subnet, or else of its scope."""
    entries = [e for e in interface.addresses if e.address.family == peer.family]
    ranked = sorted(
        (entry for entry in entries if not entry.is_tentative),
        key=lambda entry: (
            entry.address.needs_zone != peer.needs_zone,
            entry.peer.network(entry.prefix) != peer.network(entry.prefix),
        ),
    )
    return ranked[0].address if ranked else None


def fixed_next_hop(interface: Interface) -> bytes | None:
    """Where all packets go on a link with no neighbours to choose among. Else None."""
    device = neighbours.read_device(interface.name)
    if device.kind in _WITHOUT_ADDRESSES:
        return b""
    return device.hardware if device.kind == ETHERNET and not interface.has_neighbours else None


def _gateways(network: Network, interface: Interface) -> list[Address]:
    routes = sorted(network.routes, key=lambda route: (route.prefix, route.metric))
    return [
        *dict.fromkeys(r.gateway for r in routes if r.gateway and r.interface == interface.name)
    ]


def _likely_routers(interface: Interface) -> Iterator[Address]:
    """For an interface with no gateway: the ends of its subnets, and whoever it has talked to."""
    for entry in interface.addresses:
        first, last = entry.peer.network(entry.prefix)
        values = {first, last} if last - first < 2 else {first + 1, last - 1}
        yield from (entry.peer._replace(value=v) for v in sorted(values - {entry.address.value}))
    known = (each.address for each in neighbours.read_table() if each.interface == interface.name)
    yield from islice(known, _MAX_ROUTERS)


def _is_attached(interface: Interface, target: Address) -> bool:
    entries = (entry for entry in interface.addresses if entry.peer.family == target.family)
    return any(e.peer.network(e.prefix) == target.network(e.prefix) for e in entries)


def _candidates(
    network: Network, interface: Interface, targets: Sequence[Address]
) -> dict[Address, list[Address]]:
    """For each target the neighbours that might take its packets, with itself first if at all."""
    gateways = _gateways(network, interface)
    routed = {gateway.family for gateway in gateways}
    # A router of the other family may well forward this one too.
    guesses = [] if routed == {4, 6} else [*gateways, *_likely_routers(interface)]
    routers = {f: [each for each in gateways if each.family == f] or guesses for f in (4, 6)}
    # With no gateway, a router may still answer for the target, by proxy ARP.
    direct = (t for t in targets if t.family not in routed or _is_attached(interface, t))
    asked = set(islice(direct, _MAX_ASKED))
    return {t: [t] * (t in asked) + ([] if t.zone else routers[t.family]) for t in targets}


def find_links(
    network: Network, targets: Iterable[Address], timeout: float = 1.0
) -> dict[Link, list[Address]]:
    """Every link by which a packet socket might reach each target, whatever the routes say.

    It sends only ARP requests and neighbour solicitations, and waits up to `timeout` in each
    family if one goes unanswered. By default Linux delays a proxy ARP reply by up to 0.8 s.
    Raises OSError where there is no packet socket or no netlink.
    """
    own = network.own_addresses()
    remote = [each for each in targets if not (each.is_loopback or each in own)]
    links: dict[Link, list[Address]] = {}
    candidates: list[tuple[Interface, Address, Address, list[Address]]] = []
    for interface in network.interfaces:
        if interface.is_loopback or not (interface.is_up and interface.has_carrier):
            continue
        in_scope = (each for each in remote if each.zone in ("", interface.name))
        sources = {each: source for each in in_scope if (source := source_on(interface, each))}
        if (next_hop := fixed_next_hop(interface)) is not None:
            for target, source in sources.items():
                links.setdefault(Link(interface.name, source, next_hop), []).append(target)
        elif neighbours.read_device(interface.name).kind == ETHERNET:
            for target, hops in _candidates(network, interface, list(sources)).items():
                candidates.append((interface, target, sources[target], hops))

    wanted = {
        # Asking from the probes' own source lets the router answer them without asking back.
        Neighbour(interface.name, hop): s if s.family == hop.family else source_on(interface, hop)
        for interface, _, s, hops in candidates
        for hop in hops
    }
    found = neighbours.resolve(wanted.items(), timeout)
    for interface, target, source, hops in candidates:
        if Neighbour(interface.name, target) in found:
            hops = [target]
        answers = filter(None, (found.get(Neighbour(interface.name, hop)) for hop in hops))
        for next_hop in islice(dict.fromkeys(answers), _MAX_ROUTERS):
            links.setdefault(Link(interface.name, source, next_hop), []).append(target)
    return links
