"""Interfaces, addresses and routes of this network namespace, read from Linux's rtnetlink."""

import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator

from .addresses import BITS, Address
from .network import Interface, InterfaceAddress, Network, Route

_MESSAGE = struct.Struct("=IHHII")
_ATTRIBUTE = struct.Struct("=HH")
_LINK = struct.Struct("=BxHiII")
_ADDRESS = struct.Struct("=BBBBI")
_ROUTE = struct.Struct("=BBBBBBBBI")
_NEXT_HOP = struct.Struct("=HBBi")

_GET_LINKS, _GET_ADDRESSES, _GET_ROUTES = 18, 22, 26
_DUMP_REQUEST, _ERROR, _DONE = 0x301, 2, 3
_LINK_NAME = 3
_UP, _LOOPBACK, _POINT_TO_POINT, _NO_ARP = 0x1, 0x8, 0x10, 0x80
_ADDRESS_PEER, _ADDRESS_LOCAL, _TENTATIVE = 1, 2, 0x40
_DESTINATION, _INTERFACE, _GATEWAY, _MULTIPATH, _VIA = 1, 4, 5, 9, 18
_CACHED = 0x200  # no route, but what was learnt about one host, such as its path MTU
_ROUTE_KINDS = {1: "unicast", 2: "local", 6: "blackhole", 7: "unreachable", 8: "prohibit"}
_FAMILIES: dict[int, int] = {socket.AF_INET: 4, socket.AF_INET6: 6}


def _items(data: bytes, header: struct.Struct) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """Messages, attributes and next hops all open with their length and are padded to four."""
    offset = 0
    while offset + header.size <= len(data):
        fields = header.unpack_from(data, offset)
        if fields[0] < header.size:
            return
        yield fields, data[offset + header.size : offset + fields[0]]
        offset += (fields[0] + 3) & ~3


def _attributes(data: bytes) -> dict[int, bytes]:
    return {fields[1]: value for fields, value in _items(data, _ATTRIBUTE)}


def _dump(
    link: socket.socket, request: int, header: struct.Struct
) -> Iterator[tuple[tuple[int, ...], dict[int, bytes]]]:
    length = _MESSAGE.size + header.size
    link.send(_MESSAGE.pack(length, request, _DUMP_REQUEST, request, 0) + bytes(header.size))
    while data := link.recv(1 << 16):
        for fields, body in _items(data, _MESSAGE):
            if fields[1] == _DONE:
                return
            if fields[1] == _ERROR:
                number = -struct.unpack_from("=i", body)[0]
                raise OSError(number, os.strerror(number))
            yield header.unpack_from(body), _attributes(body[header.size :])


def _read_interfaces(link: socket.socket) -> dict[int, Interface]:
    interfaces = {}
    for (_, _, index, flags, _), values in _dump(link, _GET_LINKS, _LINK):
        interfaces[index] = Interface(
            name=os.fsdecode(values[_LINK_NAME].rstrip(b"\0")),
            is_up=bool(flags & _UP),
            is_loopback=bool(flags & _LOOPBACK),
            has_neighbours=not flags & (_LOOPBACK | _POINT_TO_POINT | _NO_ARP),
            addresses=[],
        )
    for (family, prefix, flags, _, index), values in _dump(link, _GET_ADDRESSES, _ADDRESS):
        if family in _FAMILIES and index in interfaces and _ADDRESS_PEER in values:
            name = interfaces[index].name
            peer = Address.from_packed(values[_ADDRESS_PEER], name)
            own = Address.from_packed(values.get(_ADDRESS_LOCAL, peer.packed), name)
            is_tentative = bool(flags & _TENTATIVE)
            interfaces[index].addresses.append(InterfaceAddress(own, prefix, peer, is_tentative))
    return interfaces


def _read_routes(link: socket.socket, interfaces: dict[int, Interface]) -> Iterator[Route]:
    for (family, prefix, *_, kind, flags), values in _dump(link, _GET_ROUTES, _ROUTE):
        if family not in _FAMILIES or kind not in _ROUTE_KINDS or flags & _CACHED:
            continue
        everywhere = bytes(BITS[_FAMILIES[family]] // 8)
        destination = Address.from_packed(values.get(_DESTINATION, everywhere))
        hops = [
            (hop[3], _attributes(rest))
            for hop, rest in _items(values.get(_MULTIPATH, b""), _NEXT_HOP)
        ]
        for index, hop in hops or [
            (struct.unpack("=i", values.get(_INTERFACE, bytes(4)))[0], values)
        ]:
            name = interfaces[index].name if index in interfaces else ""
            # A "via" names a gateway of the other family, after two bytes that say which.
            packed = hop.get(_GATEWAY) or hop.get(_VIA, b"")[2:]
            gateway = Address.from_packed(packed, name) if packed else None
            yield Route(destination, prefix, _ROUTE_KINDS[kind], gateway, name)


def open_link() -> socket.socket:
    """Raises OSError where netlink is refused, or is not there."""
    if sys.platform != "linux":
        raise OSError(errno.EAFNOSUPPORT, os.strerror(errno.EAFNOSUPPORT))
    link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE)
    link.settimeout(2)
    return link


def read_network() -> Network:
    with open_link() as link:
        interfaces = _read_interfaces(link)
        return Network(list(interfaces.values()), list(_read_routes(link, interfaces)))
