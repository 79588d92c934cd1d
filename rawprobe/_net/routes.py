"""This machine's interfaces, addresses and routes, read in its platform's way."""

import sys

from .network import Network


def route_source() -> str:
    """The kernel interface that `read_network` asks, for messages."""
    return "sysctl" if sys.platform == "darwin" else "netlink"


def read_network() -> Network:
    """Raises OSError where the kernel will not tell."""
    if route_source() == "sysctl":
        from . import route_sysctl

        return route_sysctl.read_network()
    from . import netlink

    return netlink.read_network()
