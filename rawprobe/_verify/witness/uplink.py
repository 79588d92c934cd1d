"""The witness at this machine's uplink. It only listens: no route or rule is changed."""

import contextlib
import os
import random
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ..._isolation.context import Context
from ..._net import netlink, netlink_links
from ..._net.addresses import Address
from ..._net.links import packet_socket_refusal
from ..._net.network import Network
from .link import LinkCapture
from .whereabouts import Whereabouts

# Documentation ranges, in which nobody has a host. The check's decoys are in the last of IPv4's.
_RANGES = {
    4: (("198.51.100.0", 254), ("192.0.2.0", 254), ("203.0.113.0", 40)),
    6: (("2001:db8:f00d::", 0xFFFF), ("2001:db8::", 0xFFFF)),
}
_TRIES_A_RANGE = 8


def is_permitted() -> bool:
    return packet_socket_refusal() is None


def _leaves_by(address: Address, network: Network) -> str | None:
    """None where it would stay on an attached network, such as a container's."""
    hop = netlink.first_hop(address, "", None)
    return hop.interface if hop and address.value not in network.on_link(address.family) else None


def _candidates(family: int) -> Iterator[Address]:
    """Random, so that two runs on one machine seldom share an address."""
    for text, size in _RANGES[family]:
        first = Address.from_text(text)
        for offset in random.SystemRandom().sample(range(2, size), _TRIES_A_RANGE):
            yield first._replace(value=first.value + offset)


def choose_addresses(is_taken: Callable[[Address], bool]) -> tuple[Address, ...]:
    """One for each family that has a way out, by as wide a route as any."""
    network, chosen = netlink.read_network(), []
    for family in _RANGES:
        free = [a for a in _candidates(family) if not is_taken(a) and _leaves_by(a, network)]
        if free:
            chosen.append(min(free, key=lambda address: network.routes_to(address)[0].prefix))
    return tuple(chosen)


def find_interfaces(addresses: Sequence[Address]) -> list[str]:
    """Those that lead to these, to a nameserver or to everywhere. A bridge may hand a frame to a
    physical one with no route at all, so those are among them too."""
    context = Context.read()
    network = context.network or netlink.read_network()
    names = [_leaves_by(address, network) for address in addresses]
    names += [r.interface for r in network.routes if r.kind == "unicast" and not r.prefix]
    names += [_leaves_by(server, network) for server in context.resolvers or ()]
    with netlink.open_link() as link:
        names += [end.name for end in netlink_links.link_ends(link) if not end.kind]
    return list(dict.fromkeys(filter(None, names)))


class Uplink(LinkCapture):
    def __init__(self, addresses: Sequence[Address]) -> None:
        super().__init__(addresses, is_private=False)
        self._interfaces = find_interfaces(addresses)
        self._open(self._interfaces, is_outgoing=True)

    def describe(self) -> dict[str, Any]:
        return {"interfaces": self._interfaces}

    def locate(self, pipe: int) -> dict[str, Any]:
        """Whether the process with this pipe is in view, and which of its links pass us by."""
        view, links, boot = Whereabouts("/proc"), [], None
        with contextlib.suppress(OSError):
            boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        if net := view.network_of_holder(pipe):
            # Without CAP_SYS_ADMIN it cannot look, and a shared kernel has to do.
            with contextlib.suppress(PermissionError):
                links = view.links_past(net, os.readlink("/proc/self/ns/net"))
        return {"is_found": bool(net), "links": links, "boot": boot}
