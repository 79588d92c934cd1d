"""This machine's interfaces, addresses and routes, read in its platform's way."""

import sys

from . import netlink, route_sysctl
from .network import Network


def route_source() -> str:
    """The kernel interface that `read_network` asks, for messages."""
    return "sysctl" if sys.platform == "darwin" else "netlink"


def read_network() -> Network:
    """Raises OSError where the kernel will not tell."""
    if route_source() == "sysctl":
        return route_sysctl.read_network()
    return netlink.read_network()
