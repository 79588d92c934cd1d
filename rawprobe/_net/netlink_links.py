"""Makes links, addresses and routes by Linux's rtnetlink, and finds where a link ends."""

import os
import socket
import struct
import sys
from collections.abc import Mapping
from typing import NamedTuple

from .addresses import SOCKET_FAMILY, Address
from .netlink import ask, attributes, dump, number_in, packed_attributes

_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBI")
_ROUTE = struct.Struct("=BBBBBBBBI")
_NEIGHBOUR = struct.Struct("=B3xiH2x")
_NAMESPACE = struct.Struct("=4x")

_NEW_LINK, _GET_LINKS, _NEW_ADDRESS, _NEW_ROUTE, _NEW_NEIGHBOUR, _GET_ID = 16, 18, 20, 24, 28, 90
_REQUEST, _CHANGE, _CREATE = 0x1, 0x5, 0x405
_HARDWARE, _NAME, _INFO, _NAMESPACE_FILE, _OTHER_END = 1, 3, 18, 28, 37
_INFO_KIND, _INFO_DATA, _VETH_PEER = 1, 2, 1
_ID, _ID_OF_FILE = 1, 3
_UP, _LOOPBACK, _HAS_CARRIER = 0x1, 0x8, 0x10000
_LOCAL_ADDRESS, _NO_DAD = 2, 0x2
_DESTINATION, _INTERFACE, _GATEWAY = 1, 4, 5
_NEIGHBOUR_HARDWARE, _PERMANENT = 2, 0x80
_STATIC = 4
_ROUTE_KINDS = {"unicast": 1, "local": 2, "blackhole": 6}
_SCOPES = {"unicast": 253, "local": 254}  # of a route with no gateway

LOOPBACK_INDEX = 1
MAIN_TABLE, LOCAL_TABLE = 254, 255


class VethEnd(NamedTuple):
    name: str
    number: int
    """Its index. The kernel takes up to a second to bring up a pair whose ends have the same."""
    hardware: bytes


class LinkEnd(NamedTuple):
    """An interface that is up, and has a carrier."""

    name: str
    kind: str
    """Empty for a physical one."""
    other_namespace: int | None
    """As `namespace_number` gives it, where its other end is in another."""


def _word(value: int) -> bytes:
    return value.to_bytes(4, sys.byteorder)


def _tell(
    link: socket.socket,
    request: int,
    head: bytes,
    values: Mapping[int, bytes],
    flags: int = _CREATE,
) -> None:
    list(ask(link, request, flags, head + packed_attributes(values), _NAMESPACE))


def add_veth(link: socket.socket, own: VethEnd, peer: VethEnd, peers_namespace: int) -> None:
    def named(end: VethEnd) -> dict[int, bytes]:
        return {_NAME: f"{end.name}\0".encode(), _HARDWARE: end.hardware}

    values = named(peer) | {_NAMESPACE_FILE: _word(peers_namespace)}
    other = _LINK.pack(0, 0, peer.number, 0, 0) + packed_attributes(values)
    info = {_INFO_KIND: b"veth", _INFO_DATA: packed_attributes({_VETH_PEER: other})}
    head = _LINK.pack(0, 0, own.number, 0, 0)
    _tell(link, _NEW_LINK, head, named(own) | {_INFO: packed_attributes(info)})


def bring_up(link: socket.socket, index: int) -> None:
    _tell(link, _NEW_LINK, _LINK.pack(0, 0, index, _UP, _UP), {}, _CHANGE)


def add_address(link: socket.socket, index: int, address: Address, prefix: int) -> None:
    head = _ADDRESS.pack(SOCKET_FAMILY[address.family], prefix, _NO_DAD, 0, index)
    _tell(link, _NEW_ADDRESS, head, {_LOCAL_ADDRESS: address.packed})


def add_neighbour(link: socket.socket, index: int, address: Address, hardware: bytes) -> None:
    head = _NEIGHBOUR.pack(SOCKET_FAMILY[address.family], index, _PERMANENT)
    _tell(link, _NEW_NEIGHBOUR, head, {_DESTINATION: address.packed, _NEIGHBOUR_HARDWARE: hardware})


def add_route(
    link: socket.socket,
    destination: Address,
    prefix: int,
    *,
    kind: str = "unicast",
    index: int = 0,
    gateway: Address | None = None,
    table: int = MAIN_TABLE,
) -> None:
    family, scope = SOCKET_FAMILY[destination.family], 0 if gateway else _SCOPES.get(kind, 0)
    head = _ROUTE.pack(family, prefix, 0, 0, table, _STATIC, scope, _ROUTE_KINDS[kind], 0)
    values = {_DESTINATION: destination.packed, _INTERFACE: _word(index)}
    _tell(link, _NEW_ROUTE, head, values | ({_GATEWAY: gateway.packed} if gateway else {}))


def link_ends(link: socket.socket) -> list[LinkEnd]:
    """All but loopback."""
    ends = []
    for (_, _, _, flags, _), values in dump(link, _GET_LINKS, _LINK):
        if flags & (_UP | _HAS_CARRIER | _LOOPBACK) == _UP | _HAS_CARRIER:
            kind = attributes(values.get(_INFO, b"")).get(_INFO_KIND, b"")
            other = number_in(values, _OTHER_END) if _OTHER_END in values else None
            name = os.fsdecode(values[_NAME].rstrip(b"\0"))
            ends.append(LinkEnd(name, kind.rstrip(b"\0").decode(), other))
    return ends


def namespace_number(link: socket.socket, namespace: int) -> int:
    """What this link's namespace calls the one with this descriptor."""
    question = _NAMESPACE.pack() + packed_attributes({_ID_OF_FILE: _word(namespace)})
    _, values = next(ask(link, _GET_ID, _REQUEST, question, _NAMESPACE))
    return number_in(values, _ID)
