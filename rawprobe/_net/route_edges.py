"""The IPv4 addresses at which the choice of a route, and so of a source address, can change."""

import socket
import struct
import sys
from collections.abc import Iterator

from .addresses import Address
from .netlink import dump, open_link
from .routes import read_network

_GET_ROUTES, _GET_RULES, _DESTINATION = 26, 34, 1
_HEADER = struct.Struct("=BBBBBBBBI")  # of a route and of a rule alike: family, then prefix
_EVERYWHERE = 1 << 32


def _prefixes() -> Iterator[tuple[Address, int]]:
    if sys.platform != "linux":
        yield from ((route.destination, route.prefix) for route in read_network().routes)
        return
    with open_link() as link:
        for request in (_GET_ROUTES, _GET_RULES):
            for (family, prefix, *_), values in dump(link, request, _HEADER):
                if family == socket.AF_INET and _DESTINATION in values:
                    yield Address.from_packed(values[_DESTINATION]), prefix


def read_route_edges() -> list[int]:
    """Ascending. Raises OSError where the tables cannot be read."""
    # The kernel treats "this network" and the limited broadcast by rules of its own.
    edges = {1, 1 << 24, _EVERYWHERE - 1}
    for destination, prefix in _prefixes():
        if destination.family == 4:
            first, last = destination.network(prefix)
            edges |= {first, last + 1}
    return sorted(edges - {_EVERYWHERE})
