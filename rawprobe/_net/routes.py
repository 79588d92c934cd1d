"""This machine's interfaces, addresses and routes, read in its platform's way."""

import contextlib
import sys

from . import netlink
from .addresses import Address
from .network import FirstHop, Network


def route_source() -> str:
    """The kernel interface that `read_network` asks, for messages."""
    return "sysctl" if sys.platform == "darwin" else "netlink"


def read_network() -> Network:
    """Raises OSError where the kernel will not tell."""
    if route_source() == "sysctl":
        from . import route_sysctl

        return route_sysctl.read_network()
    return netlink.read_network()


def first_hop(
    network: Network, address: Address, interface: str = "", source: Address | None = None
) -> FirstHop | None:
    """None if nothing would leave this machine."""
    if route_source() == "netlink":
        with contextlib.suppress(OSError):
            return netlink.first_hop(address, interface, source)
    return network.first_hop(address, interface or address.zone)


def unresolved_neighbours() -> set[tuple[str, Address]]:
    """Empty where the kernel will not tell."""
    with contextlib.suppress(OSError):
        return netlink.unresolved_neighbours() if route_source() == "netlink" else set()
    return set()
